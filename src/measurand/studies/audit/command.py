"""measurand audit"""
