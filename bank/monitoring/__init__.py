"""The watch on a bank's items, and examinees' speed. Arrays go in, and alarms come out: see docs/monitoring.md."""
