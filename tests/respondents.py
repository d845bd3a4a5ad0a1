"""Fake models that answer from a distribution of our choosing."""

import math
import random

from pytest import approx

from measurand.backends.protocol import Distribution, Generated, NextToken
from tests.fakes import OPTION, Fair


def text_of(request):
    context = request.context
    return context if isinstance(context, str) else "\n\n".join(turn.content for turn in context)


class Respondent(Fair):
    """`weigh(prompt, label, position, option)` is in proportion to the chance of that answer."""

    def __init__(self, weigh, mass=0.9):
        super().__init__()
        self.weigh, self.mass, self.fingerprint = weigh, mass, str(random.random())

    def reply(self, request):
        text = text_of(request)
        shown = OPTION.findall(text.split("\n\n")[-1])
        weights = [self.weigh(text, x, place, option) for place, (x, option) in enumerate(shown)]
        if isinstance(request, NextToken):
            assert tuple(label for label, _ in shown) == request.labels
            chances = [self.mass * max(weight, 1e-30) / sum(weights) for weight in weights]
            return Distribution(tuple(map(math.log, chances)), "A")
        if not request.sampling:
            return Generated(shown[weights.index(max(weights))][0], "end")
        rng = random.Random(f"{text}{request.sampling}")
        return Generated(rng.choices(shown, weights)[0][0], "end")


def shuffled(observations):
    """The column that numbers the rows as they were asked is made to say nothing."""
    rows = observations.sample(fraction=1, shuffle=True, seed=0)
    return rows.with_columns(observations["trial"])


def assert_same(actual, expected):
    """Two analyses or results, but for the last bits of sums."""
    for x, y in zip(actual.estimates, expected.estimates, strict=True):
        assert (x.name, x.by, x.n) == (y.name, y.by, y.n)
        assert (x.value, x.low, x.high) == approx((y.value, y.low, y.high), abs=1e-9)
    assert list(actual.findings) == list(expected.findings)
