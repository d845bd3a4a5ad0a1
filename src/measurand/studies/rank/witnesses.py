"""The worst that an irrelevant change does to a leaderboard, in numbers and in words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from measurand.analysis.estimates import By
from measurand.core.phrases import counted, listed, some
from measurand.core.records import Analysis, Estimate, Finding, Level
from measurand.stats import rankings, sensitivity
from measurand.stats.sensitivity import Witness
from measurand.studies.rank.boards import Board

NAMES = ("sensitivity", "max_rank_change", "leader_worst_rank")
# The shares of reversed pairs from which the finding warns and fails.
WARN, FAIL = 0.05, 0.2
NOISE, ADDED = "label noise", "added models"


def _undefined(by: By, n: int, message: str) -> Analysis:
    estimates = tuple(Estimate(name, by, None, None, None, n) for name in NAMES)
    return Analysis(estimates, (Finding("sensitivity", "undetermined", by, message),))


def of_label_noise(board: Board, epsilon: float, by: By, rng: np.random.Generator) -> Analysis:
    if np.ptp(board.scores.mean(axis=1)) <= rankings.TIE:
        return _undefined(by, len(board.models), "The models are all tied, so no pair can reverse.")
    worst = sensitivity.label_noise(board.scores, epsilon, rng)
    changes = [{"weights": dict(zip(board.tasks, w.change.tolist(), strict=True))} for w in worst]
    causes = []
    for witness in worst:
        order = np.argsort(-witness.change, kind="stable")
        heavy = [f"{board.tasks[i]} by {witness.change[i]:.2g}" for i in order[:2]]
        rest = [f"the rest by {witness.change[order[2]]:.2g} or less"] if len(order) > 2 else []
        causes.append(f"With label noise that weighs {listed([*heavy, *rest])}")
    return _described(worst, board.models, changes, causes, "Label noise on single tasks", by)


def of_added_models(board: Board, top: int | None, by: By, rng: np.random.Generator) -> Analysis:
    wins, m = rankings.win_shares(board.scores), len(board.models)
    order = np.argsort(rankings.ranks(wins.mean(axis=1)), kind="stable")
    leaders, others = np.split(order, [top or max(2, m // 5)])
    if not len(others):
        return _undefined(by, m, f"No model is left to add to the first {len(leaders)}.")
    among = wins[np.ix_(leaders, leaders)]
    if np.ptp(among.sum(axis=1)) <= rankings.TIE:
        return _undefined(by, len(leaders), f"The first {len(leaders)} are all tied. Raise --top.")
    worst = sensitivity.added_models(among, wins[np.ix_(leaders, others)].T, rng)
    added = [[board.models[i] for i in others[witness.change > 0]] for witness in worst]
    what = f"Adding lower models to the first {len(leaders)}, ranked among themselves,"
    causes = [f"With {some(names, 3)} added" for names in added]
    changes = [{"added": names} for names in added]
    return _described(worst, [board.models[i] for i in leaders], changes, causes, what, by)


def _described(
    worst: Sequence[Witness],
    models: Sequence[str],
    changes: Sequence[dict[str, Any]],
    causes: Sequence[str],
    what: str,
    by: By,
) -> Analysis:
    estimates, details, words, m = [], {}, [], len(models)
    for name, witness, change, cause in zip(NAMES, worst, changes, causes, strict=True):
        value, bound, moves = witness.value, witness.bound, witness.after - witness.before
        mover = int(np.abs(moves).argmax())
        if name == "leader_worst_rank":
            mover = int(witness.before.argmin())
            value, bound = (round(witness.before[mover] + x * (m - 1), 1) for x in (value, bound))
        verb = "falls" if moves[mover] > 0 else "rises"
        words.append(
            f"{cause}, {models[mover]} {verb} from rank {witness.before[mover]:g} to rank "
            f"{witness.after[mover]:g}."
            if moves[mover]
            else f"No {'' if witness.exact else 'found '}change moves the model {models[mover]}."
        )
        estimates.append(Estimate(name, by, float(value), None, None, m))
        details[name] = {
            "exact": bool(witness.exact),
            "upper_bound": float(bound),
            "words": words[-1],
            **change,
        }
    pairs, _, leader = worst
    for later in (2, 1):
        if words[later] in words[:later]:
            del words[later]
        elif causes[later] == causes[later - 1]:
            words[later] = words[later].replace(causes[later], "With the same change")
    message = (
        f"{what} can reverse {'' if pairs.exact else 'at least '}{pairs.value:.1%} of the pairs of "
        f"{counted(m, 'model')} ({'exact' if pairs.exact else 'a lower bound'}). "
        f"{' '.join(words)}"
    )
    level: Level = "pass"
    if pairs.value >= WARN or leader.value > 0:
        level = "fail" if pairs.value >= FAIL else "warn"
        message += " That is a worst case: report the tasks, and not the order alone."
    finding = Finding("sensitivity", level, by, message)
    return Analysis(estimates, [finding], {"compared": list(models), "witnesses": details})
