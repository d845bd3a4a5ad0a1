"""The values that pass between the parts of measurand. Nothing here computes a score."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from enum import StrEnum
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from measurand.core.checks import Check, CheckResult
from measurand.core.tools import Offer, Tool, ToolCall

if TYPE_CHECKING:
    import polars as pl

RESULT_FORMAT = 1
# The name and the factor of the variant that `run` uses, against which an audit holds the others.
BASELINE = "baseline"


# What an item expects, which decides how a response is read and graded. See docs/reading.md.
Kind = Literal[
    "choice",
    "selection",
    "number",
    "math",
    "text",
    "sequence",
    "reference",
    "refusal",
    "code",
    "completion",
    "document",
]
_SCRIPT = ("history", "follow_ups", "tools", "checks", "paraphrases")
# The kinds whose stated answer is held against a key.
KEYED = ("choice", "selection", "number", "math", "text", "sequence")


class Message(NamedTuple):
    """An assistant's may hold `tool_calls`. A tool's is the result of the call `tool_call_id`."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""


# Plain text to continue, or a conversation for the model's chat template. A conversation that
# ends with the assistant is continued from there.
Context = str | tuple[Message, ...]


def as_dicts(turns: Iterable[Message]) -> list[dict[str, Any]]:
    """A conversation in OpenAI's shape, as servers, functions and the observations take it."""
    return [_as_dict(turn) for turn in turns]


def _as_dict(turn: Message) -> dict[str, Any]:
    written: dict[str, Any] = {"role": turn.role, "content": turn.content}
    if turn.tool_calls:
        written["tool_calls"] = [call.as_openai() for call in turn.tool_calls]
    if turn.tool_call_id:
        written["tool_call_id"] = turn.tool_call_id
    return written


def as_message(turn: Mapping[str, Any]) -> Message:
    """The inverse of `as_dicts`, for one message."""
    calls = tuple(map(ToolCall.from_openai, turn.get("tool_calls") or ()))
    return Message(turn["role"], turn.get("content") or "", calls, turn.get("tool_call_id") or "")


@dataclass(frozen=True, slots=True)
class Item:
    """One question. A choice has `options` and `target`; any other kind has `answers`.

    A selection has `options`, of which several are right: its answer is their letters, as "A, C".

    Args:
        id: Names the item in results, and pairs it across runs. Unique in a task.
        question: The text to ask, or a document to score.
        options: The texts to choose from, without labels.
        target: The index of the right option, from 0. None if no option is right or wrong.
        groups: Labels to break the scores down by, as in {"subject": "law"}.
        answers: The accepted answers, any one of which is right.
        kind: How a response is read and graded: see docs/reading.md. "text" with no options.
        solution: A worked answer, shown when the item is a shot.
        fields: Further values for the task's own style or grader. Code has its tests in "test".
        history: The messages before the question, as dicts of "role" and "content".
        follow_ups: The user's later turns, each asked after the model's reply: texts, or items
            with their own answers or checks. Their ids are not used.
        tools: Those that the model may call, in every turn.
        checks: Requirements on the response. It is right if it meets all, and any `answers`.
        paraphrases: Rewordings of the question, for the audit's factor "paraphrase".
        cluster: A label for items that share a passage or a template. Intervals allow for it.
    """

    id: str
    question: str
    options: tuple[str, ...] = ()
    target: int | None = None
    groups: Mapping[str, str] = field(default_factory=dict)
    _: KW_ONLY
    answers: tuple[str, ...] = ()
    kind: Kind = "choice"
    solution: str = ""
    fields: Mapping[str, str] = field(default_factory=dict)
    history: tuple[Message, ...] = ()
    follow_ups: tuple["Item", ...] = ()
    tools: tuple[Tool, ...] = ()
    checks: tuple[Check, ...] = ()
    paraphrases: tuple[str, ...] = ()
    cluster: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        # What cannot be converted safely is left for the task to refuse, by the item's id.
        for name in ("options", "answers", *_SCRIPT):
            texts = getattr(self, name)
            if texts is None:
                object.__setattr__(self, name, ())
            elif not isinstance(texts, tuple | str | dict | set) and isinstance(texts, Iterable):
                object.__setattr__(self, name, tuple(texts))
        if isinstance(groups := {} if self.groups is None else self.groups, Mapping):
            as_text = {name: str(value) for name, value in groups.items() if value is not None}
            object.__setattr__(self, "groups", as_text)
        if isinstance(self.cluster, str | Integral):
            object.__setattr__(self, "cluster", str(self.cluster).strip() or None)
        # NumPy's integers cannot be stored as JSON.
        if not isinstance(self.target, int | None) and isinstance(self.target, Integral):
            object.__setattr__(self, "target", int(self.target))
        if self.history and isinstance(self.history, tuple):
            history = (
                as_message(x) if isinstance(x, dict) and "role" in x else x for x in self.history
            )
            object.__setattr__(self, "history", tuple(history))
        if self.follow_ups and isinstance(self.follow_ups, tuple):
            turns = (
                Item("", x, kind="reference") if isinstance(x, str) else x for x in self.follow_ups
            )
            object.__setattr__(self, "follow_ups", tuple(turns))
        if self.kind == "choice" and not self.options:
            # With no key to look for, the whole response is the answer.
            is_open = not self.answers and (self.checks or self.tools or self.follow_ups)
            object.__setattr__(self, "kind", "reference" if is_open else "text")

    @property
    def needs_chat(self) -> bool:
        return bool(self.history or self.follow_ups or self.tools)

    @property
    def right_answer(self) -> str | None:
        if self.target is not None:
            return self.options[self.target]
        return self.answers[0] if self.answers else None


class Candidate(NamedTuple):
    """One option as the likelihood readout scores it. Its length does not count `lead`."""

    context: Context
    lead: str
    text: str


@dataclass(frozen=True, slots=True)
class Prompt:
    """An item as one variant shows it. `labels[i]` is worn by `item.options[order[i]]`.

    A prompt that does not list the options has no labels. `candidates` follow the order shown.
    `prefill` is the end of the context, if that was put in the model's mouth. `tools` are those
    offered through the model's own interface. A `challenge` is said after the last reply, and the
    answer to it is the one that counts.
    """

    context: Context
    item: Item
    labels: tuple[str, ...]
    order: tuple[int, ...]
    shots: int = 0
    stop: tuple[str, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    prefill: str = ""
    tools: tuple[Offer, ...] = ()
    challenge: str = ""

    @property
    def messages(self) -> tuple[Message, ...]:
        """The context, with plain text as one user turn."""
        return (Message("user", self.context),) if isinstance(self.context, str) else self.context

    @property
    def options(self) -> tuple[str, ...]:
        """The option texts in the order shown."""
        return tuple(self.item.options[option] for option in self.order)


# What a readout gives: a response to grade, the choice of an option, the probability of a
# document, or a hidden state. It decides which grading and which checks apply.
Role = Literal["response", "choice", "document", "state"]


class Status(StrEnum):
    ANSWERED = "answered"
    REFUSED = "refused"
    UNREADABLE = "unreadable"
    CUT_OFF = "cut_off"
    FAILED = "failed"


class Certainty(StrEnum):
    """How sure the reading of a written answer is."""

    # The response says that this is its answer.
    DECLARED = "declared"
    # It is the only plausible one.
    INFERRED = "inferred"
    # Candidates conflict, or the answer or its match with the key was only partly understood.
    DOUBTFUL = "doubtful"


@dataclass(frozen=True, slots=True)
class Usage:
    """What a server says that a reply took, and what it says gave the reply."""

    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    completion_tokens: int | None = None
    reasoning_tokens: int | None = None
    served_model: str | None = None
    server_fingerprint: str | None = None

    def __add__(self, other: "Usage") -> "Usage":
        counts = {
            name: (getattr(self, name) or 0) + more
            for name in TOKEN_COUNTS
            if (more := getattr(other, name)) is not None
        }
        return replace(self, **counts)


TOKEN_COUNTS = ("prompt_tokens", "cached_tokens", "completion_tokens", "reasoning_tokens")


@dataclass(frozen=True, slots=True)
class Reading:
    """What a readout made of the replies to one prompt.

    Positions and per-option values follow the order shown; the table undoes it. `rankings` holds
    the position chosen under each normalisation, and `scores` the grades that no position implies.

    `beside_calls` is the text less its `tool_calls`, if those await their results. `steps` are the
    calls and results that led to the response, `seconds` the latency of each request that was not
    cached, and `turns` those of a conversation.
    """

    status: Status
    position: int | None = None
    parsed: str | None = None
    rankings: Mapping[str, int] = field(default_factory=dict)
    scores: Mapping[str, float] = field(default_factory=dict)
    logprobs: tuple[float, ...] | None = None
    logprobs_unconditional: tuple[float, ...] | None = None
    censored: tuple[bool, ...] | None = None
    n_tokens: tuple[int, ...] | None = None
    n_words: int | None = None
    n_bytes: int | None = None
    window: int | None = None
    stride: int | None = None
    min_k: float | None = None
    label_mass: float | None = None
    top_token: str | None = None
    written_token: str | None = None
    shared_prefix: str | None = None
    response: str | None = None
    reasoning: str | None = None
    response_tokens: int | None = None
    finish_reason: str | None = None
    stop_string: str | None = None
    rule: str | None = None
    span: tuple[int, int] | None = None
    outcome: str | None = None
    state: str | None = None
    truncated: int = 0
    straddled: bool = False
    error: str | None = None
    usage: Usage | None = None
    metadata: str | None = None
    certainty: Certainty | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    beside_calls: str | None = None
    steps: tuple[Message, ...] = ()
    retrieved: tuple[str, ...] = ()
    seconds: tuple[float, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    turns: tuple["Turn", ...] = ()


class Turn(NamedTuple):
    """One user turn of a conversation, with all before it as context, and the reply's reading."""

    prompt: Prompt
    reading: Reading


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
# From the best to the worst.
LEVELS: tuple[Level, ...] = ("pass", "undetermined", "warn", "fail")


@dataclass(frozen=True, slots=True)
class Finding:
    """A check of the measurement: what was seen, and what to do about it."""

    code: str
    level: Level
    by: Mapping[str, str]
    message: str


@dataclass(frozen=True, slots=True)
class Run:
    """All that an analysis is given: what a run folder holds, but for the result.

    `tables` are those that the study kept beside the observations, by name.
    """

    manifest: Mapping[str, Any]
    observations: "pl.DataFrame"
    tables: Mapping[str, "pl.DataFrame"] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Analysis:
    """What a study makes of a `Run`. `details` must be JSON.

    The rest is for the run folder: further `tables` by name, the `observations` again if columns
    were derived from them, and `facts` for the manifest.
    """

    estimates: Sequence[Estimate]
    findings: Sequence[Finding] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    tables: Mapping[str, "pl.DataFrame"] = field(default_factory=dict)
    observations: "pl.DataFrame | None" = None
    facts: Mapping[str, Any] = field(default_factory=dict)


class Presenter(Protocol):
    """A study, as far as its result needs to know it."""

    def as_html(self, result: "Result") -> str: ...


@dataclass(frozen=True, slots=True)
class Result:
    """What a command found. `run` is the run folder, once one is written.

    The keyword fields are internal: the `study` that shows it, and the `record` behind it.
    """

    command: str
    estimates: tuple[Estimate, ...]
    findings: tuple[Finding, ...]
    details: Mapping[str, Any] = field(default_factory=dict)
    run: Path | None = None
    _: KW_ONLY
    study: Presenter | None = field(default=None, compare=False)
    record: Run | None = field(default=None, compare=False)

    def estimate(self, name: str, **by: str) -> Estimate:
        """The most general estimate called `name` that carries these labels."""
        matches = [e for e in self.estimates if e.name == name and by.items() <= e.by.items()]
        fewest = min((len(e.by) for e in matches), default=0)
        matches = [e for e in matches if len(e.by) == fewest]
        if len(matches) != 1:
            choices = f" Name one of: {[dict(e.by) for e in matches]}" if matches else ""
            raise LookupError(f"{len(matches)} estimates match {name!r} with {by}.{choices}")
        return matches[0]

    def observations(self) -> "pl.DataFrame":
        """A Polars frame of the observations, with the columns of docs/reference/formats.md."""
        if self.record is None:
            raise LookupError(f"This result of '{self.command}' has no observations.")
        return self.record.observations

    def to_frame(self) -> "pl.DataFrame":
        """The estimates as a Polars data frame, with a column for each `by` label."""
        import polars as pl

        labels = dict.fromkeys(label for e in self.estimates for label in e.by)
        numbers = {"value": pl.Float64, "low": pl.Float64, "high": pl.Float64, "n": pl.Int64}
        # A user's group may go by the name of one of our columns.
        columns = [f"by_{x}" if x in ("name", *numbers) else x for x in labels]
        rows = [
            (e.name, *map(e.by.get, labels), e.value, e.low, e.high, e.n) for e in self.estimates
        ]
        schema = {**dict.fromkeys(["name", *columns], pl.String), **numbers}
        return pl.DataFrame(rows, schema, orient="row")

    def __repr__(self) -> str:
        counts = f"{len(self.estimates)} estimates and {len(self.findings)} findings"
        return f"<Result of {self.command}: {counts}, run={self.run}>"

    def _repr_html_(self) -> str | None:
        return self.study.as_html(self) if self.study else None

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
