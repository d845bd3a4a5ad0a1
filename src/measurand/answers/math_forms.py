"""Take a mathematical answer apart: its lists, intervals, equations, units, words and values."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from measurand.answers.languages import LETTER, pattern
from measurand.answers.math_notation import FUNCTIONS, for_parser, group_end, split, standard
from measurand.answers.math_values import WORKING, Value, value_of

MOST_CHARACTERS = 1000
MOST_BRACKETS = 100
UNITS = (
    *("mm", "cm", "m", "km", "in", "ft", "yd", "mi", "mg", "g", "kg", "lb", "ml", "l"),
    *("s", "min", "h", "day", "week", "month", "year", "mph", "am", "pm"),
    *("deg", "rad", "percent", "dollar", "cent", "euro", "unit"),
)
_SIGNS = {"°": "deg", "%": "percent", "\\$": "dollar", "€": "euro", "£": "lb", "¥": "yen"}
_SCALES = {"thousand": 3, "myriad": 4, "million": 6, "billion": 9}
SCALE = "|".join(f"{{math.{name}}}" for name in _SCALES)
_NAMED_UNIT = "|".join(f"{{math.{name}}}" for name in UNITS)
UNIT = (
    rf"(?:(?:{{math.square}}|{{math.cubic}}) ?)?(?:{_NAMED_UNIT}|m(?=/s))"
    rf"(?:(?:/| per )(?:{_NAMED_UNIT}|[hs]\b))?"
)
_POWER = r"(?:\^\{-?\d\})?"
_TRAILING_UNIT = (
    rf"(?<=[\w)}}\]]) ?(?P<unit>(?:[°%€] ?)?(?:\\text\{{(?:[^{{}}]|\{{\d\}})*\}}{_POWER}[ /]?)+"
    rf"|°[ ]?[CF]?|[%€]|(?<![\\a-z])(?:{UNIT}){_POWER}|(?<=\d ){LETTER}{{4,}}"
    rf"|(?<=\d)(?=[a-z]*[aeiou][a-z]*[aeiou]){LETTER}{{5,}}|\\pmod ?(?:\{{\d+\}}|\d+)"
    r"|(?<=\d)(?:st|nd|rd|th)|\^\{(?:\\text\{)?(?:st|nd|rd|th)\}+)$"
)
_LISTED = (
    r"(?:[,;] ?)?(?:\\text\{[ ,]*(?:{or}|{and}) ?\}|(?<= )(?=\w\w)(?:{or}|{and})(?= ))"
    r"|[,;]|\\cup|\\lor"
)
_RELATION = r"[=<>]|\\(?:le|ge|ne|in|approx)(?![a-z])"
_MIRRORED = {">": "<", r"\ge": r"\le"}
_NAME = re.compile(
    r"(?:m? ?\\(?:angle|triangle) ?)?(?:[a-zA-Z]+|\\(?!pi|infty)[a-zA-Z]+|\\text\{[^{}]*\})"
    r"(?:_\w|_\{[^{}]*\})?'*(?: ?\([\w, ]*\))?|\([a-z](?:, ?[a-z])+\)"
)
_VARIABLE = re.compile(r"[a-z]|\\(?:alpha|beta|theta|lambda|phi)")
_MATRIX = re.compile(
    r"(?P<factor>[^&]*?)[(\[]?\\begin\{(?:[pb]?matrix|array\}\{[lcr]*)\}(?P<rows>.*)"
    r"\\end\{\w+\}[)\]]?"
)
_BRACKETED = re.compile(r"(\\\{|\\langle|[(\[{])(.*?)(\\\}|\\rangle|[)\]}])")
_THOUSANDS = re.compile(r"(?<![\d,.])[1-9]\d{0,2}(?:,\d{3})+(?![\d,])")
_IN_BASE = re.compile(r"\(?(-?[\dA-F.]*\d[\dA-F.]*)\)?_\{?\(?(\d+)\)?\}?")
CLOCK = re.compile(r"[012]?\d:[0-5]\d")


@dataclass(frozen=True, slots=True)
class Form:
    """An answer, or a part of one.

    `shape` is "value", "word", "unparsed", "list" (in no order), "rows" (of a matrix), "ratio", a
    pair of brackets, or a relation's sign. A relation's `value` is the difference of its sides,
    scaled, and an equation's one part is its last side. `name` is the x of "x = 5".
    """

    shape: str
    text: str = ""
    value: Value | None = None
    parts: tuple["Form", ...] = ()
    unit: str = ""
    name: str = ""


@lru_cache(maxsize=4096)
def form_of(written: str) -> Form:
    """Raises `TimedOut`."""
    if len(written) > MOST_CHARACTERS or sum(map(written.count, "([{=")) > MOST_BRACKETS:
        return Form("unparsed", written)
    text = standard(written)
    if not re.search(r"[(\[]|\\\{", text):
        text = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)
    return _form(text)


def canonical(form: Form) -> Hashable:
    """The same for answers of equal value, whatever their units and names."""
    if form.shape == "list":
        return frozenset(map(canonical, form.parts))
    if form.name and form.shape == "=":
        return canonical(form.parts[0])
    if form.value:
        return form.shape, form.value.rounded
    return form.shape, form.text, tuple(map(canonical, form.parts))


def _form(text: str) -> Form:
    if (words := re.fullmatch(r"\\text\{([^{}]*)\}", text)) and re.search(r"[\d,]", words[1]):
        text = words[1].strip()
    if system := re.fullmatch(r"\\begin\{cases\}([^&]*)\\end\{cases\}", text):
        text = system[1].replace("\\\\", ",")
    members = [x for part in split(text, _LISTED)[0] if part for x in _both_signs(part)]
    if len(members) > 1:
        return _list([_form(member) for member in members])
    text = members[0] if members else text
    sides, signs = split(text, _RELATION)
    if signs and all(sides[1:]):
        return _relation(sides, signs)
    return _group(text) or _quantity(text)


def _both_signs(text: str) -> list[str]:
    if not re.search(r"\\(?:pm|mp)(?![a-z])", text) or text.startswith(("{", r"\{")):
        return [text]
    return [
        re.sub(r"\\mp(?![a-z])", minus, re.sub(r"\\pm(?![a-z])", plus, text))
        for plus, minus in ("+-", "-+")
    ]


def _list(members: Sequence[Form]) -> Form:
    flat = [x for member in members for x in (member.parts if member.shape == "list" else [member])]
    return Form("list", parts=tuple(flat))


def _relation(sides: list[str], signs: list[str]) -> Form:
    first, last = sides[0], sides[-1]
    is_named = bool(_NAME.fullmatch(first))
    if signs[-1] == r"\approx" and not (len(sides) == 2 and (is_named or not first)):
        return _relation(sides[:-1], signs[:-1]) if signs[1:] else _form(first)
    if set(signs) <= {"=", r"\in", r"\approx"}:
        result = _form(last)
        name = re.sub(r"\\text|[ {}]", "", first) if is_named else ""
        has_variables = result.value and len(result.value.parts) > 2
        if not first or (is_named and not has_variables):
            return replace(result, name=name)
        if not is_named and (start := value_of(for_parser(first))) and len(start.parts) == 2:
            return result
        difference = _difference(first, last, signed=False)
        return Form("=", _bare(f"{first}={last}"), difference, (result,), name=name)
    if set(signs) <= set(_MIRRORED):
        sides, signs = sides[::-1], [_MIRRORED[sign] for sign in reversed(signs)]
    if set(signs) <= set(_MIRRORED.values()) and (interval := _interval(sides, signs)):
        return interval
    relations = [
        Form(sign, _bare(f"{a}{sign}{b}"), _difference(a, b, signed=sign != r"\ne"))
        for a, sign, b in zip(sides, signs, sides[1:], strict=False)
    ]
    return _list(relations) if relations[1:] else relations[0]


def _interval(sides: list[str], signs: list[str]) -> Form | None:
    """As (1, 3] for 1 < x <= 3."""
    is_variable = [bool(_VARIABLE.fullmatch(side)) for side in sides]
    if is_variable == [True, False]:
        sides, signs = [r"-\infty", *sides], ["<", *signs]
    elif is_variable == [False, True]:
        sides, signs = [*sides, r"\infty"], [*signs, "<"]
    elif len(sides) != 3 or not is_variable[1]:
        return None
    brackets = ("(" if signs[0] == "<" else "[") + (")" if signs[1] == "<" else "]")
    return Form(brackets, parts=(_form(sides[0]), _form(sides[2])), name=sides[1])


def _difference(left: str, right: str, *, signed: bool) -> Value | None:
    """Scaled, since x + y = 1 is 2x + 2y = 2. Only a positive factor keeps an inequality."""
    value = value_of(for_parser(f"({left})-({right})"))
    if value is None or len(value.parts) == 2:
        return None
    scale = next(filter(None, value.parts))
    return Value(
        tuple(WORKING.divide(x, scale.copy_abs() if signed else scale) for x in value.parts)
    )


def _group(text: str) -> Form | None:
    if matrix := _MATRIX.fullmatch(text):
        factor = matrix["factor"].strip()
        rows = [
            tuple(_form(f"{factor}({x})" if factor else x) for x in split(row, "&")[0])
            for row in split(matrix["rows"], r"\\\\(?:\[\w+\])?")[0]
            if row
        ]
        if len(rows) == 1 or all(len(row) == 1 for row in rows):
            return Form("()", parts=sum(rows, ()))
        return Form("rows", parts=tuple(Form("()", parts=row) for row in rows))
    if (group := _BRACKETED.fullmatch(text)) and group_end(text, 0) == len(text):
        opening, inside, closing = group[1], group[2].strip(), group[3]
        if opening == r"\{" and (condition := re.match(r"[a-z][^,|:]*?(?:[|:]|\\mid)", inside)):
            return _form(inside[condition.end() :].strip())
        members = split(inside, ";" if ";" in inside else ",")[0]
        if "{" in opening or len(members) == 1:
            return _form(inside) if inside else Form("list")
        is_interval = len(members) == 2 and opening != r"\langle"
        return Form(opening + closing if is_interval else "()", parts=tuple(map(_form, members)))
    terms = split(text, ":")[0]
    return Form("ratio", parts=tuple(map(_form, terms))) if len(terms) > 2 else None


def _quantity(text: str) -> Form:
    if number := _IN_BASE.fullmatch(text):
        return replace(_single(number[1]), unit=f"base {number[2]}")
    unit = ""
    if currency := re.match(r"(-?)(\\\$|[€£¥]) ?", text):
        text, unit = currency[1] + text[currency.end() :], _SIGNS[currency[2]]
    trailing = pattern(_TRAILING_UNIT).search(text)
    amount = text[: trailing.start()] if trailing else ""
    is_angle = trailing and "°" in trailing[0] and re.search(FUNCTIONS, amount)
    if trailing is None or is_angle or not re.search(r"\d|\\pi", amount):
        return replace(_single(text), unit=unit)
    words = re.sub(r"\\text|[{}]", "", trailing["unit"]).strip()
    if pattern("{math.qualifiers}|{or}|{not}").search(words):
        return Form("unparsed", _bare(text))
    for name, zeros in _SCALES.items():
        if scale := pattern(f"{{math.{name}}}").match(words):
            amount, words = rf"({amount})\cdot 10^{{{zeros}}}", words[scale.end() :].strip()
    return replace(_single(amount), unit=_unit(words) or unit)


def _unit(words: str) -> str:
    for power, name in enumerate(("square", "cubic"), start=2):
        if prefix := pattern(f"{{math.{name}}}").match(words):
            words = f"{words[prefix.end() :]}^{power}"
    for name in sorted(UNITS, key=lambda name: name != "mph"):
        words = pattern(f"{{math.{name}}}").sub(name, words)
    for sign, name in _SIGNS.items():
        words = words.replace(sign, name)
    return re.sub(r"[ .]|^\^", "", words.replace(" per ", "/")).casefold()


def _single(text: str) -> Form:
    if text.startswith("{") and group_end(text, 0) == len(text):
        text = text[1:-1].strip()
    bare = _bare(text)
    spaced = re.sub(r"\\text|[{}]", "", text).strip()
    if bare == r"\emptyset" or pattern("{math.empty}").fullmatch(spaced):
        return Form("list")
    if bare == r"\mathbbR" or pattern("{math.reals}").fullmatch(spaced):
        return _form(r"(-\infty,\infty)")
    if re.fullmatch(r"[-+]?\\infty", bare) or CLOCK.fullmatch(bare):
        return Form("word", bare.lstrip("+0"))
    if letter := re.fullmatch(r"\(?([A-Z])\)?", bare):
        return Form("word", letter[1].casefold())
    if _is_word(text, bare):
        return Form("word", bare.casefold().strip("()."))
    # The parser drops primes and a number's subscript, and takes text for a variable.
    if not re.search(r"\d_|(?<!_)(?<!_\{)\\text|'|[^ -~°]", text):
        latex = for_parser(text)
        if value := value_of(latex):
            return Form("value", latex, value)
    return Form("unparsed", "".join(text.split()))


def _is_word(text: str, bare: str) -> bool:
    """A name or an ordering such as ACB, and not a product such as xy, abc or mgh."""
    if re.fullmatch(r"\\text\{[^{}]*\}", text):
        return True
    if not bare.isalpha():
        return False
    if bare.isupper() or not bare.isascii() or bare.casefold() == "no":
        return True
    is_run = "".join(sorted(bare)) in "abcdefghijklmnopqrstuvwxyz"
    return bool(re.search(r"(?=[a-zA-Z]{3}).*[aeiou]", text, re.IGNORECASE)) and not is_run


def _bare(text: str) -> str:
    return re.sub(r"\\text|[ {}]", "", text)
