"""Preregistered gates: may a scalar readout be used as a quantity?"""
