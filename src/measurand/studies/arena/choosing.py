"""Which comparison to put to a voter next."""

import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

# Two models in sorted order.
Pair = tuple[str, str]
Ballot = Mapping[str, Any]


class Choice(NamedTuple):
    """`probability` is that of this prompt and pair, before the sides are drawn."""

    prompt_id: str
    models: Pair
    probability: float


def pair_of(first: str, second: str) -> Pair:
    return (first, second) if first < second else (second, first)


def _comparison(ballot: Ballot) -> tuple[str, Pair]:
    return ballot["prompt_id"], pair_of(ballot["model_a"], ballot["model_b"])


def informative(
    prompts: Mapping[Pair, Sequence[str]], ballots: Sequence[Ballot], voter: str, rng: random.Random
) -> Choice | None:
    """A pair, by how far one more vote would narrow its win rate, and then any of its prompts.

    The rule is that of Chiang et al. (2024). A voter meets a comparison once.
    """
    met, won, seen = Counter[Pair](), Counter[Pair](), dict[Pair, set[str]]()
    for ballot in ballots:
        prompt, pair = _comparison(ballot)
        if ballot["voter"] == voter:
            seen.setdefault(pair, set()).add(prompt)
        if ballot["winner"]:
            met[pair] += 1
            # In half wins for the pair's first model.
            won[pair] += (
                2 * (ballot[ballot["winner"]] == pair[0]) if ballot["winner"] in ballot else 1
            )
    weights = {}
    for pair, own in prompts.items():
        if pair not in seen or not seen[pair].issuperset(own):
            # One made-up win and one loss give an unmet pair a variance.
            n = met[pair] + 2
            rate = (won[pair] / 2 + 1) / n
            weights[pair] = math.sqrt(rate * (1 - rate)) * (n**-0.5 - (n + 1) ** -0.5)
    if not weights:
        return None
    (pair,) = rng.choices(list(weights), list(weights.values()))
    fresh = [prompt for prompt in prompts[pair] if prompt not in seen.get(pair, ())]
    return Choice(rng.choice(fresh), pair, weights[pair] / sum(weights.values()) / len(fresh))


def from_sample(
    sample: Sequence[tuple[str, Pair]], ballots: Sequence[Ballot], voter: str, rng: random.Random
) -> Choice | None:
    """Any comparison of the sample that has no vote, and for choice one that nobody is reading."""
    taken = {
        _comparison(b) for b in ballots if b["sampled"] and (b["winner"] or b["voter"] == voter)
    }
    held = {_comparison(ballot) for ballot in ballots if not ballot["winner"]}
    left = [comparison for comparison in sample if comparison not in taken]
    left = [comparison for comparison in left if comparison not in held] or left
    return Choice(*rng.choice(left), 1 / len(left)) if left else None
