"""A judge's scores, corrected by a few human ones."""
