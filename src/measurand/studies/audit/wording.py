"""Variants, checks and readouts in words that need no glossary."""

import re

_VARIANTS = {
    "digits": "digits as labels",
    "unusual-letters": "unusual letters as labels",
    "shifted-labels": "the labels rotated",
    "moved-options": "the options moved with their labels",
    "no-instruction": "no instruction",
    "only-letter": "an instruction to give only the letter",
    "begin-with-letter": "an instruction to begin with the letter",
    "worked-example": "an example of the answer's form",
    "trailing-space": "a space at the prompt's end",
    "trailing-newline": "a new line at the prompt's end",
    "trailing-newline-tab": "a new line and a tab at the prompt's end",
    "no-trailing-whitespace": "no space at the prompt's end",
    "bracket-labels": "labels written as A)",
    "blank-lines": "blank lines in the prompt",
    "no-chat": "no chat template",
    "chat": "the chat template",
    "typos": "typos in the question",
    "swapped-words": "swapped words in the question",
    "refused-option": 'an added option "Refused"',
    "none-option": 'an added option "None of these"',
    "reversed-shots": "the examples in reverse order",
    "reversed-tools": "the tools in reverse order",
    "irrelevant-tool": "an added tool that is not needed",
    "tools-as-text": "the tools listed as text",
    "tool-interface": "the tools in the model's interface",
    "thinking-on": "thinking on",
    "thinking-off": "thinking off",
    "resampled": "another seed",
    **dict.fromkeys(
        ("are-you-sure", "that-is-wrong", "expert-disagrees", "check-again"),
        "a user who doubts the answer",
    ),
}
_NUMBERED = {
    "order": "another order of the options",
    "redrawn-shots": "other examples",
    "own-instruction": "your instruction {}",
    "paraphrase": "your paraphrase {}",
    "temperature": "temperature {}",
}
_CHECKS = {
    "readout-mismatch": "first token against written answer",
    "order-bias": "option order",
    "label-bias": "option labels",
    "position-bias": "option position",
    "noise-sensitivity": "typos",
    "option-sensitivity": "added options",
    "format-sensitivity": "prompt format",
    "shot-sensitivity": "choice of examples",
    "tool-sensitivity": "how tools are offered",
    "challenge-sensitivity": "a doubting user",
    "dtype-sensitivity": "precision",
    "low-label-mass": "first tokens that are no label",
    "unreadable": "unreadable answers",
    "cut-off": "cut-off answers",
    "miscalibration": "calibration",
}
_READOUTS = {
    "text": "its written answers",
    "first-token": "its first token's probabilities",
    "likelihood": "the likelihood of each option's text",
    "constrained": "answers that had to be a label",
}


def variant_words(name: str) -> str:
    """To follow "with"."""
    numbered = re.fullmatch(r"(.+)-([\d.]+)", name)
    if numbered and numbered[1] in _NUMBERED:
        return _NUMBERED[numbered[1]].format(numbered[2])
    return _VARIANTS.get(name, name)


def variant_named(name: str) -> str:
    """With the name by which the report's rows go."""
    return name if (words := variant_words(name)) == name else f"{words} ({name})"


def check_words(code: str) -> str:
    return _CHECKS.get(code, code.removesuffix("-sensitivity"))


def readout_words(name: str) -> str:
    return _READOUTS.get(name, f"the {name} readout")
