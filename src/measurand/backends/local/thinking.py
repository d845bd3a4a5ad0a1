"""Translate the requests to a model that thinks: first its thought, then what is read after it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from measurand.backends.local.jobs import GenerateJob, Generation, Job, Outcome
from measurand.backends.local.splitting import Splitter
from measurand.backends.local.template import without_prefill
from measurand.backends.local.thought_formats import ThoughtFormat
from measurand.backends.local.translate import Translation, Translator, sampled, tools_of
from measurand.backends.protocol import (
    AnyReply,
    Distribution,
    Generate,
    Generated,
    NextToken,
    Request,
    Score,
    Scored,
)

Reads = Score | NextToken | Generate


@dataclass(frozen=True, slots=True)
class Thinking:
    """`job` writes the thought, and `then` goes on from what it wrote.

    With `is_whole_reply` it writes the answer too. Otherwise any longer run of it will do.
    """

    job: GenerateJob
    then: Callable[[Generation], Translation | AnyReply]
    is_whole_reply: bool


def translate(request: Request, translator: Translator) -> Thinking | Translation | AnyReply:
    encoder = translator.encoder
    if not isinstance(request, Reads) or not encoder.template.thinks(request.context):
        return translator(request)
    turns, prefill = without_prefill(request.context)
    is_free = isinstance(request, Generate) and not (request.allowed or prefill)
    budget = request.thought_budget
    if isinstance(request, Generate) and not request.allowed:
        budget += request.max_tokens
    if not budget:
        return translator(request)

    prompt = encoder.render(turns, tools_of(request))
    context, window = encoder.context(prompt), translator.window
    # The budget gives way to the prompt, unless the prompt leaves no room at all.
    reserved = 1 if len(context) < window else min(budget, window // 2)
    context, cut = encoder.fit(context, window=window, reserved=reserved)
    is_open = encoder.template.opens_thought(prompt)
    splitter = Splitter(encoder, encoder.template.marks, is_open, bool(tools_of(request)))
    job = GenerateJob(context, min(budget, window - len(context)), translator.end_tokens)
    if isinstance(request, Generate):
        job = sampled(replace(job, goes_on=request.goes_on), request.sampling, prompt)
        if is_free:
            return _whole_reply(request, job, splitter, translator, cut)

    def stops(tokens: Sequence[int]) -> bool:
        marks = splitter.format_of(tokens)
        return splitter.has_just_closed(tokens, marks) if marks else splitter.has_no_thought(tokens)

    then = partial(_after_thought, request, job, splitter, translator, cut)
    return Thinking(replace(job, stops=stops), then, is_whole_reply=False)


def _whole_reply(
    request: Generate, job: GenerateJob, splitter: Splitter, translator: Translator, cut: int
) -> Thinking:
    marks, at_stop = splitter.usual, splitter.stop_check(request.stop)
    # gpt-oss's <|end|> closes a thought, and ends the reply only after the answer.
    closing = splitter.encoder.added.get(marks.closing) if marks and marks.header else None

    def stops(tokens: Sequence[int]) -> bool:
        if tokens[-1] in translator.end_tokens and splitter.answer_start(tokens) is not None:
            return True
        # The thought's budget is not for a reply that has no thought.
        is_long = len(tokens) >= request.max_tokens
        return (is_long and splitter.has_no_thought(tokens)) or bool(at_stop and at_stop(tokens))

    def then(generation: Generation) -> Generated:
        tokens, finish = generation.tokens, generation.finish
        if finish == "stop":
            # If it was a stop string, that shows in the text.
            finish = "end" if tokens[-1] in translator.end_tokens else "length"
        if finish == "length" and splitter.is_opening(tokens):
            return splitter.unfinished(tokens, cut)
        return splitter.reply(Generation(tokens, finish), request.stop, cut)

    job = replace(job, end_tokens=job.end_tokens - {closing}, stops=stops)
    return Thinking(job, then, is_whole_reply=True)


def _after_thought(
    request: Reads,
    job: GenerateJob,
    splitter: Splitter,
    translator: Translator,
    cut: int,
    generation: Generation,
) -> Translation | AnyReply:
    # Another request's run may have gone past this one's budget.
    tokens = generation.tokens[: job.max_tokens]
    ended = tokens[-1] in translator.end_tokens
    marks = splitter.format_of(tokens)
    if marks is None and (ended or not splitter.is_opening(tokens)):
        return translator(request)
    count = splitter.after(tokens, marks.closing) if marks else None
    if marks is None or count is None:
        return splitter.unfinished(tokens, cut, ended=ended)
    thought = tokens[:count]
    if isinstance(request, Generate) and not request.allowed:
        request = replace(request, max_tokens=job.max_tokens - count)
    translation = _following(thought, marks, request, job, splitter, translator)
    if not isinstance(translation, Translation):
        return translation
    jobs = [_within(translator.window, each) for each in translation.jobs]
    if None in jobs:
        return splitter.unfinished(thought, cut)

    def reply(outcomes: Sequence[Outcome]) -> AnyReply:
        read = translation.reply(outcomes)
        if isinstance(read, Generated):
            read = replace(read, n_tokens=count + (read.n_tokens or 0))
        assert isinstance(read, Generated | Distribution | Scored)
        return replace(read, reasoning=splitter.thought(thought) or None, truncated=cut)

    return Translation([each for each in jobs if each], reply)


def _following(
    thought: Sequence[int],
    marks: ThoughtFormat,
    request: Reads,
    job: GenerateJob,
    splitter: Splitter,
    translator: Translator,
) -> Translation | AnyReply:
    """The thought keeps the model's own tokens. From its closing mark on, all is text again."""
    encoder, kept = translator.encoder, splitter.before(thought, marks.closing)
    straddling = encoder.decode(thought[kept:], special=True).partition(marks.closing)[0]
    text = straddling + marks.closing + encoder.template.after_thought(marks)
    # No window here: cutting the prompt's front would change what the thought was about.
    follower = Translator(
        encoder.after((*job.context, *thought[:kept])), 4 * translator.window, translator.end_tokens
    )
    if isinstance(request, Generate) and request.sampling:
        # The text alone would seed every prompt alike.
        drawn = replace(request.sampling, seed=int(job.seed[:8], 16))
        request = replace(request, sampling=drawn)
    return follower.after(text + without_prefill(request.context)[1], request)


def _within(window: int, job: Job) -> Job | None:
    """None if the thought has left it no room."""
    room = window - len(job.fed)
    if not isinstance(job, GenerateJob):
        return job if room >= 0 else None
    room = min(room, job.max_tokens)
    return replace(job, max_tokens=room) if room > 0 else None
