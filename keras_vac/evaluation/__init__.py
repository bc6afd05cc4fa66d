"""Scoring classifiers on clean, corrupted and adjusted images."""

DEFAULT_SUITES = ("clean", "corruptions", "contrast")
