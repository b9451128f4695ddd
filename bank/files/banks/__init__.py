"""Bank files, in tempocat's columns or another tool's. Begin at `reader`."""
