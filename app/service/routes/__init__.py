"""The endpoints, in a module for each kind of caller."""
