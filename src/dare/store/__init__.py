"""The exam: segments and frames, in memory or on disk."""
