"""Write an item, and its shots, as plain text or as a conversation."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal

from measurand.prompts.style import Style
from measurand.records import Candidate, Context, Item, Message, Prompt

LETTERS = tuple(ascii_uppercase)
SHOT_SEPARATOR = "\n\n"
# Kojima et al. 2022.
THINKING_CUE = "Let's think step by step."
# A model that continues plain text goes on to invent the next question.
PLAIN_STOPS = (SHOT_SEPARATOR, "\nQuestion:")
LONG_ANSWER_STOPS = ("\nQuestion:", f"\nAnswer: {THINKING_CUE}")
FINAL_LINE = 'a line that reads "Answer:" and then'
INSTRUCTIONS = {
    "choice": "Answer with the letter of the option that you choose.",
    "number": f"End with {FINAL_LINE} the number.",
    "math": "Put your final answer in \\boxed{}.",
}

# "asked" lists any options and expects a reply. "cloze" hides them and scores each one's text.
# "document" is the item as running text.
Form = Literal["asked", "cloze", "document"]
Turn = tuple[str, str]


def leads(context: Context) -> tuple[str, ...]:
    """What may come before a reply: a space in mid-line, and otherwise a space or nothing."""
    if not isinstance(context, str):
        context = context[-1].content if context[-1].role == "assistant" else "\n"
    if context.endswith(("(", "[", "{", ' "', " **")):
        return ("",)
    return ("", " ") if context[-1:].isspace() else (" ",)


@dataclass(frozen=True, slots=True)
class Variant:
    """One way to show any item. `order` rotates the options: at 1, the second comes first."""

    order: int = 0
    chat: bool = False
    system: str | None = None
    prefill: str = ""
    chain_of_thought: bool = False

    def applies_to(self, item: Item) -> bool:
        return self.order < max(1, len(item.options))

    def render(self, item: Item, shots: Sequence[Item], style: Style, form: Form) -> Prompt:
        count = len(item.options)
        order = tuple((position + self.order) % count for position in range(count))
        if form == "document":
            return Prompt(_running_text(item, style), item, (), order)
        if form == "cloze":
            candidates = self._candidates(item, order, shots, style)
            return Prompt(candidates[0].context, item, (), order, len(shots), (), candidates)
        # Shots keep their own order, so that every rotation shares them as a prefix.
        solved = [
            (self._question(shot, range(len(shot.options)), style), self._answer(shot))
            for shot in shots
        ]
        instruction = self._instruction(item, style) if self.chat else ""
        opening = " ".join(filter(None, [style.description, instruction]))
        context = self._context(opening, solved, self._question(item, order, style))
        stop = style.stop + (() if self.chat else self._plain_stop(item, style))
        return Prompt(context, item, LETTERS[:count], order, len(shots), stop, (), self.prefill)

    def _candidates(
        self, item: Item, order: Sequence[int], shots: Sequence[Item], style: Style
    ) -> tuple[Candidate, ...]:
        solved = [style.cloze(shot, shot.right_answer or "", chat=self.chat) for shot in shots]
        candidates = []
        for option in [item.options[index] for index in order] or item.answers[:1]:
            question, scored = style.cloze(item, option, chat=self.chat)
            context = self._context(style.description, solved, question)
            lead = leads(context)[0] if self.chat or self.prefill else " "
            candidates.append(Candidate(context, lead, scored))
        return tuple(candidates)

    def _question(self, item: Item, order: Sequence[int], style: Style) -> str:
        listed = [(LETTERS[position], item.options[i]) for position, i in enumerate(order)]
        question = style.question(item, listed, chat=self.chat)
        return f"{question} {THINKING_CUE}" if self.chain_of_thought and not self.chat else question

    def _answer(self, shot: Item) -> str:
        answer = shot.answers[0] if shot.target is None else LETTERS[shot.target]
        if self.chain_of_thought:
            return f"{shot.solution}\nAnswer: {answer}"
        return answer if shot.options else shot.solution or answer

    def _instruction(self, item: Item, style: Style) -> str:
        if self.chain_of_thought and item.kind != "code":
            what = "the letter of your choice" if item.options else "your final answer"
            return f"Think step by step, and end with {FINAL_LINE} {what}."
        return INSTRUCTIONS.get(item.kind, "") if style.instruction is None else style.instruction

    def _plain_stop(self, item: Item, style: Style) -> tuple[str, ...]:
        if style.plain_stop is not None:
            return style.plain_stop
        short = item.kind in ("choice", "text") and not self.chain_of_thought
        return PLAIN_STOPS if short else LONG_ANSWER_STOPS

    def _context(self, opening: str, solved: Sequence[Turn], question: str) -> Context:
        # A shot's reply opens as the model's will have to.
        gap = leads(self.prefill)[0] if self.prefill else ""
        solved = [(asked, self.prefill + gap + answer) for asked, answer in solved]
        if not self.chat:
            shots = [f"{asked} {answer}" for asked, answer in solved]
            last = f"{question} {self.prefill}" if self.prefill else question
            return SHOT_SEPARATOR.join(filter(None, [self.system, opening, *shots, last]))
        first, *turns = (*(text for turn in solved for text in turn), question)
        messages = [Message("system", self.system)] if self.system else []
        messages.append(Message("user", SHOT_SEPARATOR.join(filter(None, [opening, first]))))
        for answer, asked in zip(turns[::2], turns[1::2], strict=True):
            messages += [Message("assistant", answer), Message("user", asked)]
        if self.prefill:
            messages.append(Message("assistant", self.prefill))
        return tuple(messages)


def _running_text(item: Item, style: Style) -> str:
    if item.kind == "document":
        return item.question
    answer = (not item.options and item.solution) or item.right_answer or ""
    return " ".join(filter(None, style.cloze(item, answer, chat=False)))
