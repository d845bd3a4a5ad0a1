"""Records, settings, errors and stored hashes: what every other layer may use."""
