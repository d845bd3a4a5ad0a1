"""A bound on an estimate, as written after --require: accuracy[topic=billing].low>=85%."""

import math
import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from measurand.core.errors import UsageError, unknown
from measurand.core.records import Estimate

# As a label's value, it stands for each of its values.
EACH = "*"
ENDS = ("value", "low", "high")
_SIGNS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_OTHER_SPELLINGS = {"lower": "low", "upper": "high"}
_END = r"(?:\.(?P<{}>[a-z]\w*))?"
_WRITTEN = re.compile(
    rf"(?P<name>[^\W\d][\w@ /-]*?){_END.format('early_end')}\s*(?:\[(?P<labels>.*)\])?"
    rf"\s*{_END.format('end')}\s*(?P<sign>[<>]\s*=?)\s*(?P<dollars>\$?)"
    r"(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d\d?)?)\s*(?P<unit>%|m?s|)",
    re.IGNORECASE | re.DOTALL,
)
# A value may hold commas, so only one that another label follows ends it, unless it is quoted.
_LABEL = re.compile(r"""([^=,]+)=\s*(?:(["'])(.*?)\2|(.*?))\s*(?:,(?=[^,=]+=)|\Z)""", re.DOTALL)
# The estimates that lie between -1 and 1, of which people think in percent.
_SHARE = re.compile(
    r"accuracy|^pass_|^(prompt|instruction)_(strict|loose)$|^always_|^order_"
    r"|_(rate|mass|share|gain)$"
)

_AMOUNT = re.compile(r"tokens|perplexity|^bits_|rating")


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
                "since a shell takes > for a redirection. Repeat the flag for several."
            )
        name = re.sub(r"[ -]+", "_", parts["name"].strip().lower())
        end = (parts["end"] or parts["early_end"] or "value").lower()
        unit = (parts["dollars"] + parts["unit"]).lower()
        bound = float(parts["number"]) / {"%": 100, "ms": 1000}.get(unit, 1)
        sign = "".join(parts["sign"].split())
        try:
            labels = _labels((parts["labels"] or "").strip())
            parsed = cls(text, name, labels, _OTHER_SPELLINGS.get(end, end), sign, bound)
            parsed._check(unit)
        except UsageError as error:
            raise UsageError(f"--require {text!r}: {error}") from None
        return parsed

    def _check(self, unit: str) -> None:
        """A bound on another scale than the estimate's would always fail, or always pass."""
        name, bound = self.name, self.bound
        if self.end not in ENDS:
            raise unknown("end of an interval", self.end, ENDS[1:])
        if self.is_share and abs(bound) > 1:
            is_percent = not unit and abs(bound) <= 100
            advice = f" Write {bound / 100:g} or {bound:g}%." if is_percent else ""
            raise UsageError(f"{name} is at most 1.{advice}")
        units = ("s", "ms") if name.startswith("latency") else ("$",) if name == "cost" else ()
        if not (units or _AMOUNT.search(name)):
            units = ("%",)
        if unit and unit not in units:
            raise UsageError(f"{name} is not measured in {unit}. Leave that out.")

    def spelled_as_in(self, estimates: Sequence[Estimate]) -> Self:
        """With the letter case that the estimates' labels have."""
        known = {label for estimate in estimates for label in estimate.by}
        labels = {}
        for given, value in self.labels.items():
            label = _spelling(given, known)
            labels[label] = _spelling(value, {x.by[label] for x in estimates if label in x.by})
        return replace(self, labels=labels)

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


def _labels(written: str) -> dict[str, str]:
    pairs = list(_LABEL.finditer(written))
    labels = {x[1].strip(): x[4] if x[3] is None else x[3] for x in pairs}
    names = {label.casefold() for label in labels} - {""}
    if "".join(x[0] for x in pairs) != written or len(names) < len(pairs):
        raise UsageError(
            "Name each label once, with its value, as in [task=gsm8k] or "
            "[topic=billing, check=polite]."
        )
    return labels


def _spelling(given: str, known: Iterable[str]) -> str:
    """Of two that differ only in case, neither is guessed."""
    alike = [x for x in known if x.casefold().split() == given.casefold().split()]
    return alike[0] if len(alike) == 1 else given
