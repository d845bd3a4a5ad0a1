"""measurand personality"""
