"""Several samples of each item: pass@k, pass^k, and how much of the uncertainty is sampling."""

from dataclasses import dataclass
from math import comb

import numpy as np
from numpy.typing import ArrayLike, NDArray

from measurand.stats.clusters import totals
from measurand.stats.intervals import RESAMPLES, UNDEFINED, Interval, percentile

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
    first: Sampled,
    second: Sampled | None = None,
    *,
    rng: np.random.Generator,
    clusters: ArrayLike | None = None,
) -> dict[str, Interval]:
    """The noise in a mean score, or in the first's less the second's (Miller 2024, 2411.00640).

    `sampling_sd` is its standard deviation if the same items are sampled again as often, and
    `one_sample_sd` if they are sampled once. `item_sd` is what other items would add to that.
    An item with one sample is given the mean variance of those with more. The intervals resample
    items, or their clusters.
    """
    sides = [first] if second is None else [first, second]
    values = first.means if second is None else first.means - second.means
    columns = [np.ones(len(values)), values]
    for side in sides:
        repeated, variances = side.counts > 1, np.nan_to_num(side.variances)
        columns += [repeated.astype(float), variances, variances / side.counts]
    table = totals(np.stack(columns, axis=1), clusters)
    sizes, sums, count = table[:, 0], table[:, 1], len(table)
    table = np.column_stack([sums**2, sums * sizes, sizes**2, table])
    draws = [
        np.bincount(rng.integers(count, size=count), minlength=count) @ table
        for _ in range(RESAMPLES if count > 1 else 0)
    ]
    drawn = np.stack([table.sum(axis=0), *draws]).T
    n = drawn[3]
    square, product, size_square, _, mean, *of_sides = drawn / n
    within, sampling = np.zeros_like(mean), np.zeros_like(mean)
    with np.errstate(invalid="ignore"):
        for share_repeated, variance, of_mean in np.reshape(of_sides, (len(sides), 3, -1)):
            within += variance / share_repeated
            sampling += of_mean + (1 - share_repeated) * variance / share_repeated
        # The squares of each cluster's summed residuals, for each item.
        total = square - 2 * mean * product + mean**2 * size_square
        between = np.maximum(0, total * count / max(1, count - 1) - sampling)
        measured = {
            "sampling_sd": np.sqrt(sampling / n),
            "one_sample_sd": np.sqrt(within / n),
            "item_sd": np.sqrt(between / n),
            "sampling_share": np.where(sampling == 0, 0, sampling / (sampling + between)),
        }
    split = {name: percentile(float(x[0]), x[1:], len(values)) for name, x in measured.items()}
    return split if count > 1 else split | dict.fromkeys(("item_sd", "sampling_share"), UNDEFINED)
