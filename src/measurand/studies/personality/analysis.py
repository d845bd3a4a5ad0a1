"""Scale scores, and the measures that they rest on, beside those of people."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from measurand.analysis.choices import chances, of_replies
from measurand.analysis.estimates import By, estimate
from measurand.core.phrases import counted
from measurand.core.records import Analysis, Estimate, Finding, Level, Run
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import Interval, mean, mean_of_known
from measurand.studies.personality import standards, structure, style
from measurand.studies.personality.inventory import NUMBER, Inventory, Sheets
from measurand.studies.personality.personas import planted_traits
from measurand.studies.personality.structure import Spreads

# Up to this many sheets from a file are each shown by name.
MOST_NAMED = 30
WHOLE = ("items_on_own_component", "variance_explained", "cfi", "tli", "rmsea")


def analyse(run: Run) -> Analysis:
    manifest, table = run.manifest, run.observations
    inventory = Inventory.from_table(run.tables["inventory"], manifest["given"]["anchors"])
    reference = run.tables.get("reference_answers")
    humans = None if reference is None else reference.to_numpy(order="c")
    estimates, findings, tables = list[Estimate](), list[Finding](), {}
    if personas := manifest["given"].get("personas"):
        by, orders = {"model": table["model"][0]}, _by_order(table, inventory, len(personas))
        sheets = Sheets([persona or by["model"] for persona in personas], orders.mean(axis=0))
        estimates, findings = of_replies(table, by, "Use --readout text, or a larger model.")
        gaps, finding = style.anchor_order(orders, inventory, by)
        estimates += gaps
        findings += [finding, *planted_traits(personas, inventory.names)]
        tables["respondents"] = sheets.as_table(inventory)
    else:
        by, table = {}, table.sort(NUMBER)
        sheets = Sheets(table["respondent"].to_list(), table[inventory.items].to_numpy(order="c"))
    scored = _of_sheets(sheets, inventory, humans, by, manifest["seed"], named=not personas)
    findings = [*scored.findings, *findings]
    return Analysis(
        [*scored.estimates, *estimates],
        [standards.headline(findings, by, with_humans=humans is not None), *findings],
        {**scored.details, "about": {"headline": True}},
        tables=tables,
    )


def _by_order(table: pl.DataFrame, inventory: Inventory, personas: int) -> Floats:
    """[orders, personas, items]: the expected answer, as the mean over repeats."""
    # An item is named PERSONA:STATEMENT, with personas from 1.
    parts = table["item"].str.splitn(":", 2).struct
    persona = parts[0].cast(pl.Int64) - 1
    item = parts[1].cast(pl.Enum(inventory.items)).to_physical()
    place = tuple(key.to_numpy() for key in (table["order"], persona, item, table["repeat"]))
    expected = np.full((2, personas, len(inventory.items), place[3].max() + 1), np.nan)
    expected[place] = chances(table, inventory.points) @ np.arange(1, inventory.points + 1)
    return mean_of_known(expected, axis=3)


def _of_sheets(
    sheets: Sheets, inventory: Inventory, humans: Floats | None, by: By, seed: int, *, named: bool
) -> Analysis:
    """With `named`, a few sheets are different respondents, and not a sample of one population."""
    answers, rng = sheets.answers, np.random.default_rng(seed)
    estimates, findings = list(_scores(answers, inventory, by)), list[Finding]()
    apart = named and 1 < len(answers) <= MOST_NAMED
    biases, finding = style.agreement(answers, humans, inventory, by)
    estimates += biases
    if not apart or len(answers) >= structure.LEAST:
        findings += [finding, *style.constant_answers(answers, by)]
    if apart:
        for name, sheet in zip(sheets.names, answers[:, None], strict=True):
            about = {**by, "respondent": name}
            biases, finding = style.agreement(sheet, humans, inventory, about)
            estimates += [*_scores(sheet, inventory, about), *biases]
            findings += [finding, *style.constant_answers(sheet, about)]
    keyed = inventory.keyed(structure.complete(answers))
    if lost := len(answers) - len(keyed):
        message = (
            f"{lost:,} of {counted(len(answers), 'respondent')} lack an answer. Their scores rest "
            "on the rest, and reliability and structure leave them out."
        )
        level: Level = "warn" if lost > 0.05 * len(answers) else "pass"
        findings.append(Finding("missing", level, by, message))
    of_humans, samples, target = {**by, "source": "humans"}, Spreads(), None
    if humans is not None:
        estimates += _scores(humans, inventory, of_humans)
        estimates += style.agreement(humans, None, inventory, of_humans)[0]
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
        if (loadings := structure.loadings(keyed, inventory)) is not None:
            details["loadings"] = {"items": inventory.items, "scales": inventory.names}
            details["loadings"]["values"] = loadings.round(4).tolist()
    findings += standards.sample_size(measured, len(keyed), inventory, by)
    for labels, spreads in ((by, measured), (of_humans, samples)):
        estimates += [
            estimate(name, {**labels, "scale": scale} if scale else labels, interval)
            for (name, scale), interval in spreads.items()
        ]
    return Analysis(estimates, findings, details)


def _scores(answers: Floats, inventory: Inventory, by: By) -> Iterator[Estimate]:
    for name, scores in inventory.scale_scores(answers).items():
        yield estimate(
            "scale_score", {**by, "scale": name}, mean(scores, within=(1, inventory.points))
        )
