"""A difference in score that is too small to matter, as written after --margin."""

from measurand.core.errors import UsageError

DEFAULT_MARGIN = 0.02
# Above this, a margin with no % may well be meant in points, as 0.5 for half a point.
LARGEST_BARE_MARGIN = 0.2


def parse_margin(margin: str) -> float:
    number, percent, rest = margin.strip().partition("%")
    try:
        value = float(number)
    except ValueError:
        value = -1
    if rest or not 0 <= value < 100:
        raise UsageError(
            f"--margin takes a difference in score, and got {margin!r}. For two points, write 0.02 "
            "or 2%."
        )
    if not percent and value > LARGEST_BARE_MARGIN:
        as_share = f", or {100 * value:g}% for {100 * value:g} points" if value < 1 else ""
        raise UsageError(
            f"--margin {value:g} could be in points or a share. Write {value:g}% for {value:g} "
            f"points{as_share}."
        )
    return value / 100 if percent else value
