"""From a response to the answer that it states. Never sees a model."""
