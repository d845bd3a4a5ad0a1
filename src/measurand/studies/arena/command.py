"""measurand arena"""
