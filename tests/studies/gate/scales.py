"""Fake models that read the built-in protocols' prompts, and have a margin of our choosing."""

import math
import re
from base64 import b64encode
from pathlib import Path
from typing import NamedTuple

import numpy as np

import measurand
from measurand.backends.protocol import (
    Distribution,
    Failure,
    Generate,
    Generated,
    Hidden,
    NextToken,
    Scored,
    State,
)
from tests.fakes import Fair

FILE = Path("protocol.yaml")
FIRST_SIDE = ("X", "red")


class Shown(NamedTuple):
    """`t` is the ideal, and `order` is 1 if the first side is stated first, and otherwise -1."""

    t: float
    order: int
    labels: dict[str, bool]
    numbers: tuple[int, ...]


def shown(text):
    facts = re.findall(r"(\w) has score (\d+)", text)
    facts = facts or [(side, n) for n, side in re.findall(r"holds (\d+) (\w+)", text)]
    (side, first), (_, second) = facts
    order = 1 if side in FIRST_SIDE else -1
    lines = re.findall(r"^(\w)\. \w+ (\w+)", text, re.MULTILINE)
    labels = {label: side in FIRST_SIDE for label, side in lines}
    return Shown(
        order * math.log(int(first) / int(second)), order, labels, (int(first), int(second))
    )


def chances(margin):
    return -np.logaddexp(0, -margin), -np.logaddexp(0, margin)


class Scaled(Fair):
    """Its margin for the first side is `margin(shown)`, by every readout. That may be a reply."""

    def __init__(self, name, margin):
        super().__init__()
        self.name, self.fingerprint, self.margin = name, name, margin

    def reply(self, request):
        seen = shown(request.context[-1].content)
        if isinstance(margin := self.margin(seen), Failure | Distribution):
            return margin
        own = {label: chances(margin)[not first] for label, first in seen.labels.items()}
        if isinstance(request, NextToken):
            return Distribution(tuple(own[label] for label in request.labels), "A")
        if isinstance(request, Generate):
            return Generated(f"{100 * math.exp(own[min(own)]):.1f}%", "end")
        if isinstance(request, Hidden):
            state = np.array([margin, seen.order, 1], "<f4")
            return State(b64encode(state.tobytes()).decode())
        return Scored(own[request.continuation[0]], 4, False)


def ideal(name="ideal"):
    return Scaled(name, lambda seen: 2 * seen.t)


def saturated():
    return Scaled("saturated", lambda seen: math.copysign(5, seen.t))


def order_biased():
    return Scaled("order-biased", lambda seen: seen.t + 0.5 * seen.order)


def frozen(*models, file=FILE, **options):
    measurand.gate_init(file, [model.name for model in models], **options)
    return measurand.gate_freeze(file, backends=models)


def screened(*models, **options):
    frozen(*models, **options)
    return measurand.gate_run(FILE, backends=models)


def edit(old, new, file=FILE):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new, 1))


def missed(result, model):
    (gates,) = (x["gates"] for x in result.details["models"] if x["model"] == model)
    return {(c["gate"], c["factor"]) for c in gates if c["level"] == "fail"}
