"""A judge's or the reader's scores, corrected by a few human ones."""
