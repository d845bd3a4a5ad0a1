"""Test whether a logit margin may be used as a quantity, by gates fixed in advance."""
