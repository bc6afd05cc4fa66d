"""Training runs: settings, recipes, checkpoints and the loop."""
