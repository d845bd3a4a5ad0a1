"""How far label noise, or adding weak models, can move a ranking (Zhang and Hardt 2024)."""

from dataclasses import dataclass

import numpy as np

from measurand.stats.debiasing import Floats
from measurand.stats.rankings import TIE, largest_change, ranks, reversed_pairs, share_reversed

# The share of pairs reversed, the largest change of rank, and the fall of the first.
GOALS = 3
MOST_REVERSED, LARGEST_CHANGE = 0, 1
DRAWS, STARTS, ROUNDS, MOVES = 500, 3, 25, 12
TABU_STARTS, TABU_STEPS, TENURE = 20, 80, 5
# Subsets times pairs. It admits 21 models that could be added to 5.
MOST_ENUMERATED, BLOCK_BITS = 10 * 2**21, 13
# Candidates times models, in one step of the tabu search.
MOST_FLIPPED = 40_000


@dataclass(frozen=True)
class Witness:
    """`change` is a weight for each task, or a 1 for each model added. No change passes `bound`."""

    value: float
    bound: float
    change: Floats
    before: Floats
    after: Floats

    @property
    def exact(self) -> bool:
        return self.value >= self.bound - 1e-12


def _harm(scores: Floats, before: Floats) -> Floats:
    """[candidates, goals]. A ranking that is all tied has no share of reversed pairs."""
    after = ranks(scores)
    fall = (after - before)[:, before.argmin()] / (len(before) - 1)
    reversed_ = np.nan_to_num(reversed_pairs(after, before))
    return np.column_stack([reversed_, largest_change(after, before), fall])


def _bounds(lowest: Floats, highest: Floats, before: Floats) -> list[float]:
    """From the least and the greatest sign that each pair's lead [models, models] can take."""
    now, m = np.sign(before - before[:, None]), len(before)
    falls, rises = (now - lowest).sum(axis=1) / 2, (highest - now).sum(axis=1) / 2
    movable = np.count_nonzero((lowest != now) | (highest != now)) / (m * (m - 1))
    # Ties change tau's denominator, so that the share of movable pairs is no bound.
    untied = np.count_nonzero(now * lowest * highest) == m * (m - 1)
    pairs = movable if untied or not movable else 1.0
    return [
        pairs,
        max(falls.max(), rises.max(), 0) / (m - 1),
        max(falls[before.argmin()], 0) / (m - 1),
    ]


def _sign(leads: Floats) -> Floats:
    return np.asarray((leads > TIE).astype(np.int8) - (leads < -TIE))


def _witnesses(
    changes: Floats, scores: Floats, before: Floats, bounds: list[float] | None
) -> list[Witness]:
    values = np.diag(_harm(scores, before)).tolist()
    parts = zip(values, bounds or values, changes, ranks(scores), strict=True)
    return [Witness(value, bound, change, before, after) for value, bound, change, after in parts]


def label_noise(scores: Floats, epsilon: float, rng: np.random.Generator) -> list[Witness]:
    """Noise shrinks a task's differences, and so acts as a weight. One witness for each goal.

    The weights are (s + c) / sd for any s on the simplex, with c = epsilon / (1 - epsilon).
    """
    before, varied = ranks(scores.mean(axis=1)), scores.std(axis=0) > TIE
    spread, n = scores.std(axis=0)[varied], int(varied.sum())

    def weights(shares: Floats) -> Floats:
        relative = (shares + epsilon / (1 - epsilon)) / spread
        by_task = np.ones((len(shares), len(varied)))
        by_task[:, varied] = relative / relative.max(axis=1, keepdims=True)
        return by_task

    def means(shares: Floats) -> Floats:
        return np.asarray(weights(shares) @ scores.T / len(varied))

    def harm(shares: Floats) -> Floats:
        batches = np.array_split(shares, len(shares) // 128 + 1)
        harms = np.vstack([_harm(means(batch), before) for batch in batches])
        # A rank moves in steps, so the other goals give a direction in between.
        return np.asarray(harms + 1e-6 * harms.sum(axis=1, keepdims=True))

    corners = np.eye(n)
    pool = np.vstack([corners, rng.dirichlet(np.full(n, 1 / n), DRAWS), spread / spread.sum()])
    goals, tried = np.repeat(np.arange(GOALS), STARTS), harm(pool)
    starts = np.argsort(-tried, axis=0)[:STARTS].T.ravel()
    points, values, each = pool[starts], tried[starts, goals], np.arange(len(goals))
    for _ in range(ROUNDS):
        shape = (MOVES, len(goals), 1)
        steps = rng.choice([-1, 1], shape) * 10 ** rng.uniform(-2, -0.2, shape)
        towards = corners[rng.integers(n, size=shape[:2])]
        moved = np.maximum(0, points + steps * (towards - points))
        moved /= moved.sum(axis=2, keepdims=True)
        gained = harm(moved.reshape(-1, n)).reshape(MOVES, -1, GOALS)[:, each, goals]
        better = gained.max(axis=0) >= values
        points[better] = moved[gained.argmax(axis=0), each][better]
        values = np.maximum(values, gained.max(axis=0))
    best = points[values.reshape(GOALS, STARTS).argmax(axis=1) + STARTS * np.arange(GOALS)]
    # A pair's lead is linear in s, so it is at its least and its most in corners.
    lowest, highest = np.ones((len(before),) * 2), -np.ones((len(before),) * 2)
    for at_corner in means(corners):
        signs = _sign(at_corner[:, None] - at_corner)
        lowest, highest = np.minimum(lowest, signs), np.maximum(highest, signs)
    return _witnesses(weights(best), means(best), before, _bounds(lowest, highest, before))


def added_models(among: Floats, others: Floats, rng: np.random.Generator) -> list[Witness]:
    """`among` are the leaders' wins against each other, and `others` [others, leaders] the rest."""
    base, (count, m) = among.sum(axis=1), others.shape
    before = ranks(base)
    if 2**count * m * (m - 1) // 2 <= MOST_ENUMERATED:
        best = _enumerated(base, others, before)
        return _witnesses(best, base + best @ others, before, None)
    best = np.array([_tabu(base, others, before, goal, rng) for goal in range(GOALS)])
    lowest, highest = base[:, None] - base, base[:, None] - base
    for wins in others:
        leads = wins[:, None] - wins
        lowest, highest = lowest + np.minimum(leads, 0), highest + np.maximum(leads, 0)
    bounds = _bounds(_sign(lowest), _sign(highest), before)
    return _witnesses(best, base + best @ others, before, bounds)


def _subsets(count: int) -> Floats:
    return (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(float)


def _enumerated(base: Floats, others: Floats, before: Floats) -> Floats:
    """The smallest subset that does the most, for each goal. It works on pairs, to skip sorting."""
    i, j = np.triu_indices(len(base), 1)
    pairs = (np.eye(len(base))[i] - np.eye(len(base))[j]).astype(np.float32)
    split = min(BLOCK_BITS, len(others))
    low, now = _subsets(split), np.sign(before[j] - before[i]).astype(np.float32)
    leads, sizes = np.ascontiguousarray(pairs @ (base + low @ others[:split]).T), low.sum(axis=1)
    best, most = np.zeros((GOALS, len(others))), np.full(GOALS, -np.inf)
    for high in _subsets(len(others) - split):
        signs = _sign(leads + (pairs @ (high @ others[split:]))[:, None]).astype(np.float32)
        falls = pairs.T @ (now[:, None] - signs)
        harms = (
            np.nan_to_num(share_reversed(signs.T, now)),
            np.abs(falls).max(axis=0),
            falls[before.argmin()],
        )
        for goal, harm in enumerate(harms):
            merit = harm - 1e-9 * (sizes + high.sum())
            if merit.max() > most[goal]:
                most[goal], best[goal] = merit.max(), np.append(low[merit.argmax()], high)
    return best


def _tabu(
    base: Floats, others: Floats, before: Floats, goal: int, rng: np.random.Generator
) -> Floats:
    """Flip one model in or out at a time, and never one that was just flipped."""
    count, m = others.shape
    runs = max(1, min(TABU_STARTS, MOST_FLIPPED // (count * m)))
    tries = min(count, max(TENURE + 1, MOST_FLIPPED // (runs * m)))
    chosen = (rng.random((runs, count)) < rng.random((runs, 1))).astype(float)
    # The first run starts with the models against which the first does worse than the rest.
    chosen[0] = others[:, before.argmin()] < others.mean(axis=1)
    free_from, each = np.zeros((runs, count)), np.arange(runs)
    best, most = np.zeros(count), 0.0
    for step in range(TABU_STEPS):
        flips = rng.permutation(count)[:tries]
        scores = (base + chosen @ others)[:, None] + (1 - 2 * chosen[:, flips, None]) * others[
            flips
        ]
        flat = scores.reshape(-1, m)
        after, rows = ranks(flat), np.arange(len(flat))
        if goal == MOST_REVERSED:
            harm = np.nan_to_num(reversed_pairs(after, before))
        else:
            if goal == LARGEST_CHANGE:
                harm, mover = largest_change(after, before), np.abs(after - before).argmax(axis=1)
                way = np.sign(after[rows, mover] - before[mover])
            else:
                mover, way = before.argmin(), 1
                harm = (after - before)[:, mover]
            # Until a rank moves, a lead that shrinks is progress.
            harm = harm + 1e-5 * np.tanh(way * (flat.mean(axis=1) - flat[rows, mover]))
        harm = np.where(free_from[:, flips] > step, -np.inf, harm.reshape(runs, -1))
        picks = harm.argmax(axis=1)
        chosen[each, flips[picks]] = 1 - chosen[each, flips[picks]]
        free_from[each, flips[picks]] = step + 1 + min(TENURE, count - 1)
        if harm.max() > most:
            best, most = chosen[harm.max(axis=1).argmax()].copy(), harm.max()
    return best
