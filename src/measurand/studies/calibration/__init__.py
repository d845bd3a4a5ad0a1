"""Do a table's scores rank the outcomes, and are they probabilities?"""
