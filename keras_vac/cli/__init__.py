"""The commands: flags and messages."""
