"""Statistics on NumPy arrays. Never sees a model or a prompt."""
