"""What pending requests will take, estimated without the model or its tokenizer."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from pydantic_core import to_json

from measurand.backends.prefixes import flat_text, shared_length
from measurand.backends.protocol import Backend, Generate, Request
from measurand.checks.registry import turns_of
from measurand.core.records import Item, Status
from measurand.prompts.turns import may_go_on
from measurand.runs.conversations import Conversations
from measurand.runs.runner import Pending, Runner, Trial
from measurand.runs.thoughts import thought_budget

# Usual for English prose with some punctuation.
CHARACTERS_A_TOKEN = 4


class Exchange(NamedTuple):
    """One turn of a trial at its longest, in tokens: all that came before, and the reply."""

    item: Item
    read: int
    written: int


@dataclass
class Workload:
    """What one model will be asked. Tokens are those of the requests that are not cached.

    `requests` are certain and include the `later_turns`. Further ones, such as tool steps, are
    `possible`. `read` is the least, with every reply empty, and `most_read` has each at its budget.
    """

    requests: int = 0
    cached: int = 0
    later_turns: int = 0
    possible: int = 0
    read: int = 0
    most_read: int = 0
    most_written: int = 0

    def __add__(self, other: "Workload") -> "Workload":
        return Workload(**(Counter(vars(self)) + Counter(vars(other))))


def tokens_in(text: str) -> int:
    return len(text) // CHARACTERS_A_TOKEN


def workload(runner: Runner, batch: Pending, most_steps: int) -> Workload:
    first = _first_requests(runner.backend, batch)
    return sum(_later_requests(runner, batch, most_steps), first)


def text_only(batch: Pending) -> list[Trial]:
    """The trials that any server can answer: those that only ask for a reply in a chat."""
    return [
        trial
        for _, trial, request in responses(batch)
        if not (request.allowed or isinstance(request.context, str))
    ]


def further_workload(batch: Pending, requests: int, longest_prompt: str) -> Workload:
    """For requests that depend on this batch's replies, and have budgets like its own."""
    budgets = (getattr(x, "max_tokens", 1) + thought_budget(x) for x in batch.requests)
    read, written = tokens_in(longest_prompt), max(budgets, default=0)
    return Workload(possible=requests, most_read=requests * read, most_written=requests * written)


def exchanges(trial: Trial, request: Generate, most_steps: int) -> Iterator[Exchange]:
    """The scripted turns, and then any challenge. `request` is the trial's first."""
    items = list(turns_of(trial.prompt.item))
    if trial.prompt.challenge:
        items.append(replace(items[-1], question=trial.prompt.challenge))
    read = tokens_in(_text(request))
    for number, item in enumerate(items):
        read += tokens_in(item.question) if number else 0
        read += _steps(item, most_steps) * (request.max_tokens + _longest_result(item, request))
        yield Exchange(item, read, request.max_tokens)
        read += request.max_tokens


def responses(batch: Pending) -> Iterator[tuple[int, Trial, Generate]]:
    """The trials that give a written response, each with its index and its request."""
    for index, (trial, need) in enumerate(zip(batch.trials, batch.needs, strict=True)):
        request = batch.requests[need[0]] if need else None
        if trial.readout.role == "response" and isinstance(request, Generate):
            yield index, trial, request


def _first_requests(backend: Backend, batch: Pending) -> Workload:
    """Requests that are sent as one count as one."""
    missing = [batch.requests[index] for index in batch.missing]
    calls = [missing[first] for first, *_ in backend.bundles(missing)]
    requests = len(backend.bundles(batch.requests))
    # The requests of one prompt share its thought, unless they are sampled.
    thoughts = {(x.context, getattr(x, "sampling", None)): thought_budget(x) for x in calls}
    budgets = (x.max_tokens if isinstance(x, Generate) else backend.metered for x in calls)
    read = _characters(calls, shared=not backend.metered) // CHARACTERS_A_TOKEN
    return Workload(
        requests,
        requests - len(calls),
        read=read,
        most_read=read,
        most_written=sum(budgets) + sum(thoughts.values()),
    )


def _later_requests(runner: Runner, batch: Pending, most_steps: int) -> Iterator[Workload]:
    """A turn that several trials share, as the wordings of a challenge do, counts once."""
    going = [entry for entry in responses(batch) if may_go_on(entry[1].prompt)]
    cached = _cached_turns(runner, batch, [index for index, *_ in going], most_steps)
    seen = set()
    for (index, trial, request), n_cached in zip(going, cached, strict=True):
        said: tuple[str, ...] = ()
        least, budget = tokens_in(_text(request)), request.max_tokens + request.thought_budget
        for number, turn in enumerate(exchanges(trial, request, most_steps)):
            is_later = int(number > 0)
            said += (turn.item.question,)
            least += is_later * tokens_in(turn.item.question)
            if (key := (batch.needs[index][0], said)) in seen:
                continue
            seen.add(key)
            if number < n_cached:
                yield Workload(is_later, is_later, is_later)
                continue
            steps = _steps(turn.item, most_steps)
            most = is_later + steps
            yield Workload(is_later, 0, is_later, steps, is_later * least)
            yield Workload(most_read=most * turn.read, most_written=most * budget)


def _cached_turns(
    runner: Runner, batch: Pending, indices: Sequence[int], most_steps: int
) -> list[int]:
    """How many turns of each of these trials the cache holds whole. No tool's function is run."""
    followed = [
        index
        for index in indices
        if all(batch.replies[request] for request in batch.needs[index])
        and not any(
            callable(tool.result)
            for turn in turns_of(batch.trials[index].prompt.item)
            for tool in turn.tools
        )
    ]

    trials = [batch.trials[index] for index in followed]
    conversations = Conversations(trials, runner.prepare(trials).salvaged(), most_steps)
    conversations.carry_on(runner.prepare, Pending.salvaged)
    counts = {
        index: sum(x.status != Status.FAILED for x in [t.reading for t in whole.turns] or [whole])
        for index, whole in zip(followed, conversations.readings(), strict=True)
    }
    return [counts.get(index, 0) for index in indices]


def _steps(item: Item, most_steps: int) -> int:
    return most_steps if any(tool.has_result for tool in item.tools) else 0


def _longest_result(item: Item, request: Generate) -> int:
    """A function's result is taken to be no longer than a reply."""
    lengths = [
        request.max_tokens if callable(x) else len(to_json(x, fallback=str)) // CHARACTERS_A_TOKEN
        for tool in item.tools
        for x in (tool.result, *(canned.get("result") for canned in tool.results))
    ]
    return max(lengths, default=0)


def _text(request: Request) -> str:
    offers = request.tools if isinstance(request, Generate) else ()
    return "".join(part for offer in offers for part in offer) + flat_text(request)


def _characters(requests: Sequence[Request], *, shared: bool) -> int:
    """With `shared`, common openings count once."""
    if not shared:
        return sum(len(_text(request)) for request in requests)
    texts = sorted(set(map(_text, requests)))
    return sum(len(text) - shared_length(before, text) for before, text in pairwise(["", *texts]))
