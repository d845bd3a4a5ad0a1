"""A bound on an estimate, as written after --require: accuracy[topic=billing].low>=85%."""

import math
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from measurand.core.errors import UsageError, unknown
from measurand.core.records import Estimate

# As a label's value, it stands for each of its values.
EACH = "*"
ENDS = ("value", "low", "high")
_SIGNS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_END = r"(?:\.(?P<{}>[a-z]\w*))?"
_WRITTEN = re.compile(
    rf"(?P<name>[a-z][\w-]*){_END.format('early_end')}\s*(?:\[(?P<labels>.*)\])?{_END.format('end')}"
    r"\s*(?P<sign>[<>]=?)\s*(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(?P<percent>%?)",
    re.IGNORECASE | re.DOTALL,
)
# A value may hold commas, so only one that another label follows divides them.
_NEXT_LABEL = re.compile(r",(?=[^,=]+=)")
_SHARE = re.compile(r"accuracy|_rate$|^pass_|^(prompt|instruction)_(strict|loose)$|_mass$|_share$")


@dataclass(frozen=True)
class Requirement:
    """`end` is the field of the estimate that is held against the `bound`."""

    text: str
    name: str
    labels: Mapping[str, str]
    end: str
    sign: str
    bound: float

    @classmethod
    def parse(cls, given: str) -> Self:
        text = given.strip().replace("\u2265", ">=").replace("\u2264", "<=")
        if not (parts := _WRITTEN.fullmatch(text)):
            raise UsageError(
                f"--require {given!r}: write an estimate, then >=, <=, > or <, then a number, as "
                'in "accuracy>=0.85" or "accuracy[topic=billing].low>=80%". Keep the quotes, '
                "since a shell takes > for a redirection."
            )
        end = (parts["end"] or parts["early_end"] or "value").lower()
        if end not in ENDS:
            raise unknown("end of an interval", end, ENDS[1:])
        bound = float(parts["number"]) / (100 if parts["percent"] else 1)
        labels = _labels(parts["labels"] or "", text)
        parsed = cls(text, parts["name"].lower(), labels, end, parts["sign"], bound)
        if parsed.is_share and abs(bound) > 1:
            advice = f"Write {bound / 100:g} or {bound:g}%." if abs(bound) <= 100 else ""
            advice = "" if parts["percent"] else advice
            raise UsageError(f"--require {text!r}: {parsed.name} is at most 1. {advice}".strip())
        return parsed

    @property
    def is_share(self) -> bool:
        return bool(_SHARE.search(self.name))

    @property
    def is_floor(self) -> bool:
        return self.sign.startswith(">")

    def holds_for(self, number: float) -> bool:
        """A mean that is the bound but for rounding, such as 17/20, equals it."""
        is_equal = math.isclose(number, self.bound, rel_tol=1e-9, abs_tol=1e-12)
        return bool(_SIGNS[self.sign](self.bound if is_equal else number, self.bound))

    def covers(self, estimate: Estimate) -> bool:
        return estimate.name == self.name and all(
            label in estimate.by and value in (EACH, estimate.by[label])
            for label, value in self.labels.items()
        )


def _labels(written: str, text: str) -> dict[str, str]:
    labels = {}
    for pair in _NEXT_LABEL.split(written) if written.strip() else ():
        label, equals, value = (part.strip() for part in pair.partition("="))
        if not (label and equals) or label in labels:
            raise UsageError(
                f"--require {text!r}: name each label once, with its value, as in "
                "[task=gsm8k] or [topic=billing, check=polite]."
            )
        is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
        labels[label] = value[1:-1] if is_quoted else value
    return labels
