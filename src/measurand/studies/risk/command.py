"""measurand risk"""
