"""The patient's skin at rest, and what a probe meets there."""
