"""measurand rank"""
