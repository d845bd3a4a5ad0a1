"""What a command would ask, and what that would cost. No model is asked, and nothing is written."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from pydantic_core import to_json

from measurand.backends.cluster.backend import ClusterBackend
from measurand.backends.local.backend import LocalBackend, chat_renderer
from measurand.backends.protocol import Backend, Batch, Request
from measurand.checks.registry import turns_of
from measurand.core.records import Context, Prompt, Result, as_dicts
from measurand.core.scripts import script_of
from measurand.report.findings import labelled, obvious_labels
from measurand.report.usage import cost_text
from measurand.report.view import Block, Findings, Lines, Prompts, View
from measurand.runs.non_answers import KEY, NON_ANSWERS
from measurand.runs.runner import Trial
from measurand.session.study import Study, no_analysis

PREVIEW_ITEMS = 3


class NoModel(Backend):
    """Lets a dry run show prompts when no model is named."""

    name = fingerprint = ""
    cacheable = False

    def __init__(self, *, chat: bool) -> None:
        self.has_chat_template = chat

    def answer(self, requests: Sequence[Request]) -> Generator[Batch, None, None]:
        raise AssertionError("A dry run asks nothing.")


def planned(
    command: str,
    trials: Sequence[Trial],
    backend: Backend,
    details: Mapping[str, Any],
    most_items: int | None,
    *,
    same_items: bool,
) -> Result:
    """The prompts of each task's first `most_items`, each in the first way that it is asked.

    With `same_items`, the tasks are ways of asking about one set of items, which count once.
    """
    first_ways: dict[str, dict[str, Mapping[str, object]]] = {}
    for trial in trials:
        first_ways.setdefault(trial.task, {}).setdefault(trial.prompt.item.id, _way(trial))
    shown = {task: dict(list(ways.items())[:most_items]) for task, ways in first_ways.items()}
    chosen = [t for t in trials if shown[t.task].get(t.prompt.item.id) == _way(t)]

    def count(by_task: Mapping[str, Mapping[str, object]]) -> int:
        ids = [item for items in by_task.values() for item in items]
        return len(set(ids) if same_items else ids)

    listing = {
        "prompts": _prompts(chosen, _renderer(backend)),
        "items": count(first_ways),
        "items_shown": count(shown),
    }
    return Result(command, (), (), {**listing, **details}, study=PLAN)


def _way(trial: Trial) -> Mapping[str, object]:
    """Whether a prompt is a chat may differ between the readouts of one variant."""
    return {**trial.factors, "chat": None}


def _renderer(backend: Backend) -> Callable[..., str] | None:
    local = backend.local if isinstance(backend, ClusterBackend) else backend
    if not isinstance(local, LocalBackend):
        return None
    return chat_renderer(local.checkpoint, local.template)


def _prompts(trials: Sequence[Trial], render: Callable[..., str] | None) -> list[dict[str, Any]]:
    entries: dict[tuple[str, str, Context], dict[str, Any]] = {}
    for trial in trials:
        prompt = trial.prompt
        scored = [(option.context, [option.lead + option.text]) for option in prompt.candidates]
        for context, continuations in scored or [(prompt.context, [])]:
            entry = entries.setdefault(
                (trial.task, prompt.item.id, context),
                {
                    "task": trial.task,
                    "item": prompt.item.id,
                    "readouts": [],
                    "text": context
                    if isinstance(context, str)
                    else render and render(context, prompt.tools),
                    "messages": None if isinstance(context, str) else as_dicts(context),
                    "continuations": [],
                    "stop": list(prompt.stop),
                    "script": list(_script(prompt)),
                },
            )
            entry["readouts"] = list(dict.fromkeys([*entry["readouts"], trial.readout.name]))
            entry["continuations"] += continuations
    return list(entries.values())


def _script(prompt: Prompt) -> Iterator[list[str]]:
    """Labels and texts for the tools, each turn's checks, and the turns that follow."""
    for offer in prompt.tools:
        yield ["offers", f"{offer.name} {offer.parameters} {offer.description}".strip()]
    for number, turn in enumerate(turns_of(prompt.item), start=1):
        if number > 1:
            yield [f"turn {number}", turn.question]
        if prompt.item.follow_ups and turn.answers:
            yield ["expects", " or ".join(turn.answers)]
        for check in script_of(turn).get("checks", ()):
            parts = (check.get("name"), check["type"], check["value"], check.get("options"))
            shown = (x if isinstance(x, str) else _json(x) for x in parts if x is not None)
            yield ["checks", ": ".join(dict.fromkeys(filter(None, shown)))]
    if prompt.challenge:
        yield ["challenge", prompt.challenge]


def _json(value: object) -> str:
    return to_json(value, fallback=str).decode()


def _view(result: Result) -> View:
    details = result.details
    lines = [f"{details['items_shown']:,} of {details['items']:,} items. No model was asked."]
    if "cost" in details:
        lines += [*details["plan"], cost_text(details["cost"])]
    lines += _grader_lines(details.get("grader_check", ()))
    summary: list[Block] = [Prompts(details["prompts"]), Lines(lines)]
    checks = [Findings(labelled(result.findings, obvious_labels(result.findings)))]
    return View(
        f"What '{result.command}' would ask",
        summary=summary,
        checks=checks if result.findings else (),
    )


def _grader_lines(scores: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    words = {KEY: "the key", **NON_ANSWERS}
    for task, entries in groupby(scores, key=lambda entry: entry["task"]):
        parts = [f"{words[x['reply']]} {x['value']:.0%} of {x['n']:,}" for x in entries]
        yield f"Made-up replies to {task} score: {', '.join(parts)}."


PLAN = Study("plan", no_analysis, _view)
