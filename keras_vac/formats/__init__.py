"""Each kind of model that can be scored, and how it is opened and run."""
