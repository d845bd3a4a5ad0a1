"""Ratings from votes on pairs, and which pair to ask about next."""
