"""What a run records: its settings, `config.json`, and the folder that holds them."""
