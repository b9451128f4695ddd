"""A running test: the session manager, and all that needs a store, a clock or a thread."""
