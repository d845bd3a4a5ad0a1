"""Models run in this process. Importing the package, or `backend`, loads no torch."""
