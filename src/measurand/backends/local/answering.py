"""Answer requests on the engine: translate them into jobs, and gather each one's outcomes."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from measurand.backends.local.jobs import Job, Outcome
from measurand.backends.local.translate import Translation, Translator
from measurand.backends.prefixes import in_prefix_order
from measurand.backends.protocol import NOT_FINITE, AnyReply, Batch, Request

if TYPE_CHECKING:
    from measurand.backends.local.engine import Engine

# Raise this when a correction changes what the same request is answered with.
REPLY_VERSION = 1
# Prompt tokens held at a time, so that memory does not grow with the number of requests.
TOKENS_AT_ONCE = 1_000_000


def answer_all(
    requests: Sequence[Request], translator: Translator, engine: "Engine"
) -> Generator[Batch, None, None]:
    for translations in _translate(requests, translator):
        yield from _replies(translations, engine)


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
) -> Iterator[dict[int, Translation | AnyReply]]:
    """Translate a share at a time, in an order that keeps common prefixes together."""
    contexts = [request.context for request in requests]
    share: dict[int, Translation | AnyReply] = {}
    held, previous = 0, None
    for index in in_prefix_order(requests):
        if held > TOKENS_AT_ONCE and contexts[index] != previous:
            yield share
            share, held = {}, 0
        translation = share[index] = translator(requests[index])
        if isinstance(translation, Translation):
            held += sum(len(job.fed) for job in translation.jobs)
        previous = contexts[index]
    yield share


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
