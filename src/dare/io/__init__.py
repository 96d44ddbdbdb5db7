"""Reading and writing other programs' files: one file for each format."""
