"""From an item to the prompt that shows it. Never sees a model."""
