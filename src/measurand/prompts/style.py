"""A task's wording for one question. Shots, turns and option orders are added around it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from measurand.core.fields import TEXT, TEXTS, check_fields, optional
from measurand.core.records import Item

_RULES = {
    **dict.fromkeys(("description", "prefix", "cue", "listed_prefix", "listed_cue"), TEXT),
    "option_start": TEXT,
    "label_end": TEXT,
    "instruction": optional(TEXT),
    "stop": TEXTS,
    "plain_stop": optional(TEXTS),
}


@dataclass(frozen=True)
class Style:
    """How a question is worded. Set fields for small changes, or override a method for others.

    Args:
        description: Text that opens the prompt, before any shots.
        prefix: Stands before a question that lists no options.
        cue: Stands after it. A chat model gets a question with a written answer without either.
        listed_prefix: Stands before a question that lists its options.
        listed_cue: Stands after its last option.
        option_start: Stands before each option's label.
        label_end: Stands between a label and the option's text.
        instruction: Tells a chat model how to answer. None is the usual one for the item's kind.
        stop: Strings that end any reply.
        plain_stop: Further ones for a prompt with no chat template. None is the kind's usual ones.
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

    def __post_init__(self) -> None:
        check_fields(self, _RULES)
        for name in ("stop", "plain_stop"):
            if (strings := getattr(self, name)) is not None:
                object.__setattr__(self, name, tuple(strings))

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
