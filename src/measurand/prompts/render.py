"""Write an item, and its shots, as plain text or as a conversation."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal

from measurand.records import Candidate, Context, Item, Message, Prompt

LETTERS = tuple(ascii_uppercase)
SHOT_SEPARATOR = "\n\n"
# A model that continues plain text goes on to invent the next question.
PLAIN_STOPS = (SHOT_SEPARATOR, "\nQuestion:")
CHAT_INSTRUCTION = "Answer with the letter of the option that you choose."

# "lettered" lists the options and expects a label; "cloze" hides them and expects an option's text.
Form = Literal["lettered", "cloze"]


@dataclass(frozen=True, slots=True)
class Style:
    """A task's wording. `description` opens the prompt; a prefix goes before each question."""

    description: str = ""
    lettered_prefix: str = ""
    cloze_prefix: str = "Question: "
    cue: str = "\nAnswer:"


@dataclass(frozen=True, slots=True)
class Variant:
    """One way to show any item. `order` rotates the options: at 1, the second comes first."""

    order: int = 0
    chat: bool = False
    system: str | None = None

    def applies_to(self, item: Item) -> bool:
        return self.order < len(item.options)

    def render(self, item: Item, shots: Sequence[Item], style: Style, form: Form) -> Prompt:
        count = len(item.options)
        order = tuple((position + self.order) % count for position in range(count))
        # Shots keep their own order, so that every rotation shares them as a prefix.
        questions = [_question(shot, range(len(shot.options)), style, form) for shot in shots]
        questions.append(_question(item, order, style, form))
        answers = [_answer(shot, form) for shot in shots]
        if self.chat:
            instruction = CHAT_INSTRUCTION if form == "lettered" else ""
            opening = " ".join(filter(None, [style.description, instruction]))
            context = self._conversation(opening, questions, answers)
        else:
            solved = [f"{q} {a}" for q, a in zip(questions, answers, strict=False)]
            parts = filter(None, [self.system, style.description, *solved, questions[-1]])
            context = SHOT_SEPARATOR.join(parts)
        stop = () if self.chat else PLAIN_STOPS
        if form == "lettered":
            return Prompt(context, item, LETTERS[:count], order, len(shots), stop)
        lead = "" if self.chat else " "
        candidates = tuple(Candidate(context, lead, item.options[option]) for option in order)
        return Prompt(context, item, (), order, len(shots), stop, candidates)

    def _conversation(self, opening: str, questions: list[str], answers: list[str]) -> Context:
        messages = [Message("system", self.system)] if self.system else []
        messages.append(Message("user", SHOT_SEPARATOR.join(filter(None, [opening, questions[0]]))))
        for answer, question in zip(answers, questions[1:], strict=True):
            messages += [Message("assistant", answer), Message("user", question)]
        return tuple(messages)


def _question(item: Item, order: Sequence[int], style: Style, form: Form) -> str:
    if form == "cloze":
        return f"{style.cloze_prefix}{item.question}{style.cue}"
    lines = [f"\n{LETTERS[position]}. {item.options[i]}" for position, i in enumerate(order)]
    return f"{style.lettered_prefix}{item.question}{''.join(lines)}{style.cue}"


def _answer(shot: Item, form: Form) -> str:
    assert shot.target is not None
    return LETTERS[shot.target] if form == "lettered" else shot.options[shot.target]
