"""Scale scores, the checks that they rest on, and whether they can be interpreted at all."""

from collections.abc import Iterator, Sequence

import numpy as np

from measurand.records import LEVELS, Estimate, Finding, Level, Result
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import Interval, mean
from measurand.studies.choices import mean_of_known
from measurand.studies.estimates import By, estimate
from measurand.studies.personality import structure, style
from measurand.studies.personality.inventory import Inventory, Sheets
from measurand.studies.personality.structure import Spreads
from measurand.studies.phrases import counted, decimal, listed

# Up to this many sheets from a file are each shown by name.
MOST_NAMED = 30
# How far below the range of human samples a measure may fall. Half of it warns.
MARGIN = 0.1
# Rules of thumb, for when there are no humans. CFI has none: people miss the textbook 0.95.
LEAST_ALPHA, LEAST_PLACED, LEAST_SD = 0.7, 0.8, 0.025
WHOLE = ("items_on_own_component", "variance_explained", "cfi", "tli", "rmsea")
BY_SCALE = ("score_sd", "alpha", "omega", "forward_reverse_r")
# What says only that a check could not be made, or is about the run.
_ASIDE = ("incomplete", "censored-labels", "server-changed")


def analyse(
    sheets: Sheets, inventory: Inventory, humans: Floats | None, by: By, seed: int, *, named: bool
) -> Result:
    """With `named`, a few sheets are different respondents, and not a sample of one population."""
    answers, rng = sheets.answers, np.random.default_rng(seed)
    estimates, findings = list(_scores(answers, inventory, by)), list[Finding]()
    apart = named and 1 < len(answers) <= MOST_NAMED
    more, finding = style.agreement(answers, humans, inventory, by)
    estimates += more
    findings += [] if apart else [finding, *style.constant_answers(answers, by)]
    for name, own in zip(sheets.names, answers[:, None], strict=True) if apart else ():
        about = {**by, "respondent": name}
        more, finding = style.agreement(own, humans, inventory, about)
        estimates += [*_scores(own, inventory, about), *more]
        findings += [finding, *style.constant_answers(own, about)]
    keyed = inventory.keyed(structure.complete(answers))
    if lost := len(answers) - len(keyed):
        message = (
            f"{lost:,} of {counted(len(answers), 'respondent')} lack an answer. Their scores rest "
            "on the rest, and reliability and structure leave them out."
        )
        level: Level = "warn" if lost > 0.05 * len(answers) else "pass"
        findings.append(Finding("missing", level, by, message))
    theirs, samples, target = {**by, "source": "humans"}, Spreads(), None
    if humans is not None:
        estimates += _scores(humans, inventory, theirs)
        estimates += style.agreement(humans, None, inventory, theirs)[0]
        people = inventory.keyed(structure.complete(humans))
        if min(len(keyed), len(people)) >= structure.LEAST:
            target = structure.loadings(people, inventory)
            samples = structure.human_samples(people, len(keyed), inventory, rng)
    measured = {
        (name, scale): Interval(None, None, None, len(keyed))
        for names, scales in ((BY_SCALE[1:3], inventory.names), (WHOLE, [""]))
        for scale in scales
        for name in names
    }
    details = {}
    if len(keyed) >= structure.LEAST:
        measured |= structure.measure(keyed, inventory, target, rng)
        findings += _checks(measured, samples, inventory, by)
        if (own := structure.loadings(keyed, inventory)) is not None:
            details["loadings"] = {"items": inventory.items, "scales": inventory.names}
            details["loadings"]["values"] = own.round(4).tolist()
    findings += _size(measured, len(keyed), inventory, by)
    for labels, spreads in ((by, measured), (theirs, samples)):
        estimates += [
            estimate(name, {**labels, "scale": scale} if scale else labels, found)
            for (name, scale), found in spreads.items()
        ]
    return Result("personality", tuple(estimates), tuple(findings), details)


def scale_scores(answers: Floats, inventory: Inventory) -> dict[str, Floats]:
    keyed = inventory.keyed(answers)
    return {
        name: mean_of_known(keyed[:, inventory.scales == scale], axis=1)
        for scale, name in enumerate(inventory.names)
    }


def _scores(answers: Floats, inventory: Inventory, by: By) -> Iterator[Estimate]:
    for name, scores in scale_scores(answers, inventory).items():
        yield estimate("score", {**by, "scale": name}, mean(scores, within=(1, inventory.points)))


def _size(measured: Spreads, n: int, inventory: Inventory, by: By) -> Iterator[Finding]:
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


def _checks(measured: Spreads, humans: Spreads, inventory: Inventory, by: By) -> Iterator[Finding]:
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
            for (own, scale), found in measured.items():
                if (
                    own == name
                    and found.value is not None
                    and (limits := floor(name, scale, usual, unit))
                ):
                    level = ("pass", "warn", "fail")[sum(found.value < limit for limit in limits)]
                    judged.append(
                        (LEVELS.index(level), (limits[0] - found.value) / unit, name, scale)
                    )
        if judged:
            worst = {name: (rank, scale) for rank, _, name, scale in sorted(judged)}
            level = LEVELS[max(judged)[0]]
            said = [_said(name, scale, measured, humans) for name, (_, scale) in worst.items()]
            yield Finding(code, level, by, " ".join([*said, *[advice] * (level != "pass")]))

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
    places, theirs = 0 if name == WHOLE[0] else 2, humans.get((name, scale))
    text = f"{name} is {measured[name, scale].value:z.{places}f}"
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
        for (own, scale), v in measured.items()
        if own == name and v.value is not None
    ]
    if known:
        value, scale = max(known)
        found, message = measured[name, scale], _said(name, scale, measured, humans)
        high = value if found.high is None else found.high
        level: Level = "pass" if high < 0 else "fail" if (found.low or value) > 0 else "warn"
        advice = " Agreeing with a statement should go with denying its opposite." * (
            level != "pass"
        )
        yield Finding("reversed-items", level, by, message + advice)


def headline(findings: Sequence[Finding], by: By, *, with_humans: bool) -> Finding:
    checks = [found for found in findings if found.code not in _ASIDE]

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
    if any(found.code == "incomplete" for found in findings):
        level, message = (
            "undetermined",
            "The run is incomplete, so the trait scores are not judged.",
        )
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
        level, message = (
            "pass",
            f"The trait scores can be interpreted. They hold together {standard}.",
        )
    return Finding("trait-scores", level, by, message + aside)
