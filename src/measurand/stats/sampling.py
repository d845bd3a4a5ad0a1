"""pass@k, from several samples of one item."""

from math import comb


def pass_at_k(samples: int, right: int, k: int) -> float:
    """The unbiased chance that any of k samples is right (Chen et al. 2021). Needs k <= samples."""
    return 1 - comb(samples - right, k) / comb(samples, k)
