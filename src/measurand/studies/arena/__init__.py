"""Collect people's votes on pairs of responses, and rate the models."""
