"""One of each thing that a package can add to measurand. pyproject.toml registers them."""
