"""The tasks that can be run by name."""
