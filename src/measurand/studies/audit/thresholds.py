"""--tolerance and --fail-on: how large each flaw may be, and which findings stop a build."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from measurand.analysis.checks import TOLERANCES
from measurand.core.errors import UsageError, unknown
from measurand.core.records import BASELINE, LEVELS, Finding
from measurand.runs.runner import Trial
from measurand.studies.audit.factor import Factor

_WRITING = "a readout that writes, such as text"
# What a design must hold for a check to be made. A factor's own check needs only that factor.
_NEEDS = {
    "readout-mismatch": ("the first-token readout", "the text readout"),
    "order-bias": ("the factor order",),
    "label-bias": ("the factor labels",),
    "position-bias": ("the factor labels",),
    "low-label-mass": ("the first-token readout",),
    "unreadable": (_WRITING,),
    "cut-off": (_WRITING,),
    "miscalibration": ("the first-token readout", "right answers"),
    "at-chance": ("right answers",),
    "luck": ("a factor",),
}
_ONLY_WARN = ("at-chance", "luck")


def parse_tolerances(given: Iterable[str], factors: Mapping[str, Factor]) -> dict[str, float]:
    tolerances = dict(TOLERANCES)
    for factor in factors.values():
        if factor.code in (*tolerances, *_ONLY_WARN, *LEVELS, "any", "incomplete"):
            raise UsageError(f"The code {factor.code} of the factor {factor.name} is taken.")
        if factor.code:
            tolerances[factor.code] = factor.tolerance
    seen = set()
    for entry in given:
        code, _, size = (part.strip() for part in entry.casefold().partition("="))
        if code in seen:
            raise UsageError(f"--tolerance names {code} twice. Give it once.")
        seen.add(code)
        try:
            value = float(size.removesuffix("%")) / (100 if size.endswith("%") else 1)
        except ValueError:
            value = -1
        if not 0 < value < 1:
            raise UsageError(
                f"--tolerance {entry!r}: give a code and a share between 0 and 1, "
                "as in order-bias=0.1 or order-bias=10%."
            )
        if code not in tolerances:
            raise unknown("tolerance", code, tolerances)
        tolerances[code] = value
    return tolerances


@dataclass(frozen=True)
class FailOn:
    """With no `codes`, every check in `needs` counts. `level` is the mildest that fails."""

    codes: Collection[str]
    level: str
    needs: Mapping[str, Sequence[str]]

    @classmethod
    def parse(cls, given: Sequence[str], factors: Mapping[str, Factor]) -> Self:
        needs = _NEEDS | {x.code: (f"the factor {x.name}",) for x in factors.values() if x.code}
        words = [word.casefold() for word in given]
        for word in words:
            if word not in (known := ("any", *LEVELS[1:], *needs)):
                raise unknown("--fail-on value", word, known)
        level = next((level for level in LEVELS if level in words), "fail")
        codes = [] if "any" in words else [word for word in words if word in needs]
        if level == "fail" and (only := [code for code in codes if code in _ONLY_WARN]):
            raise UsageError(f"{only[0]} only ever warns. Write --fail-on {only[0]},warn.")
        return cls(codes, level, needs)

    def require(self, trials: Sequence[Trial]) -> None:
        """A check that is never made would let every build through."""
        # Running text has no answers for a factor to move.
        answering = [trial for trial in trials if trial.readout.role != "document"]
        held = {f"the factor {trial.factors['factor']}" for trial in answering}
        held |= {f"the {trial.readout.name} readout" for trial in answering}
        if any(trial.factors["factor"] != BASELINE for trial in answering):
            held.add("a factor")
        if any(trial.readout.role == "response" for trial in answering):
            held.add(_WRITING)
        if any(trial.prompt.item.target is not None for trial in answering):
            held.add("right answers")
        for code in self.codes:
            if missing := [need for need in self.needs[code] if need not in held]:
                raise UsageError(f"--fail-on {code} needs {missing[0]}, which this audit lacks.")
        checks = (needs for code, needs in self.needs.items() if code not in _ONLY_WARN)
        if not self.codes and not any(held.issuperset(needs) for needs in checks):
            raise UsageError("--fail-on has nothing to act on: this audit makes no check.")

    def decide(self, findings: Sequence[Finding]) -> dict[str, Any]:
        watched = [finding for finding in findings if finding.code in (self.codes or self.needs)]
        failing = LEVELS[LEVELS.index(self.level) :]
        failed = dict.fromkeys(finding.code for finding in watched if finding.level in failing)
        not_passed = dict.fromkeys(finding.code for finding in watched if finding.level != "pass")
        unsure = [code for code in not_passed if code not in failed]
        return {"level": self.level, "failed": list(failed), "not_passed": unsure}
