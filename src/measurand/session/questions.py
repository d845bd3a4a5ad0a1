"""Trials for the studies that word their own questions, and have no task to render."""

from collections.abc import Sequence
from dataclasses import dataclass

from measurand.core.records import BASELINE, Item, Prompt
from measurand.prompts.instructions import usual_instruction
from measurand.prompts.labels import labels_for
from measurand.prompts.render import PLAIN_STOPS, Turn, Variant
from measurand.readouts.base import Readout
from measurand.runs.runner import Trial, factors_of


def listing(item: Item, order: Sequence[int], shift: int = 0) -> str:
    labels = labels_for("letters", len(order), shift)
    return "\n".join(f"{x}. {item.options[i]}" for x, i in zip(labels, order, strict=True))


@dataclass(frozen=True)
class Questioner:
    """Makes trials in a model's chat mode, for its readout: one, or one for each repeat."""

    variant: Variant
    readouts: Sequence[Readout]

    def trials(
        self,
        task: str,
        item: Item,
        text: str,
        order: Sequence[int],
        *,
        number: int = 0,
        shift: int = 0,
        opening: str = "",
        solved: Sequence[Turn] = (),
        **more: int | str,
    ) -> list[Trial]:
        """`text` lists the options in `order`, which is the item's `number`th.

        `more` are factors.
        """
        chat, labels = self.variant.chat, labels_for("letters", len(order), shift)
        if chat and labels:
            opening = " ".join(filter(None, [opening, usual_instruction("choice", "letter")]))
        context = self.variant.context(opening, solved, text)
        # A reply that is no label may have several paragraphs.
        plain_stops = PLAIN_STOPS if labels else PLAIN_STOPS[1:]
        stop, prefill = () if chat else plain_stops, self.variant.prefill
        prompt = Prompt(context, item, labels, tuple(order), len(solved), stop, (), prefill)
        factor = "labels" if shift else "order" if number else BASELINE
        name = "-".join(f"{x}-{n}" for x, n in (("order", number), ("shift", shift)) if n)
        factors = factors_of(factor, name or BASELINE, order=number, shift=shift, chat=chat)
        return [Trial(task, factors | more, prompt, readout) for readout in self.readouts]
