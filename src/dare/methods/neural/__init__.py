"""Method `neural`: a reading of Ultra-NeRF (Wysocki et al., 2023), with a grid encoding.

Only `field`, `training` and `trained` import PyTorch, and `model` imports them when it is asked to build.
"""
