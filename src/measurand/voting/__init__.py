"""The voting page: people compare two anonymous responses."""
