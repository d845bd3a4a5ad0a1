"""One page over several runs."""
