"""Writing and reading SavedModels."""
