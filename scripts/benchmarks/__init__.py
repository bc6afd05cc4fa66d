"""The work that scripts/benchmark.py times. Each side imports what it needs in its own process."""
