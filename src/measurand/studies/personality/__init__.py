"""Likert inventories, and whether their trait scores mean what they mean in people."""
