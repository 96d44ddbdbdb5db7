"""The default method: direction-aware, straight from the frames. docs/methods.md explains it."""
