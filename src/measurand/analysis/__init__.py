"""What studies share: estimates, checks and pairing, from the table of observations."""
