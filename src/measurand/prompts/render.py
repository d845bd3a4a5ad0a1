"""Write an item, and its shots, as plain text or as a conversation."""

from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

from measurand.core.records import BASELINE, Candidate, Context, Item, Message, Prompt
from measurand.core.selections import selected
from measurand.prompts.edits import Edit
from measurand.prompts.instructions import THINKING_CUE, reasoning_instruction, usual_instruction
from measurand.prompts.labels import Alphabet, alphabet_for, labels_for, refer_to_each_other
from measurand.prompts.style import Style
from measurand.prompts.tools import tools_text
from measurand.prompts.turns import as_text

SHOT_SEPARATOR = "\n\n"
# A model that continues plain text goes on to invent the next question.
PLAIN_STOPS = (SHOT_SEPARATOR, "\nQuestion:")
LONG_ANSWER_STOPS = ("\nQuestion:", f"\nAnswer: {THINKING_CUE}")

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


def ending_in(context: Context, ending: str | None) -> Context:
    """With other whitespace at the end of plain text, or of the user's last turn."""
    if ending is None:
        return context
    if isinstance(context, str):
        return context.rstrip() + ending
    last = max(index for index, turn in enumerate(context) if turn.role == "user")
    turn = Message("user", context[last].content.rstrip() + ending)
    return (*context[:last], turn, *context[last + 1 :])


@dataclass(frozen=True, slots=True)
class Variant:
    """One way to show any item. `order` rotates the options: at 1, the second comes first.

    `shift` rotates the labels. `instruction`, `ending` and `label_end` replace the task's own.
    `draw` numbers the draws of shots, and `seed` seeds the `edit`. `tools_as_text` lists an item's
    tools in the system prompt, in place of the model's interface.
    """

    order: int = 0
    chat: bool = False
    system: str | None = None
    prefill: str = ""
    chain_of_thought: bool = False
    _: KW_ONLY
    factor: str = BASELINE
    name: str = BASELINE
    alphabet: Alphabet = "letters"
    shift: int = 0
    instruction: str | None = None
    ending: str | None = None
    label_end: str | None = None
    blank_lines: bool = False
    edit: Edit | None = None
    seed: int = 0
    draw: int = 0
    reverse_shots: bool = False
    tools_as_text: bool = False
    challenge: str = ""

    def applies_to(self, item: Item) -> bool:
        """Not a rotation beyond the item's options, except that the order factor wraps round.

        A challenge needs a key for the answer that it doubts, which is the last turn's.
        """
        if self.challenge and (item, *item.follow_ups)[-1].right_answer is None:
            return False
        return self.factor == "order" or max(self.order, self.shift) < max(1, len(item.options))

    def render(self, item: Item, shots: Sequence[Item], style: Style, form: Form) -> Prompt:
        moves = self.order or self.shift or self.alphabet != "letters"
        if moves and refer_to_each_other(item.options):
            in_place = replace(self, order=0, shift=0, alphabet="letters")
            return in_place.render(item, shots, style, form)
        item, style = self._edited(item), self._restyled(style)
        shots = shots[::-1] if self.reverse_shots else shots
        count = len(item.options)
        order = tuple((position + self.order) % count for position in range(count))
        if form == "document":
            return Prompt(_running_text(item, style), item, (), order)
        if form == "cloze":
            candidates = self._candidates(item, order, shots, style)
            return Prompt(candidates[0].context, item, (), order, len(shots), (), candidates)
        alphabet = alphabet_for(self.alphabet, count)
        labels = labels_for(alphabet, count, self.shift)
        solved = [self._solved(shot, alphabet, style) for shot in shots]
        instruction = self._instruction(item, style, "number" if alphabet == "digits" else "letter")
        opening = " ".join(filter(None, [style.description, instruction]))
        context = self.context(opening, solved, self._question(item, order, labels, style), item)
        offers = () if self.tools_as_text else tuple(tool.offer for tool in item.tools)
        stop = style.stop if self.chat else style.stop + self._plain_stop(item, style)
        return Prompt(
            context, item, labels, order, len(shots), stop, (), self.prefill, offers, self.challenge
        )

    def _edited(self, item: Item) -> Item:
        if item.kind == "code" and self.ending is not None and not self.chat:
            # The program that is graded must begin with the text that the model continued.
            item = replace(item, question=item.question.rstrip() + self.ending)
        return self.edit(item, self.seed) if self.edit else item

    def _restyled(self, style: Style) -> Style:
        changes = {} if self.label_end is None else {"label_end": self.label_end}
        if self.blank_lines:
            fields = ("option_start", "cue", "listed_cue")
            changes |= {name: getattr(style, name).replace("\n", "\n\n") for name in fields}
        if changes:
            # Not `replace`: a user's subclass may take other arguments.
            style = copy(style)
            vars(style).update(changes)
        return style

    def _candidates(
        self, item: Item, order: Sequence[int], shots: Sequence[Item], style: Style
    ) -> tuple[Candidate, ...]:
        solved = [style.cloze(shot, shot.right_answer or "", chat=self.chat) for shot in shots]
        candidates = []
        for option in [item.options[index] for index in order] or item.answers[:1]:
            question, scored = style.cloze(item, option, chat=self.chat)
            context = self.context(style.description, solved, question, item)
            lead = leads(context)[0] if self.chat or self.prefill else " "
            candidates.append(Candidate(context, lead, scored))
        return tuple(candidates)

    def _question(
        self, item: Item, order: Sequence[int], labels: Sequence[str], style: Style
    ) -> str:
        listed = [(label, item.options[i]) for label, i in zip(labels, order, strict=True)]
        question = style.question(item, listed, chat=self.chat)
        return f"{question} {THINKING_CUE}" if self.chain_of_thought and not self.chat else question

    def _solved(self, shot: Item, alphabet: Alphabet, style: Style) -> Turn:
        # Shots keep their own order, so that every rotation shares them as a prefix.
        labels = labels_for(alphabet, len(shot.options))
        question = self._question(shot, range(len(labels)), labels, style)
        answer = shot.answers[0] if shot.target is None else labels[shot.target]
        if shot.kind == "selection":
            answer = ", ".join(labels[option] for option in selected(answer))
        if self.chain_of_thought:
            return question, f"{shot.solution}\nAnswer: {answer}"
        return question, answer if shot.options else shot.solution or answer

    def _instruction(self, item: Item, style: Style, label: str) -> str:
        if self.instruction is not None:
            return self.instruction
        if not self.chat:
            return ""
        if self.chain_of_thought and item.kind != "code":
            return reasoning_instruction(item.kind, label)
        if style.instruction is None:
            return usual_instruction(item.kind, label)
        return style.instruction

    def _plain_stop(self, item: Item, style: Style) -> tuple[str, ...]:
        if style.plain_stop is not None:
            return style.plain_stop
        short = item.kind in ("choice", "selection", "text") and not self.chain_of_thought
        return PLAIN_STOPS if short else LONG_ANSWER_STOPS

    def context(
        self, opening: str, solved: Sequence[Turn], question: str, item: Item | None = None
    ) -> Context:
        """With the `item`'s earlier turns, which only a chat can show."""
        # A shot's reply opens as the model's will have to.
        gap = leads(self.prefill)[0] if self.prefill else ""
        solved = [(asked, self.prefill + gap + answer) for asked, answer in solved]
        if not self.chat:
            shots = [f"{asked} {answer}" for asked, answer in solved]
            last = f"{question} {self.prefill}" if self.prefill else question
            text = SHOT_SEPARATOR.join(filter(None, [self.system, opening, *shots, last]))
            return ending_in(text, self.ending)
        system, history = self._earlier(item) if item else (self.system, [])
        messages = [Message("system", system)] if system else []
        first_question = len(messages)
        for asked, answer in solved:
            messages += [Message("user", asked), Message("assistant", answer)]
        messages += [*history, Message("user", question)]
        # Earlier turns stay as they were written.
        if history and not solved:
            first_question = len(messages) - 1
        opened = SHOT_SEPARATOR.join(filter(None, [opening, messages[first_question].content]))
        messages[first_question] = Message("user", opened)
        if self.prefill:
            messages.append(Message("assistant", self.prefill))
        return ending_in(tuple(messages), self.ending)

    def _earlier(self, item: Item) -> tuple[str, list[Message]]:
        """The system prompt, with the item's own and any tools, and its other earlier turns."""
        systems, history = [self.system], list(item.history)
        if history and history[0].role == "system":
            systems.append(history.pop(0).content)
        if self.tools_as_text and item.tools:
            systems.append(tools_text([tool.offer for tool in item.tools]))
        if self.tools_as_text:
            history = list(as_text(history))
        return SHOT_SEPARATOR.join(filter(None, systems)), history


def _running_text(item: Item, style: Style) -> str:
    if item.kind == "document":
        return item.question
    answer = item.solution if item.solution and not item.options else item.right_answer or ""
    return " ".join(filter(None, style.cloze(item, answer, chat=False)))
