"""Reports to hand out: one examinee's, and the board's. Each is one HTML file that prints well."""
