"""measurand health"""
