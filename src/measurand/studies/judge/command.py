"""measurand judge"""
