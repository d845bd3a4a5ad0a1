"""Any HTTP service as a model, as a small file describes it."""
