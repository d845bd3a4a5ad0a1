"""How often intervals hold the truth when items come in clusters, and the paired test's errors.

An item is right when a normal variable, shared in part with its cluster, falls under a threshold.
Two models share half of each cluster's effect and half of each item's.
"""

import argparse
from itertools import product
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from measurand.stats.intervals import bounded_mean, mean_difference
from measurand.stats.paired import paired_p_value

SIZES = {
    "10 each": lambda rng, count: np.full(count, 10),
    "2 each": lambda rng, count: np.full(count, 2),
    "1 to 19": lambda rng, count: rng.integers(1, 20, count),
    "log-normal": lambda rng, count: np.ceil(rng.lognormal(1.7, 1, count)).astype(int),
}
CORRELATIONS, RATES, GAP = (0.1, 0.6), (0.5, 0.9), 0.05


def draw(
    rng: np.random.Generator, sizes: NDArray[np.int64], correlation: float, rates: list[float]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each item's cluster, and a row of scores for each of the models' true `rates`."""
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    shape = 1 + len(rates)
    latent = np.sqrt(correlation) * rng.standard_normal((shape, len(sizes)))[:, clusters]
    latent += np.sqrt(1 - correlation) * rng.standard_normal((shape, len(clusters)))
    thresholds = np.array([[NormalDist().inv_cdf(rate)] for rate in rates])
    return clusters, ((latent[0] + latent[1:]) / np.sqrt(2) < thresholds).astype(float)


def coverage(
    count: int, sizes: str, correlation: float, rate: float, trials: int, seed: int = 0
) -> NDArray[np.float64]:
    """Of the mean, of a paired difference, and of the mean with the clusters ignored."""
    rng, hits = np.random.default_rng(seed), []
    for _ in range(trials):
        clusters, (a, b) = draw(rng, SIZES[sizes](rng, count), correlation, [rate, rate - GAP])
        intervals = (
            (bounded_mean(a, clusters=clusters), rate),
            (mean_difference(a - b, clusters=clusters), GAP),
            (bounded_mean(a), rate),
        )
        hits.append([x.low <= truth <= x.high for x, truth in intervals])
    return np.mean(hits, axis=0)


def false_positives(
    count: int, sizes: str, correlation: float, rate: float, trials: int, seed: int = 0
) -> NDArray[np.float64]:
    """Between equally good models: with the clusters, and with them ignored."""
    rng, p_values = np.random.default_rng(seed), []
    for _ in range(trials):
        clusters, (a, b) = draw(rng, SIZES[sizes](rng, count), correlation, [rate, rate])
        p_values.append([paired_p_value(a - b, rng=rng, clusters=x) for x in (clusters, None)])
    return np.mean(np.array(p_values) < 0.05, axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, nargs="+", default=[10, 30, 100])
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--test", action="store_true", help="Measure the test. This is slower.")
    given = parser.parse_args()
    measure = false_positives if given.test else coverage
    columns = "false positives, ignoring" if given.test else "mean, difference, mean ignoring"
    print(f"clusters, sizes, correlation, rate: {columns} the clusters")
    for case in product(given.clusters, SIZES, CORRELATIONS, RATES):
        shares = measure(*case, given.trials, given.seed)
        print(*case, sep=", ", end=": ")
        print(*(f"{share:.1%}" for share in shares), flush=True)
