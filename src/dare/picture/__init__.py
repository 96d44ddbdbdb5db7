"""What a frame shows: its picture area, its fan, and what the scanner drew over it."""
