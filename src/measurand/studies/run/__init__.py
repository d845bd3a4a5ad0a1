"""A model's scores on some tasks, by each way of reading it."""
