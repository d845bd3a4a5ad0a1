"""Ways to get an answer out of a model, and which of them fit a task."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import get_args

from measurand.core.errors import UsageError, unknown
from measurand.core.records import Kind
from measurand.core.settings import Settings, flag
from measurand.readouts.base import Readout
from measurand.readouts.first_token import FirstToken
from measurand.readouts.likelihood import Likelihood
from measurand.readouts.perplexity import Perplexity
from measurand.readouts.text import Constrained, samples, texts
from measurand.tasks.task import Task


@dataclass(frozen=True)
class Entry:
    """`kinds` are the items that it reads, and `uses` the settings that only some readouts do."""

    build: Callable[[Task, Settings], Sequence[Readout]]
    kinds: Collection[str]
    uses: Collection[str]


_ANY = set(get_args(Kind))
_PROMPT = ("prefill", "shots", "system")
READOUTS = {
    "first-token": Entry(lambda task, settings: [FirstToken()], ["choice"], _PROMPT),
    "text": Entry(
        texts,
        _ANY - {"completion", "document"},
        (*_PROMPT, "temperature", "chain_of_thought", "extractor"),
    ),
    "likelihood": Entry(
        lambda task, settings: [Likelihood(settings.unconditional)],
        ["choice", "completion"],
        (*_PROMPT, "unconditional"),
    ),
    "constrained": Entry(
        lambda task, settings: [Constrained(sampling=s, repeat=n) for n, s in samples(settings)],
        ["choice"],
        (*_PROMPT, "temperature"),
    ),
    "perplexity": Entry(lambda task, settings: [Perplexity(settings.stride)], _ANY, ["stride"]),
}
# For a choice whose options are listed.
USUAL = ("first-token", "text")


def choose_readouts(task: Task, settings: Settings) -> list[Readout]:
    """One readout for each name, or for each repeat of one that samples."""
    writes = settings.chain_of_thought or settings.temperature
    names = dict.fromkeys(settings.readout or (["text"] if writes else task.default_readouts))
    for name in names:
        if name not in READOUTS:
            raise unknown("readout", name, READOUTS)
        if reason := _obstacle(name, task, settings):
            usual = "text" if settings.chain_of_thought else task.default_readouts[0]
            advice = f" Use --readout {usual}." if usual != name else ""
            raise UsageError(f"{task.name} has no {name} readout: {reason}.{advice}")
    return [readout for name in names for readout in READOUTS[name].build(task, settings)]


def check_needs(names: set[str], settings: Settings) -> None:
    """Refuse a setting that would silently do nothing."""
    for setting in dict.fromkeys(use for entry in READOUTS.values() for use in entry.uses):
        needed = [name for name, entry in READOUTS.items() if setting in entry.uses]
        if getattr(settings, setting) and names.isdisjoint(needed):
            raise UsageError(f"{flag(setting)} needs --readout {' or '.join(needed)}.")


def _obstacle(name: str, task: Task, settings: Settings) -> str | None:
    for kind in sorted(task.kinds):
        if kind not in READOUTS[name].kinds:
            return f"its items are of the kind {kind!r}"
    if settings.chain_of_thought and name != "text":
        return "with --chain-of-thought the answer comes after the reasoning"
    return task.ruled_out.get(name)
