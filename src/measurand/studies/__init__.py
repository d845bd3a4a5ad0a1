"""Studies: a design of trials, and a pure analysis of their observations."""
