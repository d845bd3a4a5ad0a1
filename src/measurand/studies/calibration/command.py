"""measurand calibration"""
