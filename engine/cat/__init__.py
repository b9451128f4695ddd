"""The adaptive test itself, pure and on arrays: initialise, estimate, select, route, stop and report."""
