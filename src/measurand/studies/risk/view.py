"""Risk scores are shown as any others are."""

from measurand.studies.calibration.view import view

__all__ = ["view"]
