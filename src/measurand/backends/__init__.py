"""Models, behind one narrow and batched interface."""
