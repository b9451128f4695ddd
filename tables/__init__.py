"""Reading and writing tables: the one place where files become data frames and back."""
