"""Scoring classifiers on clean, corrupted and adjusted images."""
