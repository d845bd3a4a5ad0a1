"""Whether a benchmark itself can be believed: its items, its keys, and who has seen it."""
