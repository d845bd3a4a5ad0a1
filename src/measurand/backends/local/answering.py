"""Answer requests on the engine: translate them into jobs, and gather each one's outcomes."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from measurand.backends.local.jobs import GenerateJob, Job, Outcome
from measurand.backends.local.stages import in_stages
from measurand.backends.local.thinking import Thinking, translate
from measurand.backends.local.tokens import ToolsRefusedError
from measurand.backends.local.translate import Translation, Translator
from measurand.backends.prefixes import in_prefix_order
from measurand.backends.protocol import NOT_FINITE, AnyReply, Batch, Failure, Request

if TYPE_CHECKING:
    from measurand.backends.local.engine import Engine

# Raise this when a correction changes what the same request is answered with.
REPLY_VERSION = 1
# Prompt tokens held at a time, so that memory does not grow with the number of requests.
TOKENS_AT_ONCE = 1_000_000


def answer_all(
    requests: Sequence[Request], translator: Translator, engine: "Engine"
) -> Generator[Batch, None, None]:
    for share in _translate(requests, translator):
        thinking = {index: each for index, each in share.items() if isinstance(each, Thinking)}
        yield from _replies({i: x for i, x in share.items() if not isinstance(x, Thinking)}, engine)
        yield from _replies_after_thoughts(thinking, engine)


def activity_of(
    translator: Translator, engine: "Engine", seconds: Mapping[str, float]
) -> dict[str, Any]:
    return {
        "tokens_computed": engine.tokens_computed,
        "seconds": {name: round(value, 3) for name, value in seconds.items()},
        "window": translator.window,
        "plain_path": engine.support.reason if engine.plain_jobs else None,
    }


def _translate(
    requests: Sequence[Request], translator: Translator
) -> Iterator[dict[int, Thinking | Translation | AnyReply]]:
    """Translate a share at a time, in an order that keeps common prefixes together."""
    contexts = [request.context for request in requests]
    share: dict[int, Thinking | Translation | AnyReply] = {}
    held, previous = 0, None
    for index in in_prefix_order(requests):
        if held > TOKENS_AT_ONCE and contexts[index] != previous:
            yield share
            share, held = {}, 0
        try:
            translation = share[index] = translate(requests[index], translator)
        except ToolsRefusedError as error:
            translation = share[index] = Failure(str(error))
        if isinstance(translation, Translation):
            held += sum(len(job.fed) for job in translation.jobs)
        elif isinstance(translation, Thinking):
            held += len(translation.job.fed)
        previous = contexts[index]
    yield share


def _replies_after_thoughts(share: Mapping[int, Thinking], engine: "Engine") -> Iterator[Batch]:
    """Each prompt's thought is written once, in its text reply if one is asked for."""
    jobs: list[GenerateJob] = []
    followers: list[list[int]] = []
    by_prompt: dict[GenerateJob, int] = {}
    for index in sorted(
        share, key=lambda i: (not share[i].is_whole_reply, -share[i].job.max_tokens)
    ):
        job = share[index].job
        prompt = replace(job, max_tokens=0, end_tokens=frozenset(), stops=None)
        source = None if share[index].is_whole_reply else by_prompt.get(prompt)
        if source is None or jobs[source].max_tokens < job.max_tokens:
            source = len(jobs)
            if prompt not in by_prompt or not share[index].is_whole_reply:
                by_prompt[prompt] = source
            jobs.append(job)
            followers.append([])
        followers[source].append(index)
    # Read at once, or the first replies would be just the thoughts that were cut off.
    for done in in_stages(jobs, engine):
        following = {
            index: share[index].then(generation) if generation.valid else NOT_FINITE
            for source, generation in done
            for index in followers[source]
        }
        yield from _replies(following, engine)


def _replies(share: Mapping[int, Translation | AnyReply], engine: "Engine") -> Iterator[Batch]:
    yield [(index, reply) for index, reply in share.items() if not isinstance(reply, Translation)]
    translations = {index: t for index, t in share.items() if isinstance(t, Translation)}
    owners = [(index, part) for index, t in translations.items() for part in range(len(t.jobs))]
    jobs: list[Job] = [job for t in translations.values() for job in t.jobs]
    arrived: dict[int, dict[int, Outcome]] = {}
    for done in engine.run(jobs):
        batch: Batch = []
        for job, outcome in done:
            index, part = owners[job]
            arrived.setdefault(index, {})[part] = outcome
            if len(arrived[index]) == len(translations[index].jobs):
                outcomes = [outcome for _, outcome in sorted(arrived.pop(index).items())]
                valid = all(outcome.valid for outcome in outcomes)
                batch.append((index, translations[index].reply(outcomes) if valid else NOT_FINITE))
        yield batch
