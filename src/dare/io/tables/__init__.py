"""Tables of poses and times in text files."""
