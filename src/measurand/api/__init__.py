"""The public functions. Each runs a study, and most write its folder."""
