"""measurand compare"""
