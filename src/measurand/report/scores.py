"""The parts of a view that every study of a model's scores on tasks shares."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from measurand.analysis.clusters import clusters_text
from measurand.analysis.doubt import ENDS, IN_DOUBT
from measurand.analysis.mismatch import paired
from measurand.analysis.pairing import ROTATIONS
from measurand.analysis.pass_rates import NOT_MADE
from measurand.core.phrases import counted, shortened
from measurand.core.records import Certainty, Estimate, Result
from measurand.report.figures import MOST_CHART_ROWS, Heatmap, Intervals, Shaded
from measurand.report.view import Chart, Grid

# The labels of a headline estimate. Any further one makes it part of a breakdown.
HEADLINE = {"model", "task", "readout"}
MOST_CHARTED_TASKS, MOST_NAMED = 12, 4
# A readout that ranks always has an answer, so these would be rows of zeros.
_NON_ANSWERS = ("refusal_rate", "unreadable_rate", "cut_off_rate")
_RANKING = ("first-token", "likelihood")
_OF_READINGS = (*(certainty.value for certainty in Certainty), "timed_out", "matched")
DECIMALS = {"tokens_per_right_answer": 0}
NOISE = ("sampling_sd", "one_sample_sd", "item_sd", "sampling_share")
NOISE_TITLE, BY_K, BY_BUDGET = "sources of noise", "passes by k", "accuracy by token budget"
_LEAVE_A_RANGE = {
    IN_DOUBT: "doubtful and unreadable readings",
    NOT_MADE: "checks that could not be made",
}
BY_CHECK = "pass rate by check"
# Estimates that share a grid: its title, and their columns.
_SIDE_BY_SIDE = {
    "pass_at_k": (BY_K, "pass@k (any right)"),
    "pass_hat_k": (BY_K, "pass^k (all right)"),
    "accuracy_within_budget": (BY_BUDGET, "right within it"),
    "accuracy_within_budget_at_most": (BY_BUDGET, "at most"),
}


def title_text(setup: Mapping[str, Any]) -> str:
    models = str(setup["model"]).split(", ")
    who = counted(len(models), "model") if len(models) > MOST_NAMED else setup["model"]
    return f"{who} on {', '.join(setup['tasks'])}"


def setup_text(setup: Mapping[str, Any]) -> str:
    if "file" in setup:
        are_given = setup.get("grading") not in (None, "equal strings")
        source = f"{'grades' if are_given else 'responses'} from {setup['file']}"
        if column := setup.get("tokens_column"):
            source += f", with lengths from its column {column!r}"
        return f"{source}; their chat mode, system prompt and shots are unknown"
    shots = f"{setup['shots']}-shot"
    if setup["shots"] is None:
        shots = ", ".join(f"{n}-shot on {task}" for task, n in setup["shots_by_task"].items())
    if setup["resample_shots"]:
        shots += ", drawn for each item"
    if short := setup["items_with_fewer_shots"]:
        shots += f" (fewer on {short:,} items)"
    system = "no system prompt given"
    if setup["system"]:
        system = f"system prompt {shortened(setup['system'])!r}"
    elif any(setup["system_by_task"].values()):
        system = "each task's own system prompt"
    parts = ["chat template" if setup["chat"] else "no chat template", system, shots]
    if setup["chain_of_thought"]:
        parts.append("chain of thought")
    if setup["prefill"]:
        parts.append(f"prefill {setup['prefill']!r}")
    if setup["temperature"]:
        drawn = f"temperature {setup['temperature']} and top-p {setup['top_p']}"
        parts.append(f"{setup['repeats']} sampled an item at {drawn}")
    if thinking := setup.get("thinking") or (setup.get("server") or {}).get("thinking"):
        effort = setup.get("effort") if thinking == "on" else None
        parts.append(f"thinking {effort or thinking}")
    parts += (f"{key}={value!r}" for key, value in (setup.get("template_arg") or {}).items())
    if setup["dtype"]:
        parts.append(f"{setup['dtype']} on {setup['device']}")
    if server := setup.get("server"):
        if server["extra_body"]:
            parts.append(shortened(json.dumps(server["extra_body"])))
        parts.append(f"served at {server['url']}")
    return ", ".join(parts)


def score_grids(result: Result) -> list[Grid]:
    """Each task's headline, then its breakdowns."""
    tasks: dict[tuple[str, str], dict[str, Grid]] = {}
    several_models = len({estimate.by["model"] for estimate in result.estimates}) > 1
    in_doubt = [least.by for least, _ in open_ranges(result)]
    for estimate in result.estimates:
        by = estimate.by
        if estimate.name in ENDS and by not in in_doubt:
            continue
        if estimate.name == "doubtful_rate" and not estimate.value:
            continue
        if estimate.name in _NON_ANSWERS and by["readout"] in _RANKING and not estimate.value:
            continue
        model, task = by["model"], by["task"]
        title, row, column = _place(estimate)
        grids = tasks.setdefault((model, task), {})
        if title not in grids:
            subject = f"{model} on {task}" if several_models else task
            grids[title] = Grid(
                f"{subject}: {title}" if title else subject,
                breakdown=bool(by.keys() - HEADLINE),
                decimals=DECIMALS,
                notes=[] if title else list(count_lines(result.details, model, task)),
            )
        grids[title].put(row, column, estimate)
    return [
        grid
        for grids in tasks.values()
        for grid in sorted(grids.values(), key=lambda grid: grid.breakdown)
    ]


def _place(estimate: Estimate) -> tuple[str, str, str]:
    """The title of an estimate's grid, and its row and column there."""
    by = estimate.by
    further, readout = [label for label in by if label not in HEADLINE], by.get("readout", "value")
    if estimate.name in NOISE:
        return NOISE_TITLE, estimate.name, readout
    if further and (paired_in := _SIDE_BY_SIDE.get(estimate.name)):
        title, column = paired_in
        return title if readout == "text" else f"{title} of {readout}", by[further[-1]], column
    if not further:
        return "" if "readout" in by else "across readouts", estimate.name, readout
    if estimate.name == "check_pass_rate" and len(further) == 1:
        return BY_CHECK, by["check"], readout
    if estimate.name == "check_pass_rate":
        group = next(label for label in further if label != "check")
        title = f"{BY_CHECK} and {group}"
        return title if readout == "text" else f"{title} of {readout}", by["check"], by[group]
    if estimate.name == "turn_pass_rate":
        return "pass rate by turn", by["turn"], readout
    if estimate.name == "choice_share":
        title = f"{readout}'s choice_share of each option, by {further[-2]}"
        return title, by[further[-2]], by["option"]
    return f"{estimate.name} by {further[-1]}", by[further[-1]], readout


def count_lines(details: Mapping[str, Any], model: str, task: str) -> Iterator[str]:
    if clusters := _clusters(details, model, task):
        yield f"intervals allow for {clusters_text(clusters)}"
    for tally in details["counts"]:
        if (tally["by"]["model"], tally["by"]["task"]) == (model, task):
            names = [x for x in tally if x not in ("by", "prompts", *_OF_READINGS)]
            line = f"{tally['by']['readout']}: {_counts_text(tally, names)}"
            if tally.get("doubtful") or tally.get("matched"):
                line += f". Readings: {_counts_text(tally, _OF_READINGS)}"
                line = line.replace(" timed out", " of which timed out")
            yield line


def _clusters(details: Mapping[str, Any], model: str, task: str) -> Mapping[str, Any] | None:
    by = {"model": model, "task": task}
    return next((counts for counts in details.get("clusters", ()) if counts["by"] == by), None)


def items_text(result: Result, score: Estimate) -> str:
    """What a headline score rests on, as in "400 items in 40 clusters"."""
    items = counted(score.n, "item")
    clusters = _clusters(result.details, score.by["model"], score.by["task"])
    if clusters and clusters["clusters"] < clusters["items"] == score.n:
        return f"{items} in {counted(clusters['clusters'], 'cluster')}"
    return items


def _counts_text(tally: Mapping[str, Any], names: Sequence[str]) -> str:
    return ", ".join(f"{tally[x]:,} {x.replace('_', ' ')}" for x in names if tally[x])


def open_ranges(result: Result) -> list[tuple[Estimate, Estimate]]:
    """The ends of each range that doubtful and unreadable readings leave, if they differ."""
    ends = zip(*(named(result, name) for name in ENDS), strict=True)
    return [(least, most) for least, most in ends if least.value != most.value]


def doubt_text(result: Result, by: Mapping[str, str]) -> str:
    """A sentence to follow an accuracy, where a finding says that its range matters."""
    found = {finding.code for finding in result.findings if finding.by == by}
    if not (causes := [words for code, words in _LEAVE_A_RANGE.items() if code in found]):
        return ""
    least, most = (result.estimate(name, **by).value for name in ENDS)
    if least == most:
        return ""
    return f" {', and '.join(causes).capitalize()} leave it between {least:.1%} and {most:.1%}."


def named(result: Result, name: str, *labels: str) -> list[Estimate]:
    """The estimates called `name` that have exactly these labels beyond the headline's."""
    wanted = set(labels)
    return [e for e in result.estimates if e.name == name and e.by.keys() - HEADLINE == wanted]


def accuracy_charts(results: Mapping[str, Result]) -> Iterator[Chart]:
    """A chart for each task with two scores or more to set side by side. `results` go by run."""
    tasks: dict[str, list[tuple[str, Estimate]]] = {}
    for run, result in results.items():
        for estimate in named(result, "accuracy"):
            tasks.setdefault(estimate.by["task"], []).append((run, estimate))
    if len(tasks) > MOST_CHARTED_TASKS:
        return
    for task, scores in tasks.items():
        models_differ = len({(e.by["readout"], e.by["model"]) for _, e in scores}) == len(scores)
        panels: dict[str, dict[str, Estimate]] = {}
        for run, estimate in scores:
            row = estimate.by["model"] if models_differ else f"{estimate.by['model']} {run}"
            panels.setdefault(estimate.by["readout"], {})[row] = estimate
        if all(len(points) == 1 for points in panels.values()):
            panels = {"accuracy": {estimate.by["readout"]: estimate for _, estimate in scores}}
        low, high = min(e.low or 0 for _, e in scores), max(e.high or 0 for _, e in scores)
        for title, points in panels.items():
            if 1 < len(points) <= MOST_CHART_ROWS:
                limits = {title: (low - 0.03, high + 0.03)}
                figure = Intervals(list(points), {title: points}, limits=limits)
                yield Chart("Scores", f"Accuracy on {task}, with 95% intervals.", figure)


def mismatch_charts(observations: pl.DataFrame) -> Iterator[Chart]:
    pairs = paired(observations.filter(ROTATIONS), "model", "task")
    for (model, task), rows in pairs.group_by("model", "task", maintain_order=True):
        labels = sorted(rows["labels"].explode().drop_nulls().unique(), key=lambda x: (len(x), x))
        labels.append("none")
        cells = rows.select(pl.col("first_label", "label").fill_null("none"))
        counts = {first: dict.fromkeys(labels, 0) for first in labels}
        for first, written, count in cells.group_by(pl.all()).len().iter_rows():
            counts[first][written] = count
        if not any(counts["none"].values()):
            del counts["none"]
        most = max(count for row in counts.values() for count in row.values())
        shaded = {
            first: [_count_cell(count, most, first == written) for written, count in row.items()]
            for first, row in counts.items()
        }
        caption = f"{model} on {task}: {rows.height:,} prompts. Off the diagonal is a mismatch."
        figure = Heatmap("written answer", labels, shaded, corner="first token")
        yield Chart("First token against text", caption, figure)


def _count_cell(count: int, most: int, agrees: bool) -> Shaded:
    shade = 0.2 + 0.8 * count / most if count else 0.0
    return Shaded(str(count), shade if agrees else -shade)
