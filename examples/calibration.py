"""See what recalibration does for scores that are too sure."""

from pathlib import Path

import measurand

HERE = Path(__file__).parent

result = measurand.calibration(HERE / "populations/scores_made_up.csv", by="region")
print(result.estimate("ece"))
print(result.estimate("ece", source="recalibrated"))
