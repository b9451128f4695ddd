"""Item drift detection and examinee speed. Arrays go in, and alarms come out: see docs/monitoring.md."""
