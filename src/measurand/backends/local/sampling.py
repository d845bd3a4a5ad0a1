"""Draw a token from each row of logits, on their device. No row's token depends on another's."""

from collections.abc import Sequence

import torch
from torch import Tensor

# The nucleus is looked for among so many tokens, and then among all: sorting those is slow.
CANDIDATES = (64, 2048)


def sample(
    logits: Tensor, temperatures: Sequence[float], top_ps: Sequence[float], draws: Sequence[float]
) -> Tensor:
    """Each draw, from 0 to 1, is a place on the cumulative probabilities in the tokens' order."""
    # Apple's GPUs have no doubles.
    exact = torch.float32 if logits.device.type == "mps" else torch.float64
    settings = torch.tensor([temperatures, top_ps, draws], dtype=exact).to(logits.device)
    temperature, top_p, draw = settings[:, :, None]
    weights = (logits / temperature.to(logits.dtype)).softmax(-1)
    tokens = torch.zeros_like(draw, dtype=torch.long)
    if whole := [row for row, p in enumerate(top_ps) if p >= 1]:
        tokens[whole] = _at(weights[whole], draw[whole])
    rows, size = [row for row, p in enumerate(top_ps) if p < 1], logits.shape[1]
    for count in (*(count for count in CANDIDATES if count < size), size):
        if rows:
            own = weights if len(rows) == len(weights) else weights[rows]
            tokens[rows], is_whole = _in_nucleus(own, count, top_p[rows], draw[rows])
            rows = [row for row, done in zip(rows, is_whole.tolist(), strict=True) if not done]
    return tokens[:, 0]


def _at(weights: Tensor, draws: Tensor) -> Tensor:
    edges = weights.cumsum(-1, dtype=draws.dtype)
    places = torch.searchsorted(edges, draws * edges[:, -1:], right=True)
    return places.clamp_(max=weights.shape[1] - 1)


def _in_nucleus(weights: Tensor, count: int, top_p: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
    """The tokens, and whether the `count` likeliest held each row's nucleus and all its ties."""
    candidates = weights.topk(count, sorted=False).indices.sort().values
    chances = weights.gather(1, candidates).to(draws.dtype)
    ranked, order = chances.sort(descending=True, stable=True)
    is_outside = ranked.cumsum(-1) - ranked >= top_p
    least_inside = ranked.masked_fill(is_outside, torch.inf).amin(-1)
    chances = chances.scatter(1, order, ranked.masked_fill(is_outside, 0))
    return candidates.gather(1, _at(chances, draws)), ranked[:, -1] < least_inside
