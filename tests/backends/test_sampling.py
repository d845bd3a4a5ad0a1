import pytest
import torch

from measurand.backends.local import sampling


def one_row(logits, temperature, top_p, draw):
    """The slow twin: the whole vocabulary, sorted, in doubles."""
    weights = (logits.double() / temperature).softmax(-1)
    if top_p < 1:
        ranked, order = weights.sort(descending=True, stable=True)
        weights[order[ranked.cumsum(0) - ranked >= top_p]] = 0
    edges = weights.cumsum(0)
    return int(torch.searchsorted(edges, draw * float(edges[-1]), right=True))


@pytest.mark.parametrize("spread", [0.3, 3, 10])
@pytest.mark.parametrize("has_ties", [False, True])
def test_a_batch_draws_what_each_row_would_alone(spread, has_ties):
    generator = torch.Generator().manual_seed(0)
    logits = spread * torch.randn(120, 5000, generator=generator)
    logits = logits.round() if has_ties else logits
    temperatures, top_ps = [0.6, 1.0, 1.5] * 40, [0.1, 0.9, 0.95, 1.0] * 30
    draws = torch.rand(120, generator=generator).tolist()
    expected = list(map(one_row, logits, temperatures, top_ps, draws))
    assert sampling.sample(logits, temperatures, top_ps, draws).tolist() == expected
