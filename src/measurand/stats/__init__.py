"""Arrays in, named results out. Never sees a model or a prompt."""
