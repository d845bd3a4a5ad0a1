"""A table's numbers as text, alike in the terminal and in the report."""

from collections.abc import Iterable

from measurand.core.records import Estimate
from measurand.report.view import Grid


def _number(value: float, decimals: int) -> str:
    return f"{value:z.{decimals}f}" if abs(value) < 1e6 else f"{value:.3g}"


def value_text(estimate: Estimate, grid: Grid) -> str:
    if estimate.value is None:
        return "undefined"
    if estimate.name.startswith("p_value") or estimate.name == "largest_logprob_gap":
        return f"{estimate.value:.2g}"
    return _number(estimate.value, grid.decimals.get(estimate.name, 3))


def interval_text(estimate: Estimate, grid: Grid) -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    decimals = grid.decimals.get(estimate.name, 3)
    return f"[{_number(estimate.low, decimals)}, {_number(estimate.high, decimals)}]"


def n_text(row: Iterable[Estimate]) -> str:
    counts = sorted({estimate.n for estimate in row})
    return " to ".join(f"{n:,}" for n in dict.fromkeys(counts[:1] + counts[-1:]))


def cell_text(cell: object) -> str:
    if cell is None:
        return ""
    return str(round(cell, 3) if isinstance(cell, float) else cell)
