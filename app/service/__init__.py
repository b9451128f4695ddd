"""A test over HTTP: the router, the server that runs it, and its two pages. docs/service.md is the manual."""
