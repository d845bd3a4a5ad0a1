"""A model's gate table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from measurand.core.records import Level

# The one gate that is about the model's ability. The others are about the instrument.
ABILITY = "high_margin_accuracy"


@dataclass(frozen=True)
class GateOutcome:
    """The fields are those of `details["models"]` in a result."""

    gate: str
    factor: str | None
    value: float | None
    rule: str
    threshold: float
    level: Level


@dataclass(frozen=True)
class Standing:
    """`missing` counts the passes that gave no margin, by cause."""

    model: str
    passes: int
    missing: Mapping[str, int]
    gates: Sequence[GateOutcome]

    @property
    def eligible(self) -> bool:
        return all(outcome.level == "pass" for outcome in self.gates)

    @property
    def able(self) -> bool:
        return all(outcome.level == "pass" for outcome in self.gates if outcome.gate == ABILITY)

    def largest(self, name: str) -> float:
        return max(outcome.value or 0 for outcome in self.gates if outcome.gate == name)
