"""A task's wording for one question. Shots, turns and option orders are added around it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from measurand.core.records import Item


@dataclass(frozen=True)
class Style:
    """Set the fields for small changes, or override a method for any other.

    `description` opens the prompt. `prefix` and `cue` stand around a question, and the `listed_`
    pair around one that lists its options, each as `option_start`, label, `label_end` and text.
    `instruction` is said to chat models only. `stop` ends any reply, and `plain_stop` one with no
    chat template. None means the kind's default.
    """

    description: str = ""
    _: KW_ONLY
    prefix: str = "Question: "
    cue: str = "\nAnswer:"
    listed_prefix: str = ""
    listed_cue: str = "\nAnswer:"
    option_start: str = "\n"
    label_end: str = ". "
    instruction: str | None = None
    stop: tuple[str, ...] = ()
    plain_stop: tuple[str, ...] | None = None

    def question(self, item: Item, options: Sequence[tuple[str, str]], *, chat: bool) -> str:
        """`options` are the (label, text) pairs to list, in order. There may be none."""
        if options:
            lines = "".join(
                f"{self.option_start}{label}{self.label_end}{text}" for label, text in options
            )
            return f"{self.listed_prefix}{item.question}{lines}{self.listed_cue}"
        if chat and item.kind != "choice":
            return item.question
        return f"{self.prefix}{item.question}{self.cue}"

    def cloze(self, item: Item, option: str, *, chat: bool) -> tuple[str, str]:
        """The text to condition on, and the text whose likelihood stands for `option`."""
        return self.question(item, (), chat=chat), option
