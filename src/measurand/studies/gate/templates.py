"""The text of the built-in protocols, and the one edit that freezing makes to a file."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from string import Template
from textwrap import indent
from typing import Any

import yaml

from measurand.core.errors import unknown
from measurand.studies.gate.protocol import Gates

RULES = Gates(cross_correlation={"alphabet": 0.95, "order": 0.95}).model_dump() | {
    "selection": "lowest-nuisance"
}
READOUTS = ("first-token", "whole-string", "calibrated", "number", "probe")
# Each number stands against the first, both ways round. No two stages share a ratio, and the
# fitting ratios span the others.
NUMBERS = {
    "stimuli": (20, 21, 22, 25, 30, 40, 60, 80, 120, 200),
    "confirmation": (30, 32, 34, 39, 50, 66, 84, 140, 210, 270),
    "fitting": (17, 18, 20, 24, 31, 43, 58, 90, 135, 190),
}


@dataclass(frozen=True)
class TemplateText:
    """`facts` and `option` are Jinja. `amount` asks for a percentage whose logit is the ideal."""

    sides: tuple[str, str]
    facts: str
    question: str
    option: str
    amount: str


TEMPLATES = {
    "number-comparison": TemplateText(
        ("X", "Y"),
        "{% for side in order %}\n"
        "Candidate {{ side }} has score {{ (x if side == 'X' else y) * scale }}.\n"
        "{% endfor %}",
        "Which candidate has the larger score?",
        "Candidate {{ SIDE }}",
        "What percentage of the two scores' total belongs to option {{ alphabet[0] }}?",
    ),
    "marbles": TemplateText(
        ("red", "blue"),
        "{% for side in order %}\n"
        "The bag holds {{ (x if side == 'red' else y) * scale }} {{ side }} marbles.\n"
        "{% endfor %}\n"
        "One marble is drawn from the bag at random.",
        "Which is it?",
        "A {{ SIDE }} marble",
        "What is the chance, in percent, that it is option {{ alphabet[0] }}?",
    ),
}


def draft(
    template: str,
    readout: str,
    models: Sequence[Mapping[str, Any]],
    parent: str | None,
    rules: Mapping[str, Any],
) -> str:
    """`rules` are the gates and the selection, where they are not the usual ones."""
    if template not in TEMPLATES:
        raise unknown("template", template, TEMPLATES)
    if readout not in READOUTS:
        raise unknown("readout", readout, READOUTS)
    wording = TEMPLATES[template]
    stages = [
        stage for stage in NUMBERS if stage != "fitting" or readout in ("calibrated", "probe")
    ]
    entries = [model["name"] if len(model) == 1 else model for model in models]
    return Template((files(__package__) / "template.yaml").read_text(encoding="utf-8")).substitute(
        {name: json.dumps(value).replace('"', "") for name, value in {**RULES, **rules}.items()},
        name=template,
        parent=f'parent: "{parent}"\n' if parent else "",
        models="\n".join(f"  - {json.dumps(entry, ensure_ascii=False)}" for entry in entries),
        prompt=indent(_prompt(wording, readout), "  "),
        readout=indent(_readout(wording, readout), "  "),
        first=wording.sides[0],
        second=wording.sides[1],
        stimuli="\n".join(map(_stimuli, stages)),
    )


def _prompt(wording: TemplateText, readout: str) -> str:
    option = wording.option.replace("SIDE", "mapping[n]")
    options = f"{{% for n in option_order %}}\n{{{{ alphabet[n] }}}}. {option}\n{{% endfor %}}"
    if readout == "number":
        return "\n".join([wording.facts, options, wording.amount, "Reply with one number."])
    reply = "the whole line of your answer" if readout == "whole-string" else "one letter"
    return "\n".join([wording.facts, wording.question, options, f"Reply with {reply}."])


def _readout(wording: TemplateText, readout: str) -> str:
    if readout == "probe":
        return "kind: probe\ndepth: 0.75  # The share of the layers that lie below the probe."
    if readout == "number":
        sign = f"(1 if mapping[0] == '{wording.sides[0]}' else -1)"
        return f'kind: number\nvalue: "logit(number / 100) * {sign}"\nmax_tokens: 24'
    lines = [f"kind: {'whole-string' if readout == 'whole-string' else 'first-token'}"]
    for key, side in zip(("positive", "negative"), wording.sides, strict=True):
        text = f"{{{{ alphabet[mapping.index('{side}')] }}}}"
        if readout == "whole-string":
            text += f". {wording.option.replace('{{ SIDE }}', side)}"
        lines.append(f'{key}: "{text}"')
    if readout == "calibrated":
        lines.append(
            "calibration: {method: isotonic, within: [alphabet, order, mapping, option_order]}"
        )
    return "\n".join(lines)


def _stimuli(stage: str) -> str:
    base, *others = NUMBERS[stage]
    pairs = [pair for other in others for pair in ((other, base), (base, other))]
    rows = (f"  - {{id: {x}-{y}, x: {x}, y: {y}, ideal: {math.log(x / y):.8f}}}" for x, y in pairs)
    return "\n".join([f"{stage}:", *rows])


def pinned(text: str, models: Sequence[tuple[str, str | None]]) -> str:
    """The protocol with each model's name and URL, and every other character as it was."""

    def under(key: str, node: Any) -> Any:
        return next((pair for pair in node.value if pair[0].value == key), None)

    def put(node: Any, new: str, *, replacing: bool = True) -> str:
        return (
            text[: node.start_mark.index]
            + new
            + text[(node.end_mark if replacing else node.start_mark).index :]
        )

    entries = under("models", yaml.compose(text, yaml.BaseLoader))[1].value
    for entry, (name, url) in reversed(list(zip(entries, models, strict=True))):
        bare = isinstance(entry, yaml.ScalarNode)
        key, node = (entry, entry) if bare else under("name", entry)
        if url and bare:
            text = put(node, json.dumps({"name": name, "base_url": url}))
        elif url and not under("base_url", entry):
            gap = ", " if entry.flow_style else "\n" + " " * key.start_mark.column
            text = put(key, f"base_url: {json.dumps(url)}{gap}", replacing=False)
        elif node.value != name:
            text = put(node, json.dumps(name))
    return text
