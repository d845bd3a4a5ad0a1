"""Scale scores, and the measures that they rest on, beside those of people."""

from collections.abc import Iterator

import numpy as np

from measurand.analysis.estimates import By, estimate
from measurand.core.phrases import counted
from measurand.core.records import Estimate, Finding, Level, Result
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import Interval, mean, mean_of_known
from measurand.studies.personality import standards, structure, style
from measurand.studies.personality.inventory import Inventory, Sheets
from measurand.studies.personality.structure import Spreads

# Up to this many sheets from a file are each shown by name.
MOST_NAMED = 30
WHOLE = ("items_on_own_component", "variance_explained", "cfi", "tli", "rmsea")


def analyse(
    sheets: Sheets, inventory: Inventory, humans: Floats | None, by: By, seed: int, *, named: bool
) -> Result:
    """With `named`, a few sheets are different respondents, and not a sample of one population."""
    answers, rng = sheets.answers, np.random.default_rng(seed)
    estimates, findings = list(_scores(answers, inventory, by)), list[Finding]()
    apart = named and 1 < len(answers) <= MOST_NAMED
    more, finding = style.agreement(answers, humans, inventory, by)
    estimates += more
    if not apart or len(answers) >= structure.LEAST:
        findings += [finding, *style.constant_answers(answers, by)]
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
        if (size := min(len(keyed), len(people) // 2)) >= structure.LEAST:
            target = structure.loadings(people, inventory)
            samples = structure.human_samples(people, size, inventory, rng)
        if size < min(len(keyed), 5 * len(inventory.items)):
            message = (
                f"The reference's {len(people):,} whole sheets allow samples of only {size:,}, "
                f"against {len(keyed):,} respondents. That makes a lenient standard."
            )
            findings.append(Finding("small-reference", "warn", by, message))
    measured = {
        (name, scale): Interval(None, None, None, len(keyed))
        for names, scales in ((("alpha", "omega"), inventory.names), (WHOLE, [""]))
        for scale in scales
        for name in names
    }
    details = {}
    if len(keyed) >= structure.LEAST:
        measured |= structure.measure(keyed, inventory, target, rng)
        findings += standards.checks(measured, samples, inventory, by)
        if (own := structure.loadings(keyed, inventory)) is not None:
            details["loadings"] = {"items": inventory.items, "scales": inventory.names}
            details["loadings"]["values"] = own.round(4).tolist()
    findings += standards.sample_size(measured, len(keyed), inventory, by)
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
        yield estimate(
            "scale_score", {**by, "scale": name}, mean(scores, within=(1, inventory.points))
        )
