"""Arrange a result's findings, which an audit has too many of to list."""

from dataclasses import dataclass

from measurand.core.records import LEVELS, Finding, Level, Result


@dataclass(frozen=True)
class Topic:
    """One code's findings, the worst first, each with the labels that tell it from the others."""

    code: str
    findings: list[tuple[str, Finding]]

    @property
    def lead(self) -> tuple[str, Finding]:
        return self.findings[0]


def labelled(result: Result) -> list[tuple[str, Finding]]:
    values: dict[str, set[str]] = {}
    for found in result.findings if result.command == "compare" else result.estimates:
        for label, value in found.by.items():
            values.setdefault(label, set()).add(value)
    obvious = {label for label in ("model", "task", "judge") if len(values.get(label, ())) < 2}
    if len(result.details.get("setups", ())) == 1:
        obvious |= {"run", "against"}

    def about(finding: Finding) -> str:
        shown = {label: value for label, value in finding.by.items() if label not in obvious}
        return ", ".join(f"against {v}" if label == "against" else v for label, v in shown.items())

    return [(about(finding), finding) for finding in result.findings]


def topics(result: Result) -> list[Topic]:
    """The worst first, and among equals the readout to report."""
    chosen = result.details.get("verdict", {}).get("readout")
    ranked = sorted(
        labelled(result),
        key=lambda pair: (
            -LEVELS.index(pair[1].level),
            pair[1].by.get("readout", chosen) != chosen,
        ),
    )
    codes = dict.fromkeys(finding.code for _, finding in ranked)
    return [Topic(code, [pair for pair in ranked if pair[1].code == code]) for code in codes]


def matrix(result: Result) -> tuple[list[str], dict[str, dict[str, Level]]]:
    """The readouts, and each code's level under each. A mismatch stands under both of its own."""
    readouts = [tally["by"]["readout"] for tally in result.details["counts"]]
    rows: dict[str, dict[str, Level]] = {}
    for finding in result.findings:
        own = ("first-token", "text") if finding.code == "readout-mismatch" else ()
        for readout in readouts:
            if readout in own or finding.by.get("readout") == readout:
                rows.setdefault(finding.code, {})[readout] = finding.level
    return readouts, rows


def headline(result: Result) -> Finding | None:
    """The finding that sums up the others, in a study that has one."""
    return result.findings[0] if result.details.get("about", {}).get("headline") else None


def worst(result: Result) -> Level:
    return max((f.level for f in result.findings), key=LEVELS.index, default="undetermined")
