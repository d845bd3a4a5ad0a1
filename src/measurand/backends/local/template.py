"""Turn --thinking into a chat template's own switch, and see by its prompts what that did."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

from jinja2 import TemplateError

from measurand.backends.local.rendering import rendered
from measurand.backends.local.thought_formats import FORMATS, ThoughtFormat
from measurand.backends.local.tool_formats import ToolFormat, tool_format
from measurand.backends.protocol import NO_TOOLS, Generate, Lack, Request
from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.records import Context, Message, as_dicts

Arguments = Mapping[str, Any]

# Raise this when a correction changes how a model that thinks is answered.
THOUGHT_VERSION = 1
# What every template is given, unless something else is needed. It enters no fingerprint.
USUAL_ARGUMENTS: Arguments = {"enable_thinking": False}
# Each switch, with its values for off and on.
SWITCHES = (
    ("enable_thinking", False, True),
    ("thinking", False, True),
    ("thinking_budget", 0, -1),
    ("reasoning_effort", "none", "high"),
)
BUDGETS = {"low": 1024, "medium": 4096, "high": 16384}
# The parameters of `apply_chat_template`, which would never reach the template.
_RESERVED = re.compile(
    r"self|conversations?|messages|chat_template|add_generation_prompt|continue_final_message"
    r"|tokenize|tokenizer_kwargs|padding|truncation|max_length|return_(tensors|dict|assistant\w+)"
)
_QUESTION = (Message("user", "Why?"),)
_SAMPLES = (
    _QUESTION,
    (Message("system", "Be brief."), *_QUESTION),
    (*_QUESTION, Message("assistant", "Because."), *_QUESTION),
)


def without_prefill(context: Context) -> tuple[Context, str]:
    """The context up to the model's turn, and the words that were put in its mouth."""
    if isinstance(context, str) or context[-1].role != "assistant":
        return context, ""
    return context[:-1], context[-1].content


class ChatTemplate:
    """`arguments` are what it is rendered with. `problems` say what was asked for in vain."""

    def __init__(
        self, source: str | None, thinking: str | None = None, given: Arguments | None = None
    ) -> None:
        self.source, self.wanted, self.given = source or "", thinking, dict(given or {})
        self.wants_thought = thinking not in (None, "off")
        self.problems: list[str] = []
        self.effort: str | None = None
        self.marks = next((each for each in FORMATS if each.is_used_by(self.source)), None)
        self._off, self._on = self._switch()
        self.arguments = {**self._switched(), **self.given}
        self._check_given()
        self.thinks: Callable[[Context], bool] = lru_cache(maxsize=8)(self._thinks)
        # Whether the prompt of an ordinary question lets the model think.
        self.is_on = self.thinks(_QUESTION)
        self._check_switch()

    def fingerprint_parts(self) -> list[Any]:
        """Nothing for a model that does not think, and is rendered as usual."""
        if self.arguments == USUAL_ARGUMENTS and not self.is_on:
            return []
        return [THOUGHT_VERSION, sorted(self.arguments.items()), self.is_on]

    def fingerprint_for(self, request: Request, fingerprint: str) -> str:
        """A system prompt can make a model think, which its fingerprint does not show.

        Then the budget for the thought sets the request apart, unless --max-tokens stands for it.
        """
        is_unmarked = isinstance(request, Generate) and not request.thought_budget
        if is_unmarked and not self.fingerprint_parts() and self.thinks(request.context):
            return digest(fingerprint, THOUGHT_VERSION)
        return fingerprint

    def describe(self) -> dict[str, Any]:
        can_think = self.marks is not None or bool(self._on)
        return {
            "thinking": ("on" if self.is_on else "off") if can_think else None,
            "effort": self.effort,
            "template_arguments": self.arguments if self.source else None,
        }

    @cached_property
    def tool_format(self) -> ToolFormat:
        return tool_format(self.source, self.arguments)

    def lacks(self, request: Request) -> Lack | None:
        has_tools = isinstance(request, Generate) and request.tools
        return NO_TOOLS if has_tools and self.tool_format.obstacle else None

    def why_no_tools(self) -> str:
        return f" (its chat template {self.tool_format.obstacle})"

    def cautions(self) -> dict[str, str]:
        return {"thinking-switch": " ".join(self.problems)} if self.problems else {}

    def opens_thought(self, prompt: str) -> bool:
        return self.marks is not None and prompt.rstrip().endswith(self.marks.opening)

    def closes_thought(self, prompt: str) -> bool:
        if self.marks is None:
            return False
        return prompt.rstrip().endswith((self.marks.closing, *self.marks.header[-1:]))

    def to_answer(self, prompt: str) -> str:
        """What leads from a rendered prompt to the answer, when there is no thought between."""
        if self.marks is None:
            return ""
        if self.opens_thought(prompt):
            return self.marks.closing + self.after_thought(self.marks)
        header = "".join(self.marks.header)
        return "" if prompt.endswith(header) else header

    def after_thought(self, marks: ThoughtFormat) -> str:
        """What stands between the closing mark and the answer."""
        if marks.header:
            return marks.turn + "".join(marks.header)
        return self._own_gap if marks is self.marks else marks.gap

    @cached_property
    def _own_gap(self) -> str:
        """As in a turn with a thought, or else as in the prompt with thinking off."""
        assert self.marks is not None
        thought = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), "Hm.")
        turns = [*as_dicts(_QUESTION), {"role": "assistant", "content": "Because.", **thought}]
        try:
            past = rendered(self.source, turns, self.arguments, add_generation_prompt=False)
        except TemplateError:
            past = ""
        closing = re.escape(self.marks.closing)
        shown = re.search(rf"{closing}(\s*)Because\.", past) or re.search(
            rf"{closing}(\s*)\Z", self._prompt(self._off) or ""
        )
        return shown[1] if shown else self.marks.gap

    def _thinks(self, context: Context) -> bool:
        if isinstance(context, str) or not self.source:
            return False
        if self.marks is None:
            # Some models think under a template that shows no sign of it.
            return self.wants_thought or (bool(self._on) and not self._is_switched_off)
        turns, _ = without_prefill(context)
        # A template with no system role gets that text in the first question.
        prompt = self._prompt(self.arguments, turns) or self._prompt(self.arguments) or ""
        if self.opens_thought(prompt) or self.closes_thought(prompt):
            return self.opens_thought(prompt)
        # A system prompt can undo the switch, as /think does for SmolLM3.
        return not self._is_switched_off or self._off_closes_thought

    @cached_property
    def _is_switched_off(self) -> bool:
        off = {**self.arguments, **self._off}
        return bool(self._off) and self._prompt(self.arguments) == self._prompt(off)

    @cached_property
    def _off_closes_thought(self) -> bool:
        return self.closes_thought(self._prompt(self._off) or "")

    def _prompt(self, arguments: Arguments, turns: Any = _QUESTION) -> str | None:
        """None if the template refuses."""
        try:
            return rendered(self.source, as_dicts(turns), arguments)
        except TemplateError:
            return None

    def _switch(self) -> tuple[Arguments, Arguments]:
        """The arguments for off and on, of the first switch that works. Both empty if none does."""
        for name, off, on in SWITCHES:
            # gpt-oss prints any effort that it is given, and was never taught "none".
            is_known = not isinstance(off, str) or re.search(f"['\"]{off}['\"]", self.source)
            if name not in self.source or not is_known:
                continue
            when_off, when_on = self._prompt({name: off}), self._prompt({name: on})
            if when_off and when_on and when_off != when_on and not self.opens_thought(when_off):
                return {name: off}, {name: on}
        return {}, {}

    def _switched(self) -> Arguments:
        if not self.wants_thought:
            off = {**USUAL_ARGUMENTS, **self._off}
            is_needed = off != USUAL_ARGUMENTS and self._prompt(off) != self._prompt(
                USUAL_ARGUMENTS
            )
            return off if is_needed else USUAL_ARGUMENTS
        on = self._on or USUAL_ARGUMENTS
        if self.wanted not in BUDGETS:
            return on
        for effort, control in _efforts(self.wanted):
            prompt = self._prompt({**on, **effort})
            if prompt is not None and prompt != self._prompt({**on, **control}):
                # What the user gave comes last, and wins.
                self.effort = None if effort.keys() & self.given.keys() else self.wanted
                return {**on, **effort}
        if self.marks is not None or self._on:
            self.problems.append(
                f"The chat template has no effort called {self.wanted}, so the model thinks at its "
                "usual effort. --template-arg can give one of the template's own."
            )
        return on

    def _check_given(self) -> None:
        for name, value in self.given.items():
            if _RESERVED.fullmatch(name):
                raise UsageError(f"--template-arg cannot set {name}: it is not the template's own.")
            without = {key: x for key, x in self.arguments.items() if key != name}
            if self._prompt(without) is not None:
                try:
                    rendered(self.source, as_dicts(_QUESTION), self.arguments)
                except TemplateError as error:
                    raise UsageError(
                        f"The chat template refuses --template-arg {name}={value}: {error}"
                    ) from error
            # A switch that is given at the template's default still overrides ours.
            others = (without, {**without, **self._off}) if name in self._off else (without,)
            if all(
                self._prompt(other, turns) == self._prompt(self.arguments, turns)
                for other in others
                for turns in _SAMPLES
            ):
                self.problems.append(
                    f"--template-arg {name}={value} changes nothing in the prompt: the template "
                    "does not use it, or has that value by default."
                )

    def _check_switch(self) -> None:
        if self.wanted == "off" and self.is_on:
            self.problems.append(
                "--thinking off did not close the thought in this chat template's prompt, so the "
                "model is free to think, and is given the budget for it."
            )
        elif self.wants_thought and self.marks is None and not self._on:
            self.problems.append(
                f"--thinking {self.wanted} changes nothing in the prompt: the chat template has no "
                "switch and no marks for a thought. The model thinks only if it does so unasked."
            )
        elif self.wants_thought and not self.is_on:
            self.problems.append(
                f"--thinking {self.wanted} did not hold: the chat template's prompt leaves no room "
                "for a thought. The scores are those of a model that does not think."
            )


def _efforts(level: str) -> Iterator[tuple[Arguments, Arguments]]:
    """Each way to ask for an effort, with arguments that render the same if it is ignored."""
    for name in ("reasoning_effort", "reasoning_strength"):
        # Not the default effort, which may well be this one.
        yield {name: level}, {name: "unknown"}
    yield {f"{level}_effort": True}, {}
    yield {"thinking_budget": BUDGETS[level]}, {}
