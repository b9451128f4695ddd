"""Response files and matrices, long or wide. Begin at `reader`."""
