"""Rate models from pairwise votes."""

from pathlib import Path

import measurand

HERE = Path(__file__).parent

result = measurand.arena_rate(HERE / "preferences/votes_made_up.csv")
print(result.to_frame().filter(name="rating"))
