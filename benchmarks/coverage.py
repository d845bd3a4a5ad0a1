"""How often `debias`'s interval holds the humans' win rate, on resamples of real votes.

Give it a table with model_a, model_b, winner and a judge's column. Each resample draws one model's
votes with replacement, and hides all but some of the human labels.
"""

import argparse
from pathlib import Path

import numpy as np

from measurand.runs.preferences import contestants, open_votes, wins
from measurand.stats.prediction_powered import debiased_mean, plain_mean


def coverage(path: Path, judge: str, labels: int, resamples: int) -> dict[str, tuple[float, float]]:
    """For each model, the share covered by our interval and by the judge's alone."""
    frame, rng, found = open_votes(path), np.random.default_rng(0), {}
    (a, b), scores = contestants(frame), [wins(frame, own).to_numpy() for own in ("winner", judge)]
    for model in a.unique().sort():
        first, own = (a == model).to_numpy(), ((a == model) | (b == model)).to_numpy()
        human, judged = (np.where(first, x, 1 - x)[own & ~np.isnan(scores[1])] for x in scores)
        hits = []
        for _ in range(resamples):
            rows = rng.integers(len(human), size=len(human))
            hidden = np.where(np.arange(len(rows)) < labels, human[rows], np.nan)
            means = debiased_mean(hidden, judged[rows])[0], plain_mean(judged[rows])
            hits.append([m.interval().low <= human.mean() <= m.interval().high for m in means])
        found[model] = tuple(np.mean(hits, axis=0))
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("votes", type=Path)
    parser.add_argument("judge")
    parser.add_argument("--labels", type=int, default=200)
    parser.add_argument("--resamples", type=int, default=2000)
    options = parser.parse_args()
    shares = coverage(options.votes, options.judge, options.labels, options.resamples)
    for name, own in zip(
        ("debiased", "judge alone"), np.transpose(list(shares.values())), strict=True
    ):
        print(f"{name}: {own.mean():.1%}, from {own.min():.1%} to {own.max():.1%} over the models")
