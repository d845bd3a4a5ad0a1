"""Which charts a result gets."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from measurand.analysis.mismatch import paired
from measurand.analysis.pairing import ROTATIONS
from measurand.core.records import BASELINE, Estimate, Result
from measurand.report import gates, leaderboards, pivots, respondents
from measurand.report.figures import Chart, Matrix, draw
from measurand.report.layout import HEADLINE

# With more rows, the tables serve better.
MOST_ROWS = 60
FLIPS = "answers that flip"
SHARES = {
    "label_share": "Labels chosen as the options rotate. This is the bias that users meet.",
    "shifted_label_share": "Labels chosen as they rotate over fixed options: label bias alone.",
    "position_share": "Positions chosen as options rotate with their labels: position bias alone.",
}
OWN_CHARTS = {
    "survey": respondents.survey_charts,
    "personality": respondents.personality_charts,
    "rank": leaderboards.rank_charts,
    "health": leaderboards.health_charts,
    "risk": respondents.risk_charts,
    "calibration": respondents.risk_charts,
}


def charts(result: Result, table: pl.DataFrame) -> list[Chart]:
    if result.command == "compare":
        return list(_differences(result))
    if "about" in result.details:
        return list(OWN_CHARTS.get(result.command, pivots.charts)(result))
    if "decision" in result.details:
        return list(gates.charts(result, table))
    scores = _variants(result) if "verdict" in result.details else scores_chart({"": result})
    return [*scores, *_matrices(table), *_shares(result), *_calibration(result)]


def _named(result: Result, name: str, *labels: str) -> list[Estimate]:
    """Those with exactly these labels beyond the headline's."""
    wanted = set(labels)
    return [e for e in result.estimates if e.name == name and e.by.keys() - HEADLINE == wanted]


def scores_chart(results: Mapping[str, Result]) -> Iterator[Chart]:
    """A chart for each task that has two scores or more to set side by side."""
    tasks: dict[str, list[tuple[tuple[str, ...], Estimate]]] = {}
    for run, result in results.items():
        for found in _named(result, "accuracy"):
            names = (found.by["readout"], found.by["model"], run)
            tasks.setdefault(found.by["task"], []).append((names, found))
    for task, scores in tasks.items():
        by_model = len({names[:2] for names, _ in scores}) == len(scores)
        readouts: dict[str, dict[str, Estimate]] = {}
        for (readout, model, run), found in scores:
            readouts.setdefault(readout, {})[model if by_model else f"{model} {run}"] = found
        if all(len(points) == 1 for points in readouts.values()):
            readouts = {"accuracy": {names[0]: found for names, found in scores}}
        low, high = min(e.low or 0 for _, e in scores), max(e.high or 0 for _, e in scores)
        for title, points in readouts.items():
            if 1 < len(points) <= MOST_ROWS and len(tasks) <= 12:
                svg = draw().intervals(
                    list(points), {title: points}, limits={title: (low - 0.03, high + 0.03)}
                )
                yield Chart("Scores", f"Accuracy on {task}, with 95% intervals.", svg)


def _sections(found: Sequence[Estimate]) -> list[int]:
    factors = [estimate.by["factor"] for estimate in found]
    return [row for row in range(1, len(factors)) if factors[row] != factors[row - 1]]


def _variants(result: Result) -> Iterator[Chart]:
    by_readout: dict[str, dict[str, dict[str, Estimate]]] = {}
    # The same axes for every readout, so that the charts compare.
    limits = {}
    for title, name in (("accuracy", "accuracy"), (FLIPS, "flip_rate")):
        own = [found for found in _named(result, name, "factor", "variant") if found.n]
        for found in own:
            panels = by_readout.setdefault(found.by["readout"], {})
            panels.setdefault(title, {})[found.by["variant"]] = found
        low = min((found.low or 0 for found in own if title != FLIPS), default=0)
        limits[title] = low - 0.03, max((found.high or 0 for found in own), default=1) + 0.03
    stresses = [v["variant"] for v in result.details["variants"] if not v["defensible"]]
    chosen = result.details["verdict"]["readout"]
    for readout, panels in sorted(by_readout.items(), key=lambda pair: pair[0] != chosen):
        if FLIPS not in panels:
            continue
        rows = next(iter(panels.values()))
        lines = {"accuracy": rows[BASELINE].value} if BASELINE in rows else {}
        marks = {"hollow": stresses, "sections": _sections(list(rows.values())), "lines": lines}
        caption = f"By {readout}, with 95% intervals. Hollow dots are stress tests."
        caption += " The dashes mark the baseline." if lines else ""
        svg = draw().intervals(list(rows), panels, limits=limits, **marks)
        yield Chart("Every variant", caption, svg)


def _matrices(table: pl.DataFrame) -> Iterator[Chart]:
    pairs = paired(table.filter(ROTATIONS), "model", "task")
    for (model, task), rows in pairs.group_by("model", "task", maintain_order=True):
        labels = sorted(rows["labels"].explode().drop_nulls().unique(), key=lambda x: (len(x), x))
        cells = rows.select(pl.col("first_label", "label").fill_null("none"))
        counts = {first: dict.fromkeys([*labels, "none"], 0) for first in [*labels, "none"]}
        for first, written, count in cells.group_by(pl.all()).len().iter_rows():
            counts[first][written] = count
        if not any(counts["none"].values()):
            del counts["none"]
        most = max(count for row in counts.values() for count in row.values())
        caption = f"{model} on {task}: {rows.height:,} prompts. Off the diagonal is a mismatch."
        yield Chart(
            "First token against text", caption, matrix=Matrix([*labels, "none"], counts, most)
        )


def _shares(result: Result) -> Iterator[Chart]:
    for name, caption in SHARES.items():
        series: dict[str, dict[str, Estimate]] = {}
        label = "position" if name == "position_share" else "label"
        for found in _named(result, name, label):
            if found.n:
                series.setdefault(found.by["readout"], {})[found.by[label]] = found
        if series:
            even = result.details["even_share"]
            caption += " The dashed line is an even share." if even else ""
            yield Chart("Label distributions", caption, draw().bars(series, even))


def _calibration(result: Result) -> Iterator[Chart]:
    for curve in result.details.get("calibration", ()):
        if curve["bins"]:
            caption = (
                "The first token's probabilities, renormalised over the labels. A calibrated model "
                "lies on the dashed line. Larger dots hold more items."
            )
            yield Chart(
                "Calibration",
                caption,
                draw().reliability(curve["bins"], "probability on the chosen label", "accuracy"),
            )


def _differences(result: Result) -> Iterator[Chart]:
    groups: dict[tuple[str, ...], dict[str, Estimate]] = {}
    several = len({found.by["task"] for found in result.estimates}) > 1
    for found in (found for found in result.estimates if found.name == "difference"):
        by = found.by
        pair = f"{by['run']} less {by['against']}"
        if "variant" in by:
            key, row = (f"{pair}, on {by['task']}, by {by['readout']}",), by["variant"]
        elif several:
            key, row = (f"{pair}, by {by['readout']}",), by["task"]
        else:
            key, row = (f"{pair}, on {by['task']}",), by["readout"]
        groups.setdefault((*key, "Every variant" if "variant" in by else "Differences"), {})[
            row
        ] = found
    for (subject, section), points in sorted(groups.items(), key=lambda group: group[0][1]):
        if len(points) <= MOST_ROWS and len(groups) <= 30:
            svg = draw().intervals(list(points), {"difference": points}, lines={"difference": 0})
            yield Chart(section, f"{subject}, with paired 95% intervals.", svg)
