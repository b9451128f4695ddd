"""Post-hoc simulation: a log from another test, given again as this one."""
