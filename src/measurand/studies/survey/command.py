"""measurand survey"""
