"""Every pair's difference as one matrix for each task."""

from collections.abc import Iterator, Sequence

from measurand.core.phrases import counted, points
from measurand.core.records import Estimate, Result
from measurand.report.figures import Heatmap, Shaded

# A difference of this size or more has the full shade.
FULL_SHADE = 0.2


def pair_matrices(result: Result, names: Sequence[str]) -> Iterator[Heatmap]:
    """Only a difference that is beyond chance is shaded."""
    clear = {
        frozenset(x.by.items())
        for x in result.findings
        if (x.code, x.level) == ("difference", "pass")
    }
    parts: dict[tuple[str, str], dict[tuple[str, str], Shaded]] = {}
    for gap in (x for x in result.estimates if x.name == "difference" and "variant" not in x.by):
        cells = parts.setdefault((gap.by["task"], gap.by["readout"]), {})
        pair, is_clear = (gap.by["run"], gap.by["against"]), frozenset(gap.by.items()) in clear
        cells[pair], cells[pair[::-1]] = (_cell(gap, sign, is_clear=is_clear) for sign in (1, -1))
    for (task, readout), cells in parts.items():
        present = [name for name in names if any(name == pair[0] for pair in cells)]
        rows = {
            f"{number}. {a}": [cells.get((a, b), Shaded()) for b in present]
            for number, a in enumerate(present, start=1)
        }
        title = f"{task}, by {readout}: row less column in points, shaded if beyond chance"
        yield Heatmap(title, [str(n + 1) for n in range(len(present))], rows)


def _cell(gap: Estimate, sign: int, *, is_clear: bool) -> Shaded:
    value = sign * (gap.value or 0)
    size = 0.3 + 0.7 * min(1, abs(value) / FULL_SHADE) if is_clear else 0
    hint = f"{gap.by['run']} less {gap.by['against']}: {points(gap)} on {counted(gap.n, 'item')}"
    return Shaded(f"{100 * value:+z.1f}", size if value > 0 else -size, hint)
