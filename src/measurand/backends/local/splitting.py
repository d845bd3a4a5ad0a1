"""Split a reply into its thought and its answer, on token ids."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from measurand.backends.local.jobs import Generation
from measurand.backends.local.thought_formats import FORMATS, ThoughtFormat
from measurand.backends.local.tokens import Encoder
from measurand.backends.local.tool_formats import CALL_MARK
from measurand.backends.protocol import Generated
from measurand.backends.stops import cut_at_stop, first_stop, stop_check

# A thought opens within so many tokens, whitespace included, and a mark has no more than these.
MARK_TOKENS = 32


@dataclass(frozen=True)
class Splitter:
    """Finds the thought in the replies to one prompt, before any special token is stripped.

    `usual` is the template's format, and `is_open` says that the prompt has opened a thought.
    With `may_call`, the prompt offers tools, and the special tokens of a call stay in the text.
    """

    encoder: Encoder
    usual: ThoughtFormat | None
    is_open: bool = False
    may_call: bool = False

    def reply(self, generation: Generation, stops: Sequence[str], truncated: int) -> Generated:
        tokens, finish = generation.tokens, generation.finish
        assert finish != "invalid"
        written = tokens[:-1] if finish == "end" else tokens
        start = self.answer_start(written)
        call = self._call_start(tokens, start) if self.may_call else None
        if (start := start if call is None else call) is None:
            return self.unfinished(tokens, truncated, ended=finish == "end")
        text = self.encoder.decode(written[start:], special=call is not None)
        reply = Generated(
            text.lstrip("\n") if start else text,
            finish,
            truncated=truncated,
            reasoning=self.thought(written[:start]) or None,
            n_tokens=len(tokens),
        )
        return cut_at_stop(reply, stops)

    def _call_start(self, tokens: Sequence[int], answer: int | None) -> int | None:
        """Where the text begins, if it holds a call. A call's channel has no answer's header."""
        if answer is None and (marks := self.format_of(tokens)):
            answer = self.after(tokens, marks.closing)
        if answer is None:
            return None
        text = self.encoder.decode(tokens[answer:], special=True)
        return answer if CALL_MARK.search(text) else None

    def unfinished(
        self, tokens: Sequence[int], truncated: int, *, ended: bool = False
    ) -> Generated:
        """`ended` says that the last token is the end token."""
        return Generated(
            "",
            "end" if ended else "length",
            truncated=truncated,
            reasoning=self.thought(tokens[:-1] if ended else tokens),
            unfinished_thought=True,
            n_tokens=len(tokens),
        )

    def stop_check(self, stops: Sequence[str]) -> Callable[[Sequence[int]], bool] | None:
        """Stop strings count in the answer alone."""

        def is_in_answer(tokens: Sequence[int]) -> bool:
            start = self.answer_start(tokens)
            return start is not None and bool(first_stop(decode(tokens[start:]), stops))

        decode = self.encoder.decode
        return stop_check(stops, decode, is_in_answer)

    def format_of(self, tokens: Sequence[int]) -> ThoughtFormat | None:
        """None if the reply does not begin with a thought."""
        if self.is_open:
            return self.usual
        start = self._start(tokens)
        return next((each for each in FORMATS if start.startswith(each.opening)), None)

    def is_opening(self, tokens: Sequence[int]) -> bool:
        """Whether these are no more than whitespace and a part of an opening mark."""
        if len(tokens) >= MARK_TOKENS or self.format_of(tokens):
            return False
        start = self._start(tokens)
        return any(each.opening.startswith(start) for each in FORMATS)

    def has_no_thought(self, tokens: Sequence[int]) -> bool:
        return self.format_of(tokens) is None and not self.is_opening(tokens)

    def has_just_closed(self, tokens: Sequence[int], marks: ThoughtFormat) -> bool:
        return self.after(tokens[-MARK_TOKENS:], marks.closing) is not None

    def answer_start(self, tokens: Sequence[int]) -> int | None:
        """None while the thought is unfinished."""
        marks = self.format_of(tokens)
        if marks is None:
            header = self.usual.header if self.usual else ()
            is_headed = bool(header) and self._start(tokens).startswith(header[0].lstrip())
            return self._after_each(tokens, header if is_headed else ())
        return self._after_each(tokens, (marks.closing, *marks.header))

    def thought(self, tokens: Sequence[int]) -> str | None:
        """The text of the thought in `tokens`, which hold no answer."""
        if (marks := self.format_of(tokens)) is None:
            return None
        text = self.encoder.decode(tokens, special=True)
        if marks.closing in text and self.after(tokens, marks.closing) is not None:
            text = text.rpartition(marks.closing)[0]
        # A model may write several messages in its thought's channel.
        parts = text.split(marks.closing + marks.turn) if marks.header else [text]
        return "\n\n".join(part.strip().removeprefix(marks.opening).strip() for part in parts)

    def after(self, tokens: Sequence[int], mark: str) -> int | None:
        """How many tokens it takes to write `mark` for the first time."""
        if (token := self.encoder.added.get(mark)) is not None:
            # Its spelling in other tokens is only a mention of it.
            return tokens.index(token) + 1 if token in tokens else None

        def has_mark(count: int) -> bool:
            return mark in self.encoder.decode(tokens[:count], special=True)

        return (
            bisect_left(range(len(tokens)), True, key=has_mark) if has_mark(len(tokens)) else None
        )

    def before(self, tokens: Sequence[int], mark: str) -> int:
        """How many tokens come wholly before the `mark` in which `tokens` end."""
        counts = reversed(range(len(tokens)))
        return next(n for n in counts if mark in self.encoder.decode(tokens[n:], special=True))

    def _after_each(self, tokens: Sequence[int], marks: Sequence[str]) -> int | None:
        place = 0
        for mark in marks:
            if (count := self.after(tokens[place:], mark.lstrip())) is None:
                return None
            place += count
        return place

    def _start(self, tokens: Sequence[int]) -> str:
        return self.encoder.decode(tokens[:MARK_TOKENS], special=True).lstrip()
