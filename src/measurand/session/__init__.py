"""Open a model, plan, ask in rounds, grade and save: the one way in which a command asks."""
