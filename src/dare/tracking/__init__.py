"""Transforms, their chains, timing and plausibility: one set of rules for files and streams."""
