"""Text to token ids: chat templates, BOS, the join of context and continuation, and the window."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from jinja2 import TemplateError

from measurand.backends.local.jobs import Tokens
from measurand.backends.local.template import ChatTemplate, without_prefill
from measurand.backends.local.tree import common_length
from measurand.core.errors import UsageError
from measurand.core.records import Context, Message, as_dicts
from measurand.core.tools import Offer
from measurand.prompts.turns import as_text

DEFAULT_WINDOW = 2048
# A continuation is tokenised after this many characters of its context, not after all of it.
TAIL = 96
# The tail must end in this many of the context's own tokens to stand in for it.
ANCHOR = 4


class ToolsRefusedError(UsageError):
    """A template may fail on one item's schema, which is no reason to stop the others."""


@dataclass(frozen=True, slots=True)
class Joined:
    context: Tokens
    continuation: Tokens
    straddled: bool = False


def window_of(config: Any, tokenizer: Any) -> int:
    text = config.get_text_config()
    for name in ("n_positions", "max_position_embeddings", "n_ctx"):
        if (window := getattr(text, name, None)) and window > 0:
            return int(window)
    # A tokenizer with no limit reports an enormous one.
    return int(tokenizer.model_max_length) if tokenizer.model_max_length < 1e9 else DEFAULT_WINDOW


class Encoder:
    def __init__(
        self, tokenizer: Any, *, seq2seq: bool, template: ChatTemplate | None = None
    ) -> None:
        self.tokenizer, self.seq2seq = tokenizer, seq2seq
        self.template = template or ChatTemplate(None)
        self.added: dict[str, int] = tokenizer.get_added_vocab()
        self._head: Tokens = ()
        bos = tokenizer.bos_token_id
        self.start: int | None = tokenizer.eos_token_id if bos is None else bos
        self.adds_bos = bos is not None and tokenizer.encode("a")[:1] == [bos]
        # Requests arrive grouped by context, so a short memory catches the repeats.
        self.encode: Callable[[str], Tokens] = lru_cache(maxsize=256)(self._encode)
        self.render: Callable[..., str] = lru_cache(maxsize=8)(self._render)

    def after(self, head: Tokens) -> "Encoder":
        """One whose contexts go on from these tokens."""
        following = copy(self)
        following._head = head
        return following

    def _encode(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def decode(self, tokens: Sequence[int], *, special: bool = False) -> str:
        text: str = self.tokenizer.decode(
            list(tokens), skip_special_tokens=not special, clean_up_tokenization_spaces=False
        )
        return text

    def _render(self, context: Context, tools: tuple[Offer, ...] = ()) -> str:
        """The text up to where the model goes on: after the assistant header, or a prefill."""
        if isinstance(context, str):
            return context
        if context[-1].role == "assistant":
            # Templates would trim a prefill, or close the turn after it.
            return self.up_to_answer(context, tools)
        offered = {"tools": [offer.as_openai() for offer in tools]} if tools else {}
        try:
            text: str = self.tokenizer.apply_chat_template(
                self._messages(context),
                tokenize=False,
                add_generation_prompt=True,
                **{**self.template.arguments, **offered},
            )
        except Exception as error:
            if not (tools or isinstance(error, TemplateError)):
                raise
            if context[0].role != "system" and tools:
                raise ToolsRefusedError(
                    f"The chat template failed on this item's tools: {error}. Try --tool-mode text."
                ) from error
            if context[0].role != "system":
                raise UsageError(f"The chat template failed: {error}. Try --no-chat.") from error
            # Some templates have no system role. Keep the text rather than drop it.
            system, first, *rest = context
            if first.role != "user":
                return self._render((Message("user", system.content), first, *rest), tools)
            joined = Message("user", f"{system.content}\n\n{first.content}")
            return self._render((joined, *rest), tools)
        return text

    def _messages(self, turns: Sequence[Message]) -> list[dict[str, Any]]:
        if not any(turn.tool_calls or turn.role == "tool" for turn in turns):
            return as_dicts(turns)
        form = self.template.tool_format
        return as_dicts(as_text(turns)) if form.obstacle else form.messages(turns)

    def up_to_answer(self, context: Context, tools: tuple[Offer, ...] = ()) -> str:
        """The text up to where the answer starts, if no thought comes first. With any prefill."""
        turns, prefill = without_prefill(context)
        prompt = self.render(turns, tools)
        if isinstance(context, str):
            return prompt
        return prompt + self.template.to_answer(prompt) + prefill

    def shown(self, context: Context, tools: tuple[Offer, ...] = ()) -> str:
        """For a reader, who must see that a prefill comes after the thought."""
        turns, prefill = without_prefill(context)
        if not (prefill and (marks := self.template.marks) and self.template.thinks(context)):
            return self.render(context, tools)
        prompt = self.render(turns, tools)
        opening = "" if self.template.opens_thought(prompt) else marks.opening
        closing = marks.closing + self.template.after_thought(marks)
        return f"{prompt}{opening}[the model's thought]{closing}{prefill}"

    def context(self, text: str) -> Tokens:
        """Tokens to condition on: never empty, and never with a second BOS."""
        if self.seq2seq:
            return tuple(self.tokenizer.encode(text, verbose=False))
        return self._opened(self.encode(text))

    def _opened(self, tokens: Tokens) -> Tokens:
        if self._head:
            return self._head + tokens
        if tokens and (not self.adds_bos or tokens[0] == self.start):
            return tokens
        if self.start is None:
            raise UsageError("This tokenizer has no BOS or EOS token to stand for an empty prompt.")
        return (self.start, *tokens)

    def join(self, text: str, continuation: str) -> Joined:
        """Split the tokens of `text + continuation` in two.

        A token that spans the join goes to the continuation, so that nothing is left unscored.
        """
        if self.seq2seq:
            return Joined(self.context(text), self.encode(continuation))
        whole, tail = self.encode(text), text[-TAIL:]
        before = self.encode(tail)
        after = self.encode(tail + continuation)
        kept = common_length(before, after)
        anchor = len(before) - kept + ANCHOR
        if anchor >= len(before) or before[-anchor:] != whole[-anchor:]:
            before, after = whole, self.encode(text + continuation)
            kept = common_length(before, after)
        dropped = len(before) - kept
        return Joined(self._opened(whole[: len(whole) - dropped]), after[kept:], dropped > 0)

    def reply_tokens(self, text: str, reply: str) -> Tokens:
        """The tokens that would write `reply` after the prompt, whose own tokens are fixed."""
        joined = self.join(text, reply)
        return self.encode(reply) if joined.straddled else joined.continuation

    def fit(self, context: Tokens, *, window: int, reserved: int) -> tuple[Tokens, int]:
        """Cut the front off, leaving room for `reserved` tokens. Also gives the number cut."""
        room = window if self.seq2seq else window - reserved
        return context[-room:], max(0, len(context) - room)
