"""Whether two mathematical answers are the same, and whether the rules can tell."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

from measurand.answers.math_forms import CLOCK, UNITS, Form, canonical, form_of
from measurand.answers.math_values import COMPARED, POSITIVE_POINTS, WORKING, TimedOut, Value
from measurand.answers.stated import Match

SAME, LIKELY = Match(True), Match(True, doubtful=True)
UNLIKELY, DIFFERENT = Match(False, doubtful=True), Match(False)
TIMED_OUT = Match(None)
_BEST_FIRST = (SAME, LIKELY, TIMED_OUT, UNLIKELY, DIFFERENT)
# A decimal of so many significant digits stands for the exact value that rounds to it.
ENOUGH_DIGITS = 6
_DECIMAL = re.compile(r"-?\d*\.\d+")
_SUM = re.compile(r"[a-zA-Z]+(?:[-+][a-zA-Z]+)+=")
_DEGREE = WORKING.divide(
    Decimal("3.141592653589793238462643383279502884197169399375105820974944592"), 180
)
# What an answer may have meant: a decimal comma, a list with no spaces, or a unit of one letter.
_OTHER_READINGS = (
    (re.compile(r"^(-?\d+),(?=\d+(?:$|[ %°]))"), r"\1."),
    (re.compile(r"(?<=\d),(?=\d{3})"), ", "),
    (re.compile(r"^([-\d.,/]+)(?: |\\[, ])+([mgshlLNJVWK](?:\^\d|[²³])?)$"), r"\1\\text{\2}"),
)


def match_math(stated: str, keys: Sequence[str]) -> Match:
    if any(_squeezed(stated) == _squeezed(key) for key in keys):
        return SAME
    return _best(_against(stated, key) for key in keys)


def same_math(one: str, other: str) -> bool:
    return bool(match_math(one, [other]).right)


def math_group(stated: str) -> Hashable:
    """Shared by equal answers, so that each need be compared only with those of its group."""
    try:
        return canonical(form_of(stated))
    except TimedOut:
        return _squeezed(stated)


def _squeezed(text: str) -> str:
    # The space of "1 1/2" counts.
    return re.sub(r"(?<!\d)\s+|\s+(?!\d)", "", text)


def _against(stated: str, key: str) -> Match:
    try:
        verdict = _compare(form_of(stated), form_of(key))
        if not verdict.right and any(
            _compare(form_of(one), form_of(other)).right
            for one, other in _other_readings(stated, key)
        ):
            return LIKELY
        # The mark may be an exclamation, and no factorial.
        if not verdict.right and stated == f"{key}!":
            return UNLIKELY
    except TimedOut:
        return TIMED_OUT
    return verdict


def _other_readings(stated: str, key: str) -> Iterator[tuple[str, str]]:
    for old, new in _OTHER_READINGS:
        if old.search(stated):
            yield old.sub(new, stated), key
        if old.search(key):
            yield stated, old.sub(new, key)
    if len(unit := form_of(key).unit) == 1 and stated.endswith(unit):
        yield stated.removesuffix(unit), key


def _best(verdicts: Iterable[Match]) -> Match:
    return min(verdicts, key=_BEST_FIRST.index, default=DIFFERENT)


def _worst(verdicts: Iterable[Match]) -> Match:
    return max(verdicts, key=_BEST_FIRST.index, default=SAME)


def _compare(stated: Form, key: Form) -> Match:
    if "=" in (stated.shape, key.shape):
        return _equations(stated, key)
    verdict = _unnamed(stated, key)
    if not (stated.name and key.name) or _stem(stated.name) == _stem(key.name):
        return verdict
    # x = 3 and y = 3 are two lines, but "Area = 3" may be "A = 3".
    are_variables = len(stated.name) == len(key.name) == 1
    return _worst([verdict, DIFFERENT if are_variables else LIKELY])


def _stem(name: str) -> str:
    """Roots may be numbered in any order."""
    return name.partition("_")[0]


def _equations(stated: Form, key: Form) -> Match:
    if stated.shape != key.shape:
        if key.shape == "=":
            return _compare(stated, key.parts[0]) if key.name and not stated.name else DIFFERENT
        # "a + b = 7" gives the 7 that was asked for. "x^2 + y^2 = 7" may be itself the answer.
        verdict = _compare(replace(stated.parts[0], name=stated.name), key)
        if stated.name or _SUM.match(stated.text):
            return verdict
        return _worst([verdict, UNLIKELY if stated.text.endswith("=0") else LIKELY])
    verdict = _relations(stated, key)
    if stated.name and key.name and (stated.name == key.name or "(" in stated.name + key.name):
        return _best([verdict, _compare(stated.parts[0], key.parts[0])])
    return verdict


def _relations(stated: Form, key: Form) -> Match:
    if stated.value and key.value:
        return Match(stated.value.rounded == key.value.rounded)
    return SAME if stated.text == key.text else UNLIKELY


def _unnamed(stated: Form, key: Form) -> Match:
    shapes = {stated.shape, key.shape}
    if shapes == {"list"}:
        return _lists(stated, key)
    if stated.parts and key.parts and (len(shapes) == 1 or shapes == {"list", "()"}):
        return _in_order(stated, key)
    if shapes <= {"value", "word", "unparsed"}:
        return _quantities(stated, key)
    if len(shapes) == 1:
        return _relations(stated, key)
    return UNLIKELY if shapes & {"unparsed", "word"} else DIFFERENT


def _in_order(stated: Form, key: Form) -> Match:
    if len(stated.parts) != len(key.parts):
        return DIFFERENT
    ours, theirs = (
        sorted(x.parts, key=lambda part: part.name) if _are_coordinates(x) else x.parts
        for x in (stated, key)
    )
    verdict = _worst(map(_compare, ours, theirs))
    # With no brackets and no names, "1, 2" may be a pair or two solutions.
    is_plain = stated.shape == key.shape or _are_coordinates(stated) or _are_coordinates(key)
    return _worst([verdict, SAME if is_plain else LIKELY])


def _are_coordinates(form: Form) -> bool:
    names = {_stem(part.name) for part in form.parts} - {""}
    return len(names) == len(form.parts) > 1


def _lists(stated: Form, key: Form) -> Match:
    if len(stated.parts) != len(key.parts):
        is_unsure = any(part.shape == "unparsed" for part in (*stated.parts, *key.parts))
        is_repeated = canonical(stated) == canonical(key)
        return UNLIKELY if is_unsure or is_repeated else DIFFERENT
    verdicts, left = [], list(key.parts)
    for part in stated.parts:
        against = [_compare(part, other) for other in left]
        verdicts.append(_best(against))
        del left[against.index(verdicts[-1])]
    verdict = _worst(verdicts)
    if _are_coordinates(stated) != _are_coordinates(key) and not _in_order(stated, key).right:
        return _worst([verdict, UNLIKELY])
    return verdict


def _quantities(stated: Form, key: Form) -> Match:
    """A unit on one side only is ignored. Units are not converted, but for % and degrees."""
    verdict = _amounts(stated, key)
    if stated.unit == key.unit:
        return verdict
    if stated.unit and key.unit:
        if stated.unit.startswith("base") or {stated.unit, key.unit} == {"am", "pm"}:
            return DIFFERENT
        if verdict.right and any(x.unit.startswith("unit") for x in (stated, key)):
            return verdict
        if verdict.right and stated.unit.removesuffix("s") == key.unit.removesuffix("s"):
            return verdict
        # 100 cm may be the key's 1 m, and 5 pieces its 5 apples.
        are_known = all(x.unit.partition("^")[0] in UNITS for x in (stated, key))
        return DIFFERENT if verdict.right and are_known else UNLIKELY
    marked, unmarked = (stated, key) if stated.unit else (key, stated)
    factor = {"percent": Decimal("0.01"), "deg": _DEGREE}.get(marked.unit)
    if factor and marked.value and unmarked.value:
        scaled = Value(tuple(WORKING.multiply(x, factor) for x in marked.value.parts))
        if scaled.rounded == unmarked.value.rounded:
            return _best([verdict, SAME if marked.unit == "percent" else LIKELY])
    return verdict


def _amounts(stated: Form, key: Form) -> Match:
    if stated.value and key.value:
        return _best([_values(stated.value, key.value), _rounds(stated, key), _rounds(key, stated)])
    if stated.text == key.text:
        return SAME
    if stated.shape == key.shape == "word":
        # AB may be the segment BA, and a phrase may be another's paraphrase.
        is_reversed = len(key.text) == 2 and stated.text == key.text[::-1]
        is_within = min(len(key.text), len(stated.text)) > 2 and (
            key.text in stated.text or stated.text in key.text
        )
        return Match(False, is_reversed or is_within)
    for clock, ratio in ((stated, key), (key, stated)):
        if CLOCK.fullmatch(clock.text) and ratio.value and not clock.unit:
            return _worst([LIKELY, _amounts(form_of(clock.text.replace(":", "/")), ratio)])
    # A number in words, or what the parser cannot read, may be the key all the same.
    is_prose = stated.shape == "word" and stated.text.isalpha() and len(stated.text) > 2
    return Match(False, is_prose or "unparsed" in (stated.shape, key.shape))


def _values(one: Value, other: Value) -> Match:
    if one.ratio and other.ratio:
        return Match(one.ratio == other.ratio)
    ours, theirs, positive = one.rounded, other.rounded, 2 * POSITIVE_POINTS
    if ours == theirs:
        return SAME
    if ours[:positive] != theirs[:positive]:
        return DIFFERENT
    # They differ only for negative variables: ln(x^2) and 2 ln(x), but also |x| and x.
    return LIKELY if any(ours[1::2] + theirs[1::2]) else UNLIKELY


def _rounds(decimal: Form, exact: Form) -> Match:
    """Whether the first is the second, rounded. A question may or may not allow that."""
    number = exact.value and exact.value.real
    if not number or not _DECIMAL.fullmatch(decimal.text):
        return DIFFERENT
    written = Decimal(decimal.text)
    _, digits, exponent = written.as_tuple()
    error = WORKING.subtract(written, number).copy_abs()
    if len(digits) < 2 or error > Decimal(f"0.5e{exponent}"):
        return DIFFERENT
    is_endless = len(COMPARED.normalize(number).as_tuple().digits) > COMPARED.prec // 2
    is_enough = len(digits) >= ENOUGH_DIGITS and is_endless and not _DECIMAL.fullmatch(exact.text)
    return LIKELY if is_enough else UNLIKELY
