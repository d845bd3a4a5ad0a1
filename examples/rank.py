"""Find the label noise that moves a leaderboard's first model furthest."""

from pathlib import Path

import measurand

HERE = Path(__file__).parent

result = measurand.rank(HERE / "leaderboard_made_up.csv", lower="perplexity")
print(result.estimate("sensitivity"))
print(result.details["tables"][0]["witnesses"]["leader_worst_rank"]["words"])
