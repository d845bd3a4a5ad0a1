"""Probabilities of an outcome, from a model that reads a row of a table or from a file."""
