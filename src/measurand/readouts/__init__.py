"""Ways to get an answer out of a model, and which of them fit a task."""

from measurand.backends.protocol import Sampling
from measurand.errors import UsageError, unknown
from measurand.readouts.base import Readout
from measurand.readouts.first_token import FirstToken
from measurand.readouts.likelihood import Likelihood
from measurand.readouts.perplexity import Perplexity
from measurand.readouts.text import Constrained, Text
from measurand.settings import Settings, flag
from measurand.tasks.task import Task

NAMES = ("first-token", "text", "likelihood", "constrained", "perplexity")
# The readouts that each kind of item can take, where they are not text and perplexity.
FITTING = {"choice": NAMES, "completion": ("likelihood", "perplexity"), "document": ("perplexity",)}
BUDGETS = {"choice": 128, "text": 128, "refusal": 128, "number": 256, "reference": 256}
LONG_BUDGET = 512
# Settings that would silently do nothing without one of these readouts.
NEEDS = {
    "stride": ("perplexity",),
    "unconditional": ("likelihood",),
    "temperature": ("text", "constrained"),
    "chain_of_thought": ("text",),
    "extractor": ("text",),
    "prefill": NAMES[:-1],
    "shots": NAMES[:-1],
    "system": NAMES[:-1],
}


def choose_readouts(task: Task, settings: Settings) -> list[Readout]:
    """One readout for each name, or for each repeat of one that samples."""
    writes = settings.chain_of_thought or settings.temperature
    names = dict.fromkeys(settings.readout or (["text"] if writes else task.default_readouts))
    for name in names:
        if name not in NAMES:
            raise unknown("readout", name, NAMES)
        if reason := _obstacle(name, task, settings):
            usual = "text" if settings.chain_of_thought else task.default_readouts[0]
            advice = f" Use --readout {usual}." if usual != name else ""
            raise UsageError(f"{task.name} has no {name} readout: {reason}.{advice}")
    return [readout for name in names for readout in _build(name, task, settings)]


def check_needs(names: set[str], settings: Settings) -> None:
    for setting, needed in NEEDS.items():
        if getattr(settings, setting) and names.isdisjoint(needed):
            raise UsageError(f"{flag(setting)} needs --readout {' or '.join(needed)}.")


def _obstacle(name: str, task: Task, settings: Settings) -> str | None:
    for kind in sorted(task.kinds):
        if name not in FITTING.get(kind, ("text", "perplexity")):
            return f"its items are of the kind {kind!r}"
    if settings.chain_of_thought and name != "text":
        return "with --chain-of-thought the answer comes after the reasoning"
    return task.ruled_out.get(name)


def _build(name: str, task: Task, settings: Settings) -> list[Readout]:
    if name == "first-token":
        return [FirstToken()]
    if name == "likelihood":
        return [Likelihood(settings.unconditional)]
    if name == "perplexity":
        return [Perplexity(settings.stride)]
    usual = max(BUDGETS.get(kind, LONG_BUDGET) for kind in task.kinds)
    budget = settings.max_tokens or task.max_tokens
    budget = budget or (LONG_BUDGET if settings.chain_of_thought else usual)
    readouts: list[Readout] = []
    for repeat in range(settings.repeats):
        drawn = Sampling(settings.temperature, settings.top_p, settings.seed, repeat)
        sampling = drawn if settings.temperature else None
        if name == "text":
            readouts.append(Text(budget, sampling, repeat))
        else:
            readouts.append(Constrained(sampling=sampling, repeat=repeat))
    return readouts
