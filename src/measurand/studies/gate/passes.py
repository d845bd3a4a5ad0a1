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
from measurand.core.records import Candidate, Context, Item, Prompt
from measurand.prompts.render import Variant, leads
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
        for side in (left, right):
            if isinstance(side, str) and value_of(side) is not None:
                raise TypeError(f"{side!r} is text, and is multiplied. Write it as a number")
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
    variant = Variant(chat=protocol.chat, system=protocol.system, prefill=protocol.prefill or "")
    passes: dict[Stage, list[Pass]] = {stage: [] for stage in STAGES}
    for stage in STAGES:
        for name, stimulus in protocol.of(stage).items():
            for chosen in product(*protocol.levels.values()):
                levels = dict(zip(protocol.levels, chosen, strict=True))
                variables = protocol.variables(stimulus, chosen)
                text, *sides = (_filled(k, t.render, variables, name) for k, t in templates.items())
                if sides and (sides[0] == sides[1] or not all(map(str.strip, sides))):
                    raise UsageError(f"The readout's sides are {sides} on the stimulus {name}.")
                asked = text, variant.context("", (), text), tuple(sides)
                passes[stage].append(Pass(stage, name, stimulus.ideal, levels, variables, *asked))
    _check(passes, protocol)
    return passes


def value_reader(protocol: Protocol) -> Callable[[float, Mapping[str, Any], str], float]:
    """From the number that was written to a margin. NaN where there is none, as for logit(1)."""
    expression = _compiled("readout.value", _JINJA.compile_expression, protocol.readout.value)

    def evaluate(variables: Mapping[str, Any]) -> float:
        try:
            value = expression(variables) + 0
        except (ArithmeticError, ValueError):
            return math.nan
        return math.nan if isinstance(value, complex) else float(value)

    def read(number: float, variables: Mapping[str, Any], stimulus: str) -> float:
        return float(_filled("readout.value", evaluate, {**variables, "number": number}, stimulus))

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


def _check(passes: Mapping[Stage, Sequence[Pass]], protocol: Protocol) -> None:
    """Refuse a design in which a gate could not fail, or confirmation would be no new test."""
    first: dict[object, Pass] = {}
    for pass_ in (pass_ for stage in STAGES for pass_ in passes[stage]):
        other = first.setdefault((pass_.text, pass_.sides), pass_)
        if other.stage != pass_.stage:
            raise UsageError(
                f"The stimulus {pass_.stimulus} under '{pass_.stage}' gives a prompt that "
                f"{other.stimulus} under '{other.stage}' gives too. It must be unseen."
            )
        if other.ideal != pass_.ideal:
            raise UsageError(
                f"The stimuli {other.stimulus} and {pass_.stimulus} have different ideals and give "
                "the same prompt. Use their fields in the prompt."
            )
    for factor in protocol.levels:
        texts: dict[object, set[str]] = {}
        for pass_ in passes["stimuli"]:
            others = tuple(level for name, level in pass_.levels.items() if name != factor)
            texts.setdefault((pass_.stimulus, others), set()).add(pass_.text)
        if all(len(prompts) == 1 for prompts in texts.values()):
            raise UsageError(
                f"The factor {factor} changes no prompt, so its gate could not fail. Use it in the "
                "prompt, or remove it."
            )
    if protocol.readout.kind == "number":
        read, sample = value_reader(protocol), passes["stimuli"][0]
        values = {read(x, sample.variables, sample.stimulus) for x in (0.3, 0.6, 3, 30, 60)}
        if len(set(filter(math.isfinite, values))) < 2:
            raise UsageError("The protocol's readout.value must change with 'number'.")


def trial_of(pass_: Pass, protocol: Protocol) -> Trial:
    kind, context, sides = protocol.readout.kind, pass_.context, pass_.sides
    readouts: dict[str, Readout] = {
        "first-token": FirstToken(single=True),
        "whole-string": Likelihood(),
        "number": Text(protocol.readout.max_tokens),
        "probe": HiddenState(protocol.readout.depth),
    }
    item = Item(pass_.stimulus, pass_.text, kind="number")
    if sides:
        options = ("the positive side", "the negative side") if kind == "first-token" else sides
        item = Item(
            pass_.stimulus, pass_.text, options, int(pass_.ideal < 0) if pass_.ideal else None
        )
    prompt = Prompt(
        context,
        item,
        labels=sides if kind == "first-token" else (),
        order=tuple(range(len(sides))),
        candidates=tuple(Candidate(context, leads(context)[0], side) for side in sides),
        prefill=protocol.prefill or "",
    )
    variant = ", ".join(f"{name} {level}" for name, level in pass_.levels.items())
    factors = factors_of(pass_.stage, variant, chat=protocol.chat) | {"ideal": pass_.ideal}
    factors |= {f"level_{name}": level for name, level in pass_.levels.items()}
    return Trial(protocol.name, factors, prompt, readouts[kind])
