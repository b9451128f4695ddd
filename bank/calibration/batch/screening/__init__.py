"""What to keep out of a bank: faulty or repeated items, and persons who were not really answering."""
