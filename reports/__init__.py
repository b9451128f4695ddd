"""Self-contained HTML reports: one page layout and one look for plots, shared by every command that writes one."""
