"""Correct a judge's win rates with the rows that also have a human's vote."""

from pathlib import Path

import measurand

HERE = Path(__file__).parent

result = measurand.debias(HERE / "preferences/votes_made_up.csv", judge="judge", human="human")
print(result.to_frame().filter(name="debiased_mean"))
