"""Read the answer that a response states, and grade it. Never sees a model."""
