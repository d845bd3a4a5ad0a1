"""A protocol's passes: each stimulus at every combination of the factors' levels."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from measurand.answers.numerals import value_of
from measurand.core.errors import UsageError
from measurand.core.hashes import context_as_objects
from measurand.core.records import Candidate, Context, Item, Message, Prompt
from measurand.prompts.render import SHOT_SEPARATOR, leads
from measurand.readouts.base import Readout
from measurand.readouts.first_token import FirstToken
from measurand.readouts.hidden import HiddenState
from measurand.readouts.likelihood import Likelihood
from measurand.readouts.text import Text
from measurand.runs.runner import Trial, factors_of
from measurand.studies.gate.protocol import STAGES, Protocol, Stage


class _Jinja(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*"})

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        # A quoted "21" times 3 would be 212121, with no error.
        for text in (
            side for side in (left, right) if isinstance(side, str) and value_of(side) is not None
        ):
            raise TypeError(f"{text!r} is text, and is multiplied. Write it as a number, unquoted")
        return left * right


def _printable(value: object) -> object:
    if value is None or callable(value):
        raise TypeError('it would print a blank value or a method. Write "" or level["key"]')
    return value


_JINJA = _Jinja(undefined=StrictUndefined, trim_blocks=True, finalize=_printable)
_JINJA.globals |= {"ln": math.log, "logit": lambda p: math.log(p / (1 - p))}


@dataclass(frozen=True)
class Pass:
    """`sides` are the positive and the negative reply, for a readout that compares two."""

    stage: Stage
    stimulus: str
    ideal: float
    levels: Mapping[str, str]
    variables: Mapping[str, Any]
    text: str
    context: Context
    sides: tuple[str, ...]

    def record(self) -> dict[str, Any]:
        """What the model is given and what is read, as it is frozen."""
        about = {"stage": self.stage, "stimulus": self.stimulus, "levels": self.levels}
        return {**about, "prompt": context_as_objects(self.context), "sides": self.sides}


def render_passes(protocol: Protocol) -> dict[Stage, list[Pass]]:
    """In the order of the stimuli, and then of the factors, the last changing fastest."""
    readout = protocol.readout
    sources = {"prompt": protocol.prompt}
    if readout.positive and readout.negative:
        sources |= {"readout.positive": readout.positive, "readout.negative": readout.negative}
    templates = {key: _compiled(key, _JINJA.from_string, text) for key, text in sources.items()}
    passes: dict[Stage, list[Pass]] = {stage: [] for stage in STAGES}
    for stage in STAGES:
        for name, stimulus in protocol.of(stage).items():
            for chosen in product(*protocol.levels.values()):
                levels = dict(zip(protocol.levels, chosen, strict=True))
                # The ideal is no variable, so that a prompt cannot give it away.
                variables = {f: protocol.levels[f][level] for f, level in levels.items()}
                variables |= stimulus.model_extra or {}
                text, *sides = (_filled(k, t.render, variables, name) for k, t in templates.items())
                if sides and (sides[0] == sides[1] or not all(map(str.strip, sides))):
                    raise UsageError(f"The readout's sides are {sides} on the stimulus {name}.")
                asked = text, _context(protocol, text), tuple(sides)
                passes[stage].append(Pass(stage, name, stimulus.ideal, levels, variables, *asked))
    _check(passes, protocol)
    return passes


def value_reader(protocol: Protocol) -> Callable[[float, Pass], float]:
    """From the number that was written to a margin. NaN where there is none, as for logit(1)."""
    expression = _compiled("readout.value", _JINJA.compile_expression, protocol.readout.value)

    def evaluate(variables: Mapping[str, Any]) -> float:
        try:
            value = expression(variables) + 0
        except (ArithmeticError, ValueError):
            return math.nan
        return math.nan if isinstance(value, complex) else float(value)

    def read(number: float, one: Pass) -> float:
        variables = {**one.variables, "number": number}
        return float(_filled("readout.value", evaluate, variables, one.stimulus))

    return read


def _compiled(key: str, compile_: Callable[[str], Any], source: str) -> Any:
    try:
        return compile_(source)
    except TemplateError as error:
        raise UsageError(f"The protocol's {key} is not valid Jinja: {error}.") from error


def _filled(key: str, fill: Callable[[Any], Any], variables: Mapping[str, Any], name: str) -> Any:
    try:
        return fill(variables)
    except Exception as error:  # A template can raise whatever its expressions do.
        raise UsageError(
            f"The protocol's {key} fails on the stimulus {name}: {error}. "
            f"Its variables are {', '.join(variables)}."
        ) from error


def _context(protocol: Protocol, text: str) -> Context:
    if not protocol.chat:
        last = f"{text} {protocol.prefill}" if protocol.prefill else text
        return SHOT_SEPARATOR.join(filter(None, [protocol.system, last]))
    turns = [Message("system", protocol.system)] if protocol.system else []
    turns.append(Message("user", text))
    return (*turns, Message("assistant", protocol.prefill)) if protocol.prefill else tuple(turns)


def _check(passes: Mapping[Stage, Sequence[Pass]], protocol: Protocol) -> None:
    """Refuse a design in which a gate could not fail, or confirmation would be no new test."""
    first: dict[object, Pass] = {}
    for one in (one for stage in STAGES for one in passes[stage]):
        other = first.setdefault((one.text, one.sides), one)
        if other.stage != one.stage:
            raise UsageError(
                f"The stimulus {one.stimulus} under '{one.stage}' gives a prompt that "
                f"{other.stimulus} under '{other.stage}' gives too. It must be unseen."
            )
        if other.ideal != one.ideal:
            raise UsageError(
                f"The stimuli {other.stimulus} and {one.stimulus} have different ideals and give "
                "the same prompt. Use their fields in the prompt."
            )
    for factor in protocol.levels:
        texts: dict[object, set[str]] = {}
        for one in passes["stimuli"]:
            others = tuple(level for name, level in one.levels.items() if name != factor)
            texts.setdefault((one.stimulus, others), set()).add(one.text)
        if all(len(own) == 1 for own in texts.values()):
            raise UsageError(
                f"The factor {factor} changes no prompt, so its gate could not fail. Use it in the "
                "prompt, or remove it."
            )
    if protocol.readout.kind == "number":
        values = {value_reader(protocol)(x, passes["stimuli"][0]) for x in (0.3, 0.6, 3, 30, 60)}
        if len(set(filter(math.isfinite, values))) < 2:
            raise UsageError("The protocol's readout.value must change with 'number'.")


def trial_of(one: Pass, protocol: Protocol) -> Trial:
    kind, context, sides = protocol.readout.kind, one.context, one.sides
    readouts: dict[str, Readout] = {
        "first-token": FirstToken(single=True),
        "whole-string": Likelihood(),
        "number": Text(protocol.readout.max_tokens),
        "probe": HiddenState(protocol.readout.depth),
    }
    item = Item(one.stimulus, one.text, kind="number")
    if sides:
        options = ("the positive side", "the negative side") if kind == "first-token" else sides
        item = Item(one.stimulus, one.text, options, int(one.ideal < 0) if one.ideal else None)
    prompt = Prompt(
        context,
        item,
        labels=sides if kind == "first-token" else (),
        order=tuple(range(len(sides))),
        candidates=tuple(Candidate(context, leads(context)[0], side) for side in sides),
        prefill=protocol.prefill or "",
    )
    variant = ", ".join(f"{name} {level}" for name, level in one.levels.items())
    factors = factors_of(one.stage, variant, chat=protocol.chat) | {"ideal": one.ideal}
    factors |= {f"level_{name}": level for name, level in one.levels.items()}
    return Trial(protocol.name, factors, prompt, readouts[kind])
