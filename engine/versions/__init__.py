"""The immutable versions of a test's bank and config, and the changes that make them. Pure."""
