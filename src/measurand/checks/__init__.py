"""Named requirements on a response: the types, and how users write them."""
