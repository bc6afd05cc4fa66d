"""Models as their owners make, feed and score them, for `check_harden.py`."""
