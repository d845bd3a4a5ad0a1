"""From trials to stored observations: deduplicate, ask, cache and write down."""
