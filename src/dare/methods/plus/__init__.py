"""Method `plus`: a compounded scalar volume, as the PLUS toolkit makes it."""
