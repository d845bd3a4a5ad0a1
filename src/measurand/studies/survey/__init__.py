"""A model as a survey respondent, beside people and beside one who answers at random."""
