"""What response times say of a session besides ability: effort, pace and duration, and how far to trust them."""
