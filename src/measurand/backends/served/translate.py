"""Turn a request into calls to a server, and their completions into its reply."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from measurand.backends.protocol import (
    DECLINED,
    AnyReply,
    Distribution,
    Failure,
    Generate,
    Generated,
    NextToken,
    Request,
    Rolled,
    Rolling,
    Score,
    Scored,
)
from measurand.backends.served.dialects import without_echoed_tags
from measurand.backends.served.line import Post
from measurand.backends.served.probes import BUDGET, SMALL_BUDGET, Probes
from measurand.backends.served.scores import distribution, respelled, start_of
from measurand.backends.served.thoughts import separated
from measurand.backends.served.tool_names import WireNames
from measurand.backends.served.wire import JSON_SCHEMA, CallError, Completion, Fields, unwrapped
from measurand.backends.stops import cut_at_stop
from measurand.backends.tool_turns import well_formed
from measurand.core.hashes import context_as_pairs, digest
from measurand.core.records import Context, Message


def prefill_of(context: Context) -> str:
    if isinstance(context, str) or context[-1].role != "assistant":
        return ""
    return context[-1].content


def is_brief(request: Request) -> bool:
    """Whether it needs so few tokens that a server may refuse to write no more."""
    if isinstance(request, Generate):
        return not request.allowed and request.max_tokens + request.thought_budget < SMALL_BUDGET
    return isinstance(request, NextToken)


@dataclass(frozen=True)
class CallTranslator:
    """For requests that the back end does not lack, so every probe that they need has run."""

    probes: Probes
    post: Post
    shared: bool

    async def __call__(self, requests: Sequence[Request]) -> list[AnyReply]:
        """`requests` are one bundle: one request, and any first tokens that ride with it."""
        match request := requests[0]:
            case Score():
                return [await self._score(request)]
            case Rolling():
                scored = await self._score(Score("", request.context))
                if isinstance(scored, Failure):
                    return [scored]
                return [Rolled(scored.logprob, scored.n_tokens, 0, 0, scored.usage)]
            case Generate() if request.allowed:
                return [await self._constrained(request)]
        riders = [r for r in requests if isinstance(r, NextToken)]
        writing = request if isinstance(request, Generate) else Generate(request.context, 1)
        if is_brief(request):
            least = self.probes.least_budget(chat=not isinstance(request.context, str))
            writing = replace(writing, max_tokens=max(writing.max_tokens, least))
        reply = await self._write(writing, self._top_tokens(request.context) if riders else {})
        written = [_generated(reply, writing.stop)] if isinstance(request, Generate) else []
        return [*written, *[await self._next_token(rider, reply) for rider in riders]]

    def _top_tokens(self, context: Context) -> Fields:
        return self.probes.top_tokens(chat=not isinstance(context, str)) or {}

    async def _write(self, request: Generate, more: Fields) -> Completion:
        context, sampling, probes = request.context, request.sampling, self.probes
        if sampling:
            # Seeded by the prompt too, or every item would get the same random draws.
            mixed = digest(sampling.seed, sampling.repeat, context_as_pairs(context))
            seed = int(mixed, 16) % 2**31
            sampling = replace(sampling, seed=seed)
            more = {**more, **probes.sampling_on(chat=not isinstance(context, str))}
        prefill = prefill_of(context)
        continuing = probes.prefill() if prefill else None
        more = {**more, **(continuing["fields"] if continuing else {})}
        dialect = probes.dialect(chat=not isinstance(context, str))
        # A server's stop strings also fire in thinking and before the first word, and ours do not.
        stop = () if dialect["thinks"] else request.stop
        reply = await self._post_with_tools(replace(request, stop=stop, sampling=sampling), more)
        reply = without_echoed_tags(reply, context, dialect)
        if continuing and continuing["echoed"]:
            reply = replace(reply, text=reply.text.removeprefix(prefill))
        reply = separated(reply, thinks=dialect["thinks"], opened=dialect["opened"] and not prefill)
        if stop and reply.finish in ("end", "stop") and not reply.text.strip():
            again = await self._write(replace(request, stop=()), more)
            return replace(again, usage=again.usage + reply.usage)
        return reply

    async def _post_with_tools(self, request: Generate, more: Fields) -> Completion:
        turns = request.context
        if isinstance(turns, str) or not (request.tools or any(x.tool_calls for x in turns)):
            return await self._post_fitted(request, more)
        names = WireNames(request.tools, turns)
        context, tools = names.turns(well_formed(turns)), names.offers(request.tools)
        reply = await self._post_fitted(replace(request, context=context, tools=tools), more)
        return replace(reply, tool_calls=names.restored(reply.tool_calls))

    async def _post_fitted(self, request: Generate, more: Fields) -> Completion:
        """A budget that the user did not give is lowered until the server takes it."""
        context, limits = request.context, self.probes.limits
        budget = request.max_tokens + request.thought_budget
        is_users = budget == self.probes.settings.max_tokens
        if not is_users:
            budget = limits.fitted(budget, context)
        while True:
            call = self.probes.call(
                context, budget, more, sampling=request.sampling, stop=request.stop
            )
            try:
                return await self.post(replace(call, shared=self.shared, tools=request.tools))
            except CallError as error:
                if is_users or (lower := limits.lowered(budget, context, error)) is None:
                    raise
                budget = lower

    async def _next_token(self, request: NextToken, reply: Completion) -> AnyReply:
        if reply.finish in DECLINED or reply.reasoning is not None:
            # Whether or not the thought was finished, the first token is not the answer's.
            written = _generated(reply, ())
            return replace(written, reasoning=reply.reasoning, unfinished_thought=False)
        reply = respelled(reply, request.leads)
        first = distribution(request, reply)
        if first is None:
            missing = Failure("the server sent no log probabilities for the first token")
            return missing if reply.text else _generated(reply, ())
        return await self._after_a_space(request, reply, first)

    async def _after_a_space(
        self, request: NextToken, reply: Completion, first: Distribution
    ) -> AnyReply:
        """Many vocabularies spell " 1" in two tokens, so the digit is read after the space."""
        context, space = request.context, dict(reply.top).get(" ")
        unseen = first.censored and all(first.censored) and "".join(request.labels).isdigit()
        if not (unseen and request.leads == (" ",)) or space is None:
            return first
        longer: Context = (
            f"{context} "
            if isinstance(context, str)
            else (*context[:-1], Message("assistant", f"{prefill_of(context)} "))
        )
        spaced = NextToken(longer, request.labels, ("",))
        writing = Generate(spaced.context, SMALL_BUDGET)
        second = await self._write(writing, self._top_tokens(context))
        if (digits := distribution(spaced, second)) is None:
            return first
        logprobs, usage = tuple(space + x for x in digits.logprobs), reply.usage + second.usage
        return replace(
            first, logprobs=logprobs, censored=digits.censored, shared_prefix=" ", usage=usage
        )

    async def _constrained(self, request: Generate) -> AnyReply:
        way = self.probes.constraint(chat=not isinstance(request.context, str))
        assert way is not None
        roomy = replace(request, max_tokens=max(request.max_tokens, BUDGET))
        reply = await self._write(roomy, self.probes.api.constraints[way](request.allowed))
        text = unwrapped(reply.text) if way == JSON_SCHEMA else reply.text
        if text is not None and text.strip() in map(str.strip, request.allowed):
            return _generated(replace(reply, text=text), ())
        if reply.finish in ("length", *DECLINED):
            return _generated(reply, ())
        return Failure("the server ignored the constraint on its reply")

    async def _score(self, request: Score) -> Scored | Failure:
        context, ending = request.context, request.continuation
        if isinstance(context, str):
            whole: Context = context + ending
        else:
            turns = context[:-1] if prefill_of(context) else context
            whole = (*turns, Message("assistant", prefill_of(context) + ending))
        scoring = self.probes.prompt_scores(chat=not isinstance(context, str))
        assert scoring is not None
        reply = await self.post(self.probes.call(whole, 1, scoring["fields"]))
        usage, prompt = reply.usage, reply.prompt
        boundary = start_of(ending, prompt) if context else (1, False)
        if boundary is None:
            # The tokens of the context alone say where it ends.
            before = context.rstrip() if isinstance(context, str) else context
            fields = scoring["fields"] if prefill_of(context) else {}
            alone = (await self.post(self.probes.call(before, 1, fields))).usage
            boundary, usage = (alone.prompt_tokens or len(prompt), False), usage + alone
        start, straddled = boundary
        # As in lm-eval and the local back end, whitespace that ends the context is scored too.
        while 1 < start < len(prompt) and prompt[start - 1].text.isspace():
            start -= 1
        tokens = prompt[start:]
        logprobs = [token.logprob for token in tokens if token.logprob is not None]
        if not logprobs or len(logprobs) < len(tokens) or not math.isfinite(sum(logprobs)):
            return Failure("the server sent no log probabilities for the text to score")
        greedy = all(token.greedy for token in tokens)
        return Scored(sum(logprobs), len(tokens), greedy, straddled=straddled, usage=usage)


def _generated(reply: Completion, stops: Sequence[str]) -> Generated:
    """A server takes only so many stop strings, or none, so they are all applied here."""
    whole = Generated(
        reply.text,
        reply.finish,
        reply.stop_string,
        reasoning=reply.reasoning or None,
        usage=reply.usage,
        unfinished_thought=reply.unfinished_thought,
        tool_calls=reply.tool_calls,
        seconds=reply.seconds,
    )
    return whole if reply.tool_calls else cut_at_stop(whole, stops)
