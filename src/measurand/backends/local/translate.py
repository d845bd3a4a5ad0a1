"""Turn a request into engine jobs, and their outcomes into its reply."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from measurand.backends.local.jobs import GenerateJob, Generation, Job, Outcome, ScoreJob, Scores
from measurand.backends.local.splitting import Splitter
from measurand.backends.local.template import ChatTemplate
from measurand.backends.local.tokens import Encoder
from measurand.backends.local.tree import common_length
from measurand.backends.local.windows import rolling_jobs
from measurand.backends.protocol import (
    AnyReply,
    Distribution,
    Failure,
    Generate,
    Generated,
    Hidden,
    NextToken,
    Render,
    Request,
    Rolled,
    Rolling,
    Sampling,
    Score,
    Scored,
    State,
)
from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.tools import Offer


@dataclass(frozen=True, slots=True)
class Translation:
    jobs: Sequence[Job]
    reply: Callable[[Sequence[Outcome]], AnyReply]


def tools_of(request: Request) -> tuple[Offer, ...]:
    return request.tools if isinstance(request, Generate) else ()


def sampled(job: GenerateJob, drawn: Sampling | None, prompt: str) -> GenerateJob:
    if drawn is None:
        return job
    # Seeded by the prompt too, or every item would get the same random draws.
    seed = digest(drawn.seed, drawn.repeat, prompt)
    return replace(job, temperature=drawn.temperature, top_p=drawn.top_p, seed=seed)


@dataclass(frozen=True)
class Translator:
    encoder: Encoder
    window: int
    end_tokens: frozenset[int]

    def __call__(self, request: Request) -> Translation | AnyReply:
        """As if the model wrote no thought before what is read."""
        if isinstance(request, Render):
            return Generated(self.encoder.shown(request.context), "end")
        reads_answer = isinstance(request, Score | NextToken) or (
            isinstance(request, Generate) and request.allowed
        )
        render = self.encoder.up_to_answer if reads_answer else self.encoder.render
        return self.after(render(request.context, tools_of(request)), request)

    def with_template(self, template: ChatTemplate) -> "Translator":
        tokenizer, seq2seq = self.encoder.tokenizer, self.encoder.seq2seq
        return replace(self, encoder=Encoder(tokenizer, seq2seq=seq2seq, template=template))

    def after(
        self, text: str, request: Score | NextToken | Generate | Hidden | Rolling
    ) -> Translation | AnyReply:
        """With `text` in place of the request's context."""
        match request:
            case Score():
                return self._score(text, request.continuation)
            case NextToken():
                return self._next_token(text, request)
            case Generate():
                return self._generate(text, request)
            case Hidden():
                return self._hidden(text, request.depth)
            case Rolling():
                return self._rolling(text, request.stride or self.window)

    def _score(self, text: str, continuation: str) -> Translation | Failure:
        # As in lm-eval: most tokenizers attach whitespace to the word that follows it.
        trimmed = text.rstrip()
        joined = self.encoder.join(trimmed, text[len(trimmed) :] + continuation)
        scored = joined.continuation
        if not 0 < len(scored) <= self.window:
            return Failure(f"the text to score has {len(scored)} tokens; 1 to {self.window} fit")
        context, cut = self.encoder.fit(
            joined.context, window=self.window, reserved=len(scored) - 1
        )

        def reply(outcomes: Sequence[Outcome]) -> AnyReply:
            (scores,) = outcomes
            assert isinstance(scores, Scores)
            greedy = tuple(scores.top_tokens) == scored
            return Scored(sum(scores.logprobs), len(scored), greedy, cut, joined.straddled)

        return Translation([ScoreJob(context, scored)], reply)

    def _hidden(self, text: str, depth: float) -> Translation:
        context, cut = self.encoder.fit(self.encoder.context(text), window=self.window, reserved=0)

        def reply(outcomes: Sequence[Outcome]) -> AnyReply:
            (scores,) = outcomes
            assert isinstance(scores, Scores)
            return State(b64encode(np.array(scores.state, "<f4").tobytes()).decode(), cut)

        # Any token will do: scoring it reads the position before it.
        return Translation([ScoreJob(context, (0,), depth=depth)], reply)

    def _next_token(self, text: str, request: NextToken) -> Translation:
        # Two leads can give the same tokens, whose probability must count once.
        spellings = list(dict.fromkeys(self._spell(text, lead, request) for lead in request.leads))
        longest = max((shared for shared, _ in spellings), key=len)
        context, cut = self.encoder.fit(
            self.encoder.context(text), window=self.window, reserved=len(longest)
        )

        def reply(outcomes: Sequence[Outcome]) -> AnyReply:
            scores = [outcome for outcome in outcomes if isinstance(outcome, Scores)]
            paths = np.array([np.add(sum(s.logprobs[:-1]), s.alternatives) for s in scores])
            for later, (shared, tokens) in enumerate(spellings):
                for earlier_shared, earlier in spellings[:later]:
                    if shared == earlier_shared:
                        paths[later, np.equal(tokens, earlier)] = -np.inf
            top = self.encoder.decode(scores[0].top_tokens[:1], special=True)
            logprobs = tuple(np.logaddexp.reduce(paths).tolist())
            return Distribution(logprobs, top, self.encoder.decode(longest), cut)

        jobs = [ScoreJob(context, (*shared, tokens[0]), tokens) for shared, tokens in spellings]
        return Translation(jobs, reply)

    def _spell(
        self, text: str, lead: str, request: NextToken
    ) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The tokens that all labels begin with, and the one that then tells each apart."""
        labels = request.labels
        spelled = [self.encoder.reply_tokens(text, lead + label) for label in labels]
        shared = common_length(min(spelled), max(spelled))
        firsts = [tokens[shared : shared + 1] for tokens in spelled]
        clashing = [
            label
            for label, first in zip(labels, firsts, strict=True)
            if not first or firsts.count(first) > 1
        ]
        if clashing:
            raise UsageError(
                f"This model's first token cannot tell the labels {', '.join(clashing)} from the "
                "others. Use --readout text or --readout likelihood."
            )
        long = [x for x, tokens in zip(labels, spelled, strict=True) if len(tokens) > shared + 1]
        if long and request.single and lead == request.leads[0]:
            raise UsageError(
                f"The label {long[0]!r} is several tokens for this model. Use labels of one token, "
                "or score whole strings."
            )
        return spelled[0][:shared], tuple(first for (first,) in firsts)

    def _generate(self, text: str, request: Generate) -> Translation:
        if request.max_tokens >= self.window:
            raise UsageError(
                f"A budget of {request.max_tokens} tokens leaves no room for a prompt in this "
                f"model's window of {self.window}. Give a lower --max-tokens."
            )
        context, cut = self.encoder.fit(
            self.encoder.context(text), window=self.window, reserved=request.max_tokens
        )

        def reply(outcomes: Sequence[Outcome]) -> AnyReply:
            (generation,) = outcomes
            assert isinstance(generation, Generation)
            return splitter.reply(generation, request.stop, cut)

        # A model may think though it was told not to.
        splitter = Splitter(self.encoder, self.encoder.template.marks, may_call=bool(request.tools))
        stops = splitter.stop_check(request.stop)
        allowed = tuple(self.encoder.reply_tokens(text, reply) for reply in request.allowed)
        job = GenerateJob(
            context,
            request.max_tokens,
            self.end_tokens,
            stops,
            allowed=allowed,
            goes_on=request.goes_on,
        )
        return Translation([sampled(job, request.sampling, text)], reply)

    def _rolling(self, text: str, stride: int) -> Translation | Failure:
        if self.encoder.seq2seq:
            raise UsageError("An encoder-decoder has no perplexity. Use a causal model.")
        if stride > self.window:
            raise UsageError(f"--stride {stride} would skip text: the window is {self.window}.")
        (start,), tokens = self.encoder.context(""), self.encoder.encode(text)
        if not tokens:
            return Failure("the document has no tokens")

        def reply(outcomes: Sequence[Outcome]) -> AnyReply:
            each = [x for o in outcomes if isinstance(o, Scores) for x in o.logprobs]
            lowest = float(np.sort(each)[: max(1, len(each) // 5)].mean())
            return Rolled(sum(each), len(tokens), self.window, stride, min_k=lowest)

        jobs = rolling_jobs(start, tokens, window=self.window, stride=stride)
        return Translation(list(jobs), reply)
