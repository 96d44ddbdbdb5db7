"""The means to write arithmetic once, in Python, and run it on CPU threads, CPU vectors and CUDA."""
