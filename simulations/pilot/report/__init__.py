"""The report of a simulation, study or replay: its evidence, its words, its plots and its page."""
