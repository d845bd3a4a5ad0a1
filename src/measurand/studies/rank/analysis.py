"""A leaderboard's two rankings, how far its tasks disagree, and how far the order can move."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from measurand.analysis.estimates import By, estimate
from measurand.core.phrases import counted, decimal, some
from measurand.core.records import Analysis, Estimate, Finding, Level, Run
from measurand.stats import rankings
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import ALPHA, Interval
from measurand.stats.prediction_powered import correlation
from measurand.stats.rankings import ranks
from measurand.studies.rank import witnesses
from measurand.studies.rank.boards import Board
from measurand.studies.rank.columns import column_findings

# As a share of a task's best score. Resampling tasks does not see the noise of their items.
NARROW_LEAD = 0.02
SHUFFLES = 200


def analyse(run: Run) -> Analysis:
    manifest = run.manifest
    boards = [_board(entry, run.observations) for entry in manifest["boards"]]
    options = {name: manifest[name] for name in ("ordinal", "epsilon", "top", "seed")}
    parts = [_of_board(b, {"table": b.name} if len(boards) > 1 else {}, **options) for b in boards]
    estimates = [entry for part in parts for entry in part.estimates]
    for change in (witnesses.NOISE, witnesses.ADDED):
        values = [
            {entry.name: entry.value for entry in part.estimates}
            for part in parts
            if part.details["change"] == change
        ]
        if len(values) > 2:
            points = np.array([[x["diversity"], x["sensitivity"]] for x in values], float)
            together = correlation(*points[~np.isnan(points).any(axis=1)].T)
            estimates.append(estimate("trade_off_correlation", {"change": change}, together))
    findings = [finding for part in parts for finding in part.findings]
    tables = [part.details for part in parts]
    about = _about(boards, {table["ranked_by"] for table in tables}, manifest["epsilon"])
    return Analysis(estimates, findings, {"tables": tables, "about": about})


def _board(entry: Mapping[str, Any], cells: pl.DataFrame) -> Board:
    models, tasks, cells = entry["models"], entry["tasks"], cells.filter(table=entry["name"])
    rows, columns = (
        cells[name].cast(pl.Enum(names)).to_physical().to_numpy()
        for name, names in (("model", models), ("task", tasks))
    )
    scores = np.full((len(models), len(tasks)), np.nan)
    scores[rows, columns] = cells["score"].to_numpy()
    notes = [Finding(**note) for note in entry["notes"]]
    return Board(entry["name"], models, tasks, scores, frozenset(entry["lower"]), notes)


def _about(boards: Sequence[Board], ways: Collection[str], epsilon: float) -> dict[str, str]:
    title, how = counted(len(boards), "leaderboard"), []
    if len(boards) == 1:
        (board,) = boards
        title = f"The ranking of {board.name}"
        how.append(f"{counted(len(board.models), 'model')} on {counted(len(board.tasks), 'task')}")
    if "mean" in ways:
        how.append(f"by mean, with label noise at epsilon {epsilon:g}")
    if "wins" in ways:
        how.append("by wins, with models added")
    if negated := sorted({task for board in boards for task in board.lower}):
        how.append(f"with {some(negated)} negated")
    return {"title": title, "subtitle": "; ".join(how)}


def _of_board(
    board: Board, by: By, ordinal: bool, epsilon: float, top: int | None, seed: int
) -> Analysis:
    rng, (m, n) = np.random.default_rng(seed), board.scores.shape
    notes, gaps = list(board.notes), int(np.isnan(board.scores).sum())
    if gaps:
        message = (
            f"{gaps:,} of {m * n:,} cells are missing, and a mean over different tasks ranks "
            "nothing. Models are ranked by wins on the tasks that each pair shares. For diversity "
            "alone, a cell is filled from the five nearest models."
        )
        notes.append(Finding("missing", "warn", {}, message))
    filled, way = rankings.filled(board.scores), "wins" if ordinal or gaps else "mean"
    if way == "wins":
        worst = witnesses.of_added_models(board, top, by, rng)
    else:
        worst = witnesses.of_label_noise(board, epsilon, by, rng)
    diversities, diversity_finding = _diversity(ranks(filled.T), by, rng)
    # Every task once; then each left out in turn; then resamples.
    weights = np.vstack([np.ones(n), 1 - np.eye(n), rankings.resampled_tasks(n, rng)])
    totals = {} if gaps else {"mean": weights @ board.scores.T / weights.sum(axis=1, keepdims=True)}
    totals["wins"] = rankings.weighted_wins(board.scores, weights)
    whole, without = ranks(totals[way][0]), ranks(totals[way][1 : n + 1])
    standings = list(_standings(board, totals, np.argsort(whole, kind="stable").tolist(), by))
    left_out = [
        Estimate(name, {**by, "left_out": task}, None if np.isnan(x) else float(x), None, None, m)
        for name, values in (
            ("reversed_left_out", rankings.reversed_pairs(without, whole)),
            ("rank_change_left_out", rankings.largest_change(without, whole)),
        )
        for task, x in zip(board.tasks, values, strict=True)
    ]
    notes += column_findings(board, filled)
    leader = _leader(board, whole, without, ranks(totals[way][n + 1 :]), by)
    details = {"name": board.name, "ranked_by": way, "models": m, "tasks": board.tasks}
    details |= {"lower_is_better": sorted(board.lower), **worst.details}
    details |= (
        {"change": witnesses.ADDED}
        if way == "wins"
        else {"change": witnesses.NOISE, "epsilon": epsilon}
    )
    return Analysis(
        (*diversities[:1], *worst.estimates, *diversities[1:], *standings, *left_out),
        (*worst.findings, diversity_finding, leader, *(replace(note, by=by) for note in notes)),
        details,
    )


def _standings(
    board: Board, totals: dict[str, Floats], order: Sequence[int], by: By
) -> Iterator[Estimate]:
    n = len(board.tasks)
    placed = {
        way: (ranks(weighted[0]), *rankings.rank_ranges(weighted[n + 1 :]))
        for way, weighted in totals.items()
    }
    for model in order:
        about = {**by, "model": board.models[model]}
        count = int((~np.isnan(board.scores[model])).sum())
        for way, weighted in totals.items():
            rank, low, high = (float(x[model]) for x in placed[way])
            yield Estimate(f"rank_by_{way}", about, rank, min(low, rank), max(high, rank), count)
            name = "mean_score" if way == "mean" else "win_share"
            yield Estimate(name, about, float(weighted[0, model]), None, None, count)


def _diversity(
    task_ranks: Floats, by: By, rng: np.random.Generator
) -> tuple[list[Estimate], Finding]:
    n, value = len(task_ranks), rankings.diversity(task_ranks)
    shuffled = [rankings.diversity(rng.permuted(task_ranks, axis=1)) for _ in range(SHUFFLES)]
    low, high = np.quantile(shuffled, [ALPHA / 2, 1 - ALPHA / 2]).tolist()
    null = Interval(float(np.mean(shuffled)), low, high, n)
    apart = [rankings.largest_change(task_ranks[i + 1 :], task_ranks[i]) for i in range(n - 1)]
    values = {
        "diversity": value,
        "diversity_tie_corrected": rankings.diversity(task_ranks, tie_corrected=True),
        "diversity_benchbench": rankings.diversity(np.floor(task_ranks)),
        "diversity_rank_change": float(np.concatenate(apart).mean()),
    }
    estimates = [
        Estimate(k, by, None if np.isnan(x) else x, None, None, n) for k, x in values.items()
    ]
    estimates.append(estimate("diversity_if_independent", by, null))
    message = (
        f"Diversity is {value:z.3f}, where tasks that agree give 0 and {n} independent ones give "
        f"{decimal(null)}."
    )
    level: Level = "pass"
    if low < 1e-9:
        level, message = "undetermined", f"{message} Even full agreement could be chance here."
    elif value >= low:
        level = "warn"
        message += " These agree no more than chance, so no one order sums them up."
    return estimates, Finding("diversity", level, by, message)


def _leader(board: Board, whole: Floats, without: Floats, draws: Floats, by: By) -> Finding:
    first = int(whole.argmin())
    kept = float((draws[:, first] == draws.min(axis=1)).mean())
    needed = [
        t for t, order in zip(board.tasks, without, strict=True) if order[first] > order.min()
    ]
    tied = (whole == whole[first]).sum() > 1
    message = (
        f"{board.models[first]} is {'joint first' if tied else 'first'}, and stays so in "
        f"{kept:.0%} of the resamples of {counted(len(board.tasks), 'task')}."
    )
    if needed:
        message += f" Leave out any one of these, and it is not: {some(needed)}."
    if (scored := int((~np.isnan(board.scores[first])).sum())) < len(board.tasks):
        message += f" It has scores on {scored} of them."
    if needed or tied or kept < 1 - ALPHA:
        return Finding("leader", "warn", by, message)
    rival = int(np.argsort(whole, kind="stable")[1])
    gaps = np.abs(board.scores[first] - board.scores[rival]) / np.nanmax(
        np.abs(board.scores), axis=0
    )
    if gaps[~np.isnan(gaps)].max(initial=0) < NARROW_LEAD:
        message += (
            f" But on every task it is within {NARROW_LEAD:.0%} of {board.models[rival]}, which "
            "other items could reverse. 'measurand compare' tests that on the items."
        )
        return Finding("leader", "undetermined", by, message)
    return Finding("leader", "pass", by, message)
