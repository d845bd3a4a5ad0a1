"""Several samples of each item: pass@k, pass^k, and how much of the uncertainty is sampling."""

from dataclasses import dataclass
from math import comb

import numpy as np
from numpy.typing import NDArray

from measurand.stats.intervals import RESAMPLES, Interval, percentile

Floats = NDArray[np.float64]


def pass_at_k(samples: int, right: int, k: int) -> float:
    """The unbiased chance that any of k samples is right (Chen et al. 2021). Needs k <= samples."""
    return 1 - comb(samples - right, k) / comb(samples, k)


def pass_hat_k(samples: int, right: int, k: int) -> float:
    """The unbiased chance that all of k samples are right. Needs k <= samples."""
    return comb(right, k) / comb(samples, k)


@dataclass(frozen=True)
class Sampled:
    """By item: the mean of its scores, their number, and their variance, NaN for a single one."""

    means: Floats
    counts: Floats
    variances: Floats

    @classmethod
    def of(cls, items: NDArray[np.int64], scores: Floats) -> "Sampled":
        """`items` numbers each sample's item from 0, with no gaps."""
        counts = np.bincount(items).astype(float)
        means = np.bincount(items, scores) / counts
        squares = np.bincount(items, (scores - means[items]) ** 2)
        return cls(means, counts, squares / np.where(counts > 1, counts - 1, np.nan))

    @property
    def has_repeats(self) -> bool:
        return int((self.counts > 1).sum()) >= 2


def split_variance(
    first: Sampled, second: Sampled | None = None, *, rng: np.random.Generator
) -> dict[str, Interval]:
    """The noise in a mean score, or in the first's less the second's (Miller 2024, 2411.00640).

    `sampling_sd` is its standard deviation if the same items are sampled again as often, and
    `one_sample_sd` if they are sampled once. `item_sd` is what other items would add to that.
    An item with one sample is given the mean variance of those with more. The intervals resample
    items.
    """
    sides = [first] if second is None else [first, second]
    values = first.means if second is None else first.means - second.means
    n = len(values)
    columns = [values, values**2]
    for side in sides:
        repeated, variances = side.counts > 1, np.nan_to_num(side.variances)
        columns += [repeated.astype(float), variances, variances / side.counts]
    table = np.stack(columns, axis=1)
    draws = [np.bincount(rng.integers(n, size=n), minlength=n) @ table for _ in range(RESAMPLES)]
    mean, square, *of_sides = (np.stack([table.sum(axis=0), *draws]) / n).T
    within, sampling = np.zeros_like(mean), np.zeros_like(mean)
    with np.errstate(invalid="ignore"):
        for share_repeated, variance, of_mean in np.reshape(of_sides, (len(sides), 3, -1)):
            within += variance / share_repeated
            sampling += of_mean + (1 - share_repeated) * variance / share_repeated
        between = np.maximum(0, (square - mean**2) * n / (n - 1) - sampling)
        measured = {
            "sampling_sd": np.sqrt(sampling / n),
            "one_sample_sd": np.sqrt(within / n),
            "item_sd": np.sqrt(between / n),
            "sampling_share": np.where(sampling == 0, 0, sampling / (sampling + between)),
        }
    return {name: percentile(float(x[0]), x[1:], n) for name, x in measured.items()}
