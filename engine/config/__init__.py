"""A test's config: its keys, the TOML file that holds them, and the checks against its bank."""
