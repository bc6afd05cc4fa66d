"""The parts of `check_field.py`."""
