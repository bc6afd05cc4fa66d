"""The content of `results.json`: its types, its statistics, and reading and comparing it."""
