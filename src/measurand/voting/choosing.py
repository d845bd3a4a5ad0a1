"""Which comparison to put to a voter next."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

# Two models in sorted order.
Pair = tuple[str, str]
Matchup = tuple[str, Pair]
Ballot = Mapping[str, Any]


class Choice(NamedTuple):
    """`probability` is that of this prompt and pair, before the sides are drawn."""

    prompt_id: str
    models: Pair
    probability: float


def pair_of(first: str, second: str) -> Pair:
    return (first, second) if first < second else (second, first)


def matchup_of(ballot: Ballot) -> Matchup:
    return ballot["prompt_id"], pair_of(ballot["model_a"], ballot["model_b"])


class Tally:
    """What the next choice needs of the ballots, so that its cost does not grow with them."""

    def __init__(self, ballots: Iterable[Ballot] = ()) -> None:
        self.met = Counter[Pair]()
        # By the pair's first model.
        self.won = defaultdict[Pair, float](float)
        self.seen: dict[str, dict[Pair, set[str]]] = {}
        self.open: dict[str, Ballot] = {}
        self.settled: set[Matchup] = set()
        for ballot in ballots:
            self.add(ballot)

    def add(self, ballot: Ballot) -> None:
        """When it is offered, and again when it is cast."""
        prompt, pair = matchup_of(ballot)
        self.seen.setdefault(ballot["voter"], {}).setdefault(pair, set()).add(prompt)
        if not (winner := ballot["winner"]):
            self.open[ballot["id"]] = ballot
            return
        self.open.pop(ballot["id"], None)
        self.met[pair] += 1
        if winner not in ("model_a", "model_b"):
            self.won[pair] += 0.5
        elif ballot[winner] == pair[0]:
            self.won[pair] += 1
        if ballot["sampled"]:
            self.settled.add((prompt, pair))


def informative(
    prompts: Mapping[Pair, Sequence[str]], tally: Tally, voter: str, rng: random.Random
) -> Choice | None:
    """A pair, by how far one more vote would narrow its win rate, and then any of its prompts.

    The rule is that of Chiang et al. (2024). A voter meets a comparison once.
    """
    seen = tally.seen.get(voter, {})
    weights = {}
    for pair, pair_prompts in prompts.items():
        if pair not in seen or not seen[pair].issuperset(pair_prompts):
            # One made-up win and one loss give an unmet pair a variance.
            n = tally.met[pair] + 2
            rate = (tally.won[pair] + 1) / n
            weights[pair] = math.sqrt(rate * (1 - rate)) * (n**-0.5 - (n + 1) ** -0.5)
    if not weights:
        return None
    (pair,) = rng.choices(list(weights), list(weights.values()))
    fresh = [prompt for prompt in prompts[pair] if prompt not in seen.get(pair, ())]
    return Choice(rng.choice(fresh), pair, weights[pair] / sum(weights.values()) / len(fresh))


def from_sample(
    sample: Sequence[Matchup], tally: Tally, voter: str, rng: random.Random
) -> Choice | None:
    """Any comparison of the sample that has no vote, and for choice one that nobody is reading."""
    held_by_voter = {
        matchup_of(b) for b in tally.open.values() if b["sampled"] and b["voter"] == voter
    }
    held = set(map(matchup_of, tally.open.values()))
    left = [c for c in sample if c not in tally.settled and c not in held_by_voter]
    left = [comparison for comparison in left if comparison not in held] or left
    return Choice(*rng.choice(left), 1 / len(left)) if left else None
