"""What a recording or an exam holds, and what is wrong with it."""
