"""How `model="auto"` chooses a model: whether answers show guessing, and what weight time deserves."""
