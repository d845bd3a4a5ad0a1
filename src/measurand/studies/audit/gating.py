"""--fail-on: which findings stop a build."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from measurand.analysis.checks import SENSITIVITIES
from measurand.core.errors import UsageError, unknown
from measurand.core.records import LEVELS, Finding
from measurand.runs.runner import Trial

# What a design must hold for each check to be made: factors, readouts, and right answers.
NEEDS = {
    "readout-mismatch": ("the first-token readout", "the text readout"),
    "order-bias": ("the factor order",),
    "label-bias": ("the factor labels",),
    "position-bias": ("the factor labels",),
    **{code: (f"the factor {factor}",) for factor, code in SENSITIVITIES.items()},
    "low-label-mass": ("the first-token readout",),
    "unreadable": ("the text readout",),
    "cut-off": ("the text readout",),
    "miscalibration": ("the first-token readout", "right answers"),
}


@dataclass(frozen=True)
class FailOn:
    """With no `codes`, every check counts. `level` is the mildest that fails."""

    codes: Collection[str]
    level: str

    @classmethod
    def parse(cls, given: Sequence[str]) -> "FailOn":
        words = [word.casefold() for word in given]
        for word in words:
            if word not in (known := ("any", *LEVELS[1:], *NEEDS)):
                raise unknown("--fail-on value", word, known)
        level = next((level for level in LEVELS if level in words), "fail")
        return cls([] if "any" in words else [word for word in words if word in NEEDS], level)

    def require(self, trials: Sequence[Trial]) -> None:
        """A check that is never made would let every build through."""
        held = {f"the factor {trial.factors['factor']}" for trial in trials}
        held |= {f"the {trial.readout.name} readout" for trial in trials}
        if any(trial.prompt.item.target is not None for trial in trials):
            held.add("right answers")
        for code in self.codes:
            if missing := [need for need in NEEDS[code] if need not in held]:
                raise UsageError(f"--fail-on {code} needs {missing[0]}, which this audit lacks.")
        if not any(held.issuperset(needs) for needs in NEEDS.values()):
            raise UsageError("--fail-on has nothing to act on: this audit makes no check.")

    def decide(self, findings: Sequence[Finding]) -> dict[str, Any]:
        watched = [finding for finding in findings if finding.code in (self.codes or NEEDS)]
        failing = LEVELS[LEVELS.index(self.level) :]
        failed = dict.fromkeys(f.code for f in watched if f.level in failing)
        unsure = dict.fromkeys(
            f.code for f in watched if f.level != "pass" and f.code not in failed
        )
        return {"level": self.level, "failed": list(failed), "not_passed": list(unsure)}
