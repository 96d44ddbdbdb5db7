"""The steering study: finding a target image under delay, with and without the preview."""
