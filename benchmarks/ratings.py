"""Time the rating of a million simulated votes, beside evalica and arena-rank.

Each tool is a fresh process that reads the same CSV. `--peers` is the Python of an environment with
both installed, since arena-rank brings JAX. Imports are timed apart.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

TOOLS = ("measurand", "evalica", "arena-rank")


def rate(tool: str, path: str) -> dict:
    """Seconds to read, seconds in all, and the ratings."""
    if tool == "measurand":
        from measurand import arena_rate
        from measurand.runs.preferences import open_votes

        started = time.perf_counter()
        result = arena_rate(path)
        total, started = time.perf_counter() - started, time.perf_counter()
        open_votes(Path(path))
        ratings = {e.by["model"]: e.value for e in result.estimates if e.name == "rating"}
        return {"reading": time.perf_counter() - started, "total": total, "ratings": ratings}
    import pandas as pd

    if tool == "evalica":
        import evalica
    else:
        from arena_rank.models.bradley_terry import BradleyTerry
        from arena_rank.utils.data_utils import PairDataset
    started = time.perf_counter()
    votes = pd.read_csv(path)
    reading = time.perf_counter() - started
    if tool == "evalica":
        sides = {
            "model_a": evalica.Winner.X,
            "model_b": evalica.Winner.Y,
            "tie": evalica.Winner.Draw,
        }
        scores = evalica.bradley_terry(votes.model_a, votes.model_b, votes.winner.map(sides)).scores
        ratings = {name: 400 * math.log10(score) for name, score in scores.items()}
    else:
        data = PairDataset.from_pandas(votes)
        found = BradleyTerry(n_competitors=len(data.competitors)).compute_ratings_and_cis(
            data, 0.05
        )
        ratings = dict(zip(found["competitors"], map(float, found["ratings"]), strict=True))
    return {"reading": reading, "total": time.perf_counter() - started, "ratings": ratings}


def simulate(path: Path, votes: int, models: int) -> None:
    import numpy as np
    import polars as pl

    rng, names = np.random.default_rng(0), np.array([f"model-{n}" for n in range(models)])
    strengths, a = rng.normal(0, 0.6, models), rng.integers(models, size=votes)
    b = (a + rng.integers(1, models, size=votes)) % models
    won = rng.logistic(size=votes) < strengths[a] - strengths[b]
    winner = np.where(rng.random(votes) < 0.25, "tie", np.where(won, "model_a", "model_b"))
    pl.DataFrame({"model_a": names[a], "model_b": names[b], "winner": winner}).write_csv(path)


def centred(ratings: dict) -> dict:
    mean = sum(ratings.values()) / len(ratings)
    return {name: value - mean for name, value in ratings.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable)
    parser.add_argument("--votes", type=int, default=1_000_000)
    parser.add_argument("--models", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(rate(*options.one)))
        return
    found = {tool: [] for tool in TOOLS}
    with tempfile.TemporaryDirectory() as folder:
        simulate(path := Path(folder, "votes.csv"), options.votes, options.models)
        for tool in TOOLS * options.rounds:
            python, started = sys.executable if tool == "measurand" else options.peers, time.time()
            printed = subprocess.check_output([python, __file__, "--one", tool, path])
            found[tool].append(json.loads(printed) | {"process": time.time() - started})
    ours = centred(found["measurand"][0]["ratings"])
    print(
        "| Tool | Reading and rating, s | Reading, s | Process, s | Largest gap |\n"
        + "|---" * 5
        + "|"
    )
    for tool, rounds in found.items():
        seconds = (
            f"{median(own[key] for own in rounds):.2f}" for key in ("total", "reading", "process")
        )
        gap = max(abs(value - ours[name]) for name, value in centred(rounds[0]["ratings"]).items())
        print(f"| {tool} | {' | '.join(seconds)} | {gap:.3f} |")


if __name__ == "__main__":
    main()
