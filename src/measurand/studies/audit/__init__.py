"""How much of a score belongs to the model, and how much to the harness's choices?"""
