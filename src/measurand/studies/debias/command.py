"""measurand debias"""
