"""A local model, copied over the workers of a Ray cluster."""
