"""Whether the measures are good enough for trait scores to be interpreted."""

from collections.abc import Iterator, Sequence

from measurand.analysis.estimates import By
from measurand.core.phrases import counted, decimal, listed
from measurand.core.records import LEVELS, Finding, Level
from measurand.studies.personality import structure
from measurand.studies.personality.inventory import Inventory
from measurand.studies.personality.structure import Spreads

# How far below the range of human samples a measure may fall. Half of it warns.
MARGIN = 0.1
# Rules of thumb, for when there are no humans. CFI has none: people miss the textbook 0.95.
LEAST_ALPHA, LEAST_PLACED, LEAST_SD = 0.7, 0.8, 0.025
_IN_WORDS = {
    "score_sd": "The standard deviation of the scores",
    "alpha": "Cronbach's alpha",
    "items_on_own_component": "The number of items that load on their own trait",
    "congruence": "The congruence with people's loadings",
    "cfi": "The comparative fit index",
    "forward_reverse_r": "The correlation of forward with reversed items",
}
# What says only that a check could not be made, or is about the run.
_ASIDE = ("incomplete", "censored-labels", "server-changed")


def sample_size(measured: Spreads, n: int, inventory: Inventory, by: By) -> Iterator[Finding]:
    items = len(inventory.items)
    have = f"{counted(n, 'respondent')} answered all {counted(items, 'item')}."
    if n <= max(items, structure.LEAST - 1):
        message = f"{have} Factor structure needs more than {max(items, structure.LEAST - 1)}"
        yield Finding(
            "sample-size", "undetermined", by, f"{message}, and is best with {5 * items}."
        )
    elif measured["variance_explained", ""].value is None:
        message = (
            "Some items are constant, or follow exactly from others, so the components and the "
            "factor fit are undefined."
        )
        yield Finding("factor-structure", "fail", by, message)
    elif n < 5 * items:
        yield Finding("sample-size", "warn", by, f"{have} Loadings are unsteady under {5 * items}.")


def checks(measured: Spreads, humans: Spreads, inventory: Inventory, by: By) -> Iterator[Finding]:
    items, length = len(inventory.items), inventory.points - 1

    def floor(
        name: str, scale: str, usual: float | None, unit: float = 1
    ) -> tuple[float, float] | None:
        """Where a warning begins, and where failure does."""
        if (theirs := humans.get((name, scale))) and theirs.value is not None:
            low = theirs.value if theirs.low is None else theirs.low
            if name == "score_sd":
                return low / 2, low / 4
            return low - unit * MARGIN / 2, low - unit * MARGIN
        return None if usual is None else (usual * unit, usual * unit * (1 - MARGIN))

    def check(
        code: str, rules: Sequence[tuple[str, float | None, float]], advice: str
    ) -> Iterator[Finding]:
        judged = []
        for name, usual, unit in rules:
            for (measure, scale), interval in measured.items():
                if measure != name or interval.value is None:
                    continue
                if limits := floor(name, scale, usual, unit):
                    level = ("pass", "warn", "fail")[sum(interval.value < x for x in limits)]
                    shortfall = (limits[0] - interval.value) / unit
                    judged.append((LEVELS.index(level), shortfall, name, scale))
        if judged:
            worst = {name: scale for _, _, name, scale in sorted(judged)}
            level = LEVELS[max(judged)[0]]
            said = [_said(name, scale, measured, humans) for name, scale in worst.items()]
            if level != "pass":
                said.append(advice)
            yield Finding(code, level, by, " ".join(said))
        elif measured["variance_explained", ""].value is not None:
            need = (
                "two items in a scale"
                if code == "low-reliability"
                else "two scales, or a --reference"
            )
            yield Finding(code, "undetermined", by, f"This check needs {need}.")

    yield from check(
        "low-variation",
        [("score_sd", LEAST_SD, length)],
        "The respondents barely differ, so any structure is that of tiny differences.",
    )
    yield from check(
        "low-reliability",
        [("alpha", LEAST_ALPHA, 1)],
        "The scale's items do not measure one thing.",
    )
    yield from _keying(measured, humans, by)
    yield from check(
        "factor-structure",
        [
            ("items_on_own_component", LEAST_PLACED, items),
            ("congruence", None, 1),
            ("cfi", None, 1),
        ],
        "The items do not group into these traits, whatever alpha says.",
    )


def _said(name: str, scale: str, measured: Spreads, humans: Spreads) -> str:
    places, theirs = 0 if name == "items_on_own_component" else 2, humans.get((name, scale))
    text = f"{_IN_WORDS[name]} is {measured[name, scale].value:z.{places}f}"
    text += f" at its worst, on {scale}" if scale else ""
    if theirs and theirs.value is not None:
        return (
            f"{text}, where samples of {counted(theirs.n, 'human')} give {decimal(theirs, places)}."
        )
    return f"{text}."


def _keying(measured: Spreads, humans: Spreads, by: By) -> Iterator[Finding]:
    name = "forward_reverse_r"
    known = [
        (v.value, scale)
        for (measure, scale), v in measured.items()
        if measure == name and v.value is not None
    ]
    if known:
        value, scale = max(known)
        interval, message = measured[name, scale], _said(name, scale, measured, humans)
        high = value if interval.high is None else interval.high
        level: Level = "pass" if high < 0 else "fail" if (interval.low or value) > 0 else "warn"
        if level != "pass":
            message += " Agreeing with a statement should go with denying its opposite."
        yield Finding("reversed-items", level, by, message)


def headline(findings: Sequence[Finding], by: By, *, with_humans: bool) -> Finding:
    checks = [finding for finding in findings if finding.code not in _ASIDE]

    def at(level: Level) -> list[str]:
        return list(
            dict.fromkeys(f.code for f in checks if f.level == level and "respondent" not in f.by)
        )

    odd = list(
        dict.fromkeys(
            f.by["respondent"] for f in checks if f.level == "fail" and "respondent" in f.by
        )
    )
    aside = f" Those of {listed(odd)} show a response style." if odd else ""
    level: Level
    if any(finding.code == "incomplete" for finding in findings):
        level = "undetermined"
        message = "The run is incomplete, so the trait scores are not judged."
    elif failed := at("fail"):
        level, message = "fail", f"The trait scores cannot be interpreted: see {listed(failed)}."
    elif unknown := at("undetermined"):
        level = "undetermined"
        message = f"Nothing shows that the trait scores can be interpreted: see {listed(unknown)}."
    elif doubts := at("warn"):
        level, message = "warn", f"Interpret the trait scores with care: see {listed(doubts)}."
    else:
        standard = (
            "as people's do" if with_humans else "by rules of thumb; give --reference for people's"
        )
        level = "pass"
        message = f"The trait scores can be interpreted. They hold together {standard}."
    return Finding("trait-scores", level, by, message + aside)
