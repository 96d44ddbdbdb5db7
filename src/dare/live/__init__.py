"""OpenIGTLink, as PlusServer and 3D Slicer speak it: recording, replay and the preview server."""
