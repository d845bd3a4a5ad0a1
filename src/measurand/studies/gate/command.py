"""measurand gate"""
