"""One session as events: an answer goes in, and further events or a result come out. Pure."""
