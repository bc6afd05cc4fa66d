"""Whole studies, from training to report."""
