"""Read and grade saved responses again, with no model."""
