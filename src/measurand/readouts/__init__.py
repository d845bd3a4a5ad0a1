"""Ways to get an answer out of a model, and which of them fit a task."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import get_args

from measurand.core import plugins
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
class ReadoutOption:
    """What a name after --readout stands for.

    `build` gives the readout for a task: one, or one for each repeat. `kinds` are the kinds of item
    that it reads, and `uses` the settings that it heeds, of those that only some readouts do.
    """

    build: Callable[[Task, Settings], Sequence[Readout]]
    kinds: Collection[str]
    uses: Collection[str] = ("prefill", "shots", "system")


_ANY = set(get_args(Kind))
_PROMPT = ("prefill", "shots", "system")
READOUTS = {
    "first-token": ReadoutOption(lambda task, settings: [FirstToken()], ["choice"], _PROMPT),
    "text": ReadoutOption(
        texts,
        _ANY - {"completion", "document"},
        (*_PROMPT, "temperature", "chain_of_thought", "extractor", "matcher"),
    ),
    "likelihood": ReadoutOption(
        lambda task, settings: [Likelihood(settings.unconditional)],
        ["choice", "completion"],
        (*_PROMPT, "unconditional"),
    ),
    "constrained": ReadoutOption(
        lambda task, settings: [Constrained(sampling=s, repeat=n) for n, s in samples(settings)],
        ["choice"],
        (*_PROMPT, "temperature"),
    ),
    "perplexity": ReadoutOption(
        lambda task, settings: [Perplexity(settings.stride)], _ANY, ["stride"]
    ),
}
# For a choice whose options are listed.
USUAL = ("first-token", "text")


def find_readout(name: str) -> ReadoutOption:
    if name in READOUTS:
        return READOUTS[name]
    installed = plugins.installed("readouts")
    if name not in installed:
        raise unknown("readout", name, [*READOUTS, *installed])
    return plugins.load(installed[name], ReadoutOption)


def choose_readouts(task: Task, settings: Settings) -> list[Readout]:
    """One readout for each name, or for each repeat of one that samples."""
    writes = settings.chain_of_thought or settings.temperature
    readouts: list[Readout] = []
    for name in dict.fromkeys(settings.readout or (["text"] if writes else task.default_readouts)):
        option = find_readout(name)
        if reason := _obstacle(name, option, task, settings):
            usual = "text" if settings.chain_of_thought else task.default_readouts[0]
            advice = f" Use --readout {usual}." if usual != name else ""
            raise UsageError(f"{task.name} has no {name} readout: {reason}.{advice}")
        built = option.build(task, settings)
        if any(readout.name != name for readout in built):
            raise UsageError(f"The readout that is offered as {name!r} must have that name.")
        if needs_response(task) and any(readout.role != "response" for readout in built):
            raise UsageError(
                f"{task.name} has no {name} readout: its items have tools, later turns or checks, "
                "which need a written response. Use --readout text."
            )
        readouts += built
    return readouts


def needs_response(task: Task) -> bool:
    return any(item.follow_ups or item.tools or item.checks for item in task.items)


def check_needs(names: Collection[str], settings: Settings) -> None:
    """Refuse a setting that would silently do nothing."""
    heeded = {setting for name in names for setting in find_readout(name).uses}
    for setting in dict.fromkeys(use for option in READOUTS.values() for use in option.uses):
        if getattr(settings, setting) and setting not in heeded:
            needed = [name for name, option in READOUTS.items() if setting in option.uses]
            raise UsageError(f"{flag(setting)} needs --readout {' or '.join(needed)}.")


def _obstacle(name: str, option: ReadoutOption, task: Task, settings: Settings) -> str | None:
    for kind in sorted(task.kinds):
        if kind not in option.kinds:
            return f"its items are of the kind {kind!r}"
    if settings.chain_of_thought and "chain_of_thought" not in option.uses:
        return "with --chain-of-thought the answer comes after the reasoning"
    return task.ruled_out.get(name)
