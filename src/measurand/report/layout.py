"""Arrange a result's estimates as tables. The terminal and the report both show these."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from measurand.core.records import Estimate, Result
from measurand.report import gates, pivots
from measurand.report.grid import Grid

HEADLINE = {"model", "task", "readout"}
# A readout that ranks always has an answer, so these would be rows of zeros.
_NON_ANSWERS = ("refusal_rate", "unreadable_rate", "cut_off_rate")
DECIMALS = {
    **dict.fromkeys(("rank", "effective_labels", "more_labels_needed"), 0),
    **dict.fromkeys(("items_on_own_component", "chi_square", "df"), 0),
    **dict.fromkeys(("rating", "rating_uncontrolled", "rank_by_mean", "rank_by_wins"), 1),
    "leader_worst_rank": 1,
}
_RANKING = ("first-token", "likelihood")


def grids(result: Result) -> list[Grid]:
    """Each task's headline, then its breakdowns."""
    if result.command == "compare":
        return list(_of_comparisons(result))
    if "about" in result.details:
        return pivots.grids(result)
    if "decision" in result.details:
        return gates.grids(result)
    tasks: dict[tuple[str, str], dict[str, Grid]] = {}
    several_models = len({found.by["model"] for found in result.estimates}) > 1
    for found in result.estimates:
        if found.name in _NON_ANSWERS and found.by["readout"] in _RANKING and not found.value:
            continue
        model, task = found.by["model"], found.by["task"]
        title, breakdown, row, column = _place(found)
        own = tasks.setdefault((model, task), {})
        if title not in own:
            subject = f"{model} on {task}" if several_models else task
            notes = [] if title else list(count_lines(result.details["counts"], model, task))
            own[title] = Grid(f"{subject}: {title}" if title else subject, {}, breakdown, notes)
        own[title].put(row, column, found)
    return [
        grid
        for own in tasks.values()
        for grid in sorted(own.values(), key=lambda grid: grid.breakdown is not None)
    ]


def _place(found: Estimate) -> tuple[str, str | None, str, str]:
    """The title and breakdown of an estimate's grid, and its row and column there."""
    extra = [label for label in found.by if label not in HEADLINE]
    readout = found.by.get("readout", "value")
    if not extra:
        return (
            "" if "readout" in found.by else "across readouts",
            None,
            found.name,
            readout,
        )
    if found.name == "choice_share":
        title = f"{readout}'s choice_share of each option, by {extra[-2]}"
        return title, extra[-2], found.by[extra[-2]], found.by["option"]
    return f"{found.name} by {extra[-1]}", extra[-1], found.by[extra[-1]], readout


def _of_comparisons(result: Result) -> Iterator[Grid]:
    for pair in result.details["setups"]:
        a, b = pair["by"]["run"], pair["by"]["against"]
        own: dict[str, Grid] = {}
        for found in result.estimates:
            if {found.by["run"], found.by["against"]} != {a, b}:
                continue
            title, row = f"{found.by['task']}: A is {a}, B is {b}", found.name
            if found.name == "accuracy":
                row = f"{result.details['metric']} of {'A' if found.by['run'] == a else 'B'}"
            if "variant" in found.by:
                title = f"{title}: difference by variant"
                grid, row = own.setdefault(title, Grid(title, {}, "variant")), found.by["variant"]
            else:
                notes = list(_agreement_lines(result, {**pair["by"], "task": found.by["task"]}))
                grid = own.setdefault(title, Grid(title, {}, None, notes))
            grid.put(row, found.by["readout"], found)
        yield from own.values()


def _agreement_lines(result: Result, by: Mapping[str, str]) -> Iterator[str]:
    for counts in result.details["comparisons"]:
        if by.items() <= counts["by"].items():
            yield (
                f"{counts['by']['readout']}: {counts['both']:,} both right, {counts['only_run']:,} "
                f"only A, {counts['only_against']:,} only B, {counts['neither']:,} neither"
            )


def audit_summary(result: Result) -> list[Grid]:
    """What fits on a screen: scores by readout, and the factors for the readout to report."""
    chosen, task = result.details["verdict"]["readout"], result.details["setup"]["tasks"][0]
    notes = list(count_lines(result.details["counts"], result.details["setup"]["model"], task))
    scores, extremes = Grid(task, notes=notes), Grid("Over the defensible set-ups")
    labels = Grid("Share of the answers that each label takes, over all orders")
    factors = Grid(f"Each factor against the baseline, by {chosen}: the mean over its variants")
    for found in result.estimates:
        name, readout = found.name, found.by.get("readout", "")
        extra = {label: value for label, value in found.by.items() if label not in HEADLINE}
        if not extra and name in ("accuracy", "order_consistency", "bits_per_byte"):
            scores.put(readout, name, found)
        elif extra == {"method": "mean-over-orders"}:
            scores.put(readout, "mean over orders", found)
        elif name in ("accuracy_min", "accuracy_max", "always_right"):
            extremes.put(readout or "all readouts", name, found)
        elif name == "label_share" and readout in ("first-token", "text", chosen):
            labels.put(found.by["label"], readout, found)
        elif readout == chosen and list(extra) == ["factor"] and extra["factor"] != "readout":
            if name in ("accuracy_change", "flip_rate", "refusal_rate"):
                factors.put(extra["factor"], name, found)
        elif name == "bits_per_byte":
            extremes.put(extra["variant"], name, found)
    for grid in (scores, factors):
        for row, cells in grid.cells.items():
            grid.cells[row] = dict(sorted(cells.items()))
    return [grid for grid in (scores, extremes, labels, factors) if grid.cells]


def _number(value: float, name: str) -> str:
    return f"{value:z.{DECIMALS.get(name, 3)}f}" if abs(value) < 1e6 else f"{value:.3g}"


def value_text(found: Estimate) -> str:
    if found.value is None:
        return "undefined"
    is_tiny = found.name.startswith("p_value") or found.name == "largest_logprob_gap"
    return f"{found.value:.2g}" if is_tiny else _number(found.value, found.name)


def interval_text(found: Estimate) -> str:
    if found.low is None or found.high is None:
        return ""
    return f"[{_number(found.low, found.name)}, {_number(found.high, found.name)}]"


def n_text(row: Iterable[Estimate]) -> str:
    counts = [f"{found.n:,}" for found in row]
    return counts[0] if len(set(counts)) == 1 else " / ".join(counts)


def count_lines(counts: Sequence[Mapping[str, Any]], model: str, task: str) -> Iterator[str]:
    for tally in counts:
        if (tally["by"]["model"], tally["by"]["task"]) == (model, task):
            shown = {name: n for name, n in tally.items() if name not in ("by", "prompts") and n}
            parts = ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in shown.items())
            yield f"{tally['by']['readout']}: {parts}"
