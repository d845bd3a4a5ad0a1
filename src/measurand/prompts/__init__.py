"""Write the prompt for an item. Never sees a model."""
