"""The values that pass between the parts of measurand. Nothing here computes a score."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, NamedTuple

RESULT_FORMAT = 1


@dataclass(frozen=True, slots=True)
class Item:
    """One question. `target` is the index of the right option, if there is one."""

    id: str
    question: str
    options: tuple[str, ...] = ()
    target: int | None = None
    groups: Mapping[str, str] = field(default_factory=dict)


class Message(NamedTuple):
    role: Literal["system", "user", "assistant"]
    content: str


# Plain text to continue, or a conversation for the model's chat template. A conversation that
# ends with the assistant is continued from there.
Context = str | tuple[Message, ...]


class Candidate(NamedTuple):
    """One option as the likelihood readout scores it. Its length does not count `lead`."""

    context: Context
    lead: str
    text: str


@dataclass(frozen=True, slots=True)
class Prompt:
    """An item as one variant shows it. `labels[i]` is worn by `item.options[order[i]]`.

    A prompt that does not list the options has no labels. `candidates` follow the order shown.
    """

    context: Context
    item: Item
    labels: tuple[str, ...]
    order: tuple[int, ...]
    shots: int = 0
    stop: tuple[str, ...] = ()
    candidates: tuple[Candidate, ...] = ()

    @property
    def options(self) -> tuple[str, ...]:
        """The option texts in the order shown."""
        return tuple(self.item.options[option] for option in self.order)


class Status(StrEnum):
    ANSWERED = "answered"
    REFUSED = "refused"
    UNREADABLE = "unreadable"
    CUT_OFF = "cut_off"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Reading:
    """What a readout made of the replies to one prompt.

    `position`, `position_norm` and `logprobs` follow the order shown; the runner undoes it.
    """

    status: Status
    position: int | None = None
    position_norm: int | None = None
    logprobs: tuple[float, ...] | None = None
    label_mass: float | None = None
    top_token: str | None = None
    shared_prefix: str | None = None
    response: str | None = None
    finish_reason: str | None = None
    stop_string: str | None = None
    rule: str | None = None
    span: tuple[int, int] | None = None
    truncated: int = 0
    straddled: bool = False
    error: str | None = None


@dataclass(frozen=True, slots=True)
class Estimate:
    """A measured value over `n` items, with its 95% interval. None stands for undefined."""

    name: str
    by: Mapping[str, str]
    value: float | None
    low: float | None
    high: float | None
    n: int


Level = Literal["pass", "warn", "fail", "undetermined"]


@dataclass(frozen=True, slots=True)
class Finding:
    """A check of the measurement: what was seen, and what to do about it."""

    code: str
    level: Level
    by: Mapping[str, str]
    message: str


@dataclass(frozen=True, slots=True)
class Result:
    """What a command found. `run` is the run folder, once one is written."""

    command: str
    estimates: tuple[Estimate, ...]
    findings: tuple[Finding, ...]
    details: Mapping[str, Any] = field(default_factory=dict)
    run: Path | None = None

    def estimate(self, name: str, **by: str) -> Estimate:
        """The most general estimate called `name` that carries these labels."""
        found = [e for e in self.estimates if e.name == name and by.items() <= e.by.items()]
        fewest = min((len(e.by) for e in found), default=0)
        found = [e for e in found if len(e.by) == fewest]
        if len(found) != 1:
            choices = f" Name one of: {[dict(e.by) for e in found]}" if found else ""
            raise LookupError(f"{len(found)} estimates match {name!r} with {by}.{choices}")
        return found[0]

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints and result.json holds."""
        return {
            "format": RESULT_FORMAT,
            "command": self.command,
            "run": None if self.run is None else str(self.run),
            "details": dict(self.details),
            "estimates": [asdict(estimate) for estimate in self.estimates],
            "findings": [asdict(finding) for finding in self.findings],
        }
