"""Matching frames to an exam: passes against each other, live frames against them all, and breathing."""
