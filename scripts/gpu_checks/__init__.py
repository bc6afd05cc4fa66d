"""The checks of `check_gpu.py`. Each returns what it found, and whether it `passed`."""
