"""Find the field that holds a response's answer: a JSON value, or what a pair of tags encloses."""

import html
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from measurand.answers.languages import pattern
from measurand.answers.sentences import Span
from measurand.answers.slots import find_slots

MOST_CHARACTERS = 20_000
_PAIR = re.compile(r"""[{,]\s{0,40}(?P<quote>["'])(?P<name>[^"'\n]{1,40})(?P=quote) ?: ?""")
_VALUE = re.compile(
    r"""\s{0,9}(?:"(?P<text>(?:[^"\\]|\\.){0,2000})"|'(?P<python>[^'\n]{0,2000})'"""
    r"|\[(?P<list>[^\[\]{}]{0,2000})\]|(?P<null>null|None)|(?P<bare>[-\w.+]{1,60}))"
)
_INNER = re.compile(r"""\{\s{0,40}["'](?:value|number|amount|label|letter|text|name)["'] ?: ?""")
_LONE_OBJECT = re.compile(
    r"""(?:^\s{0,9}|```json\n)\{\s{0,9}"[^"]{3,40}" ?:[^{}]{1,2000}\}[\s`]{0,9}$"""
)
_TAG = re.compile(r"<(?P<name>[^\W\d][\w -]{0,30})>|\[(?P<capitals>[A-Z_ ]{1,30})\]")
_ENTITY = re.compile(r"&#?\w{2,8};")
_OTHER_TAGS = {
    "<|begin_of_box|>": "<|end_of_box|>",
    "[BEGIN FINAL RESPONSE]": "[END FINAL RESPONSE]",
}
# The names of such a field, from the surest to the least sure.
_NAMES = (
    r"{final} ?{answer}|{answer} {final}",
    r"(?:the |my |{endorsed} ?)?{answer}(?: {endorsed}| letter| choice| label| text)?",
    r"(?:(?:{final}|{endorsed}|selected|chosen|predicted) ?)?"
    r"(?:option|choice|letter|label|solution|result|prediction)|{endorsed} ?{option}|final",
)
_LATEX = re.compile(r"(?<!\\)\\(?=frac|boxed|beta|text|times|theta|tan|right|rho|neq|nu\b)")


@dataclass(frozen=True, slots=True)
class Field:
    """`content` is what `span` holds, with any escapes undone. It is empty for a null."""

    span: Span
    content: str


def answer_field(text: str) -> Field | None:
    """The last under the surest name. None if the response goes on to declare another answer."""
    fields = [(_rank(name), field) for name, field in (*_of_json(text), *_of_tags(text))]
    ranked = [(-rank, field.span, field) for rank, field in fields if rank is not None]
    if not ranked:
        # An object with one pair has nothing but the answer, whatever it calls it.
        is_lone = len(fields) == 1 and _LONE_OBJECT.search(text) and not find_slots(text)
        return fields[0][1] if is_lone else None
    least_sure, _, field = max(ranked, key=lambda entry: entry[:2])
    rest = text[field.span[1] :]
    # A "result" or a "solution" may be only a step on the way.
    reconsiders = pattern("{hesitates}|{retracts}").search(rest) and not rest.rstrip().endswith("}")
    if reconsiders or (-least_sure == len(_NAMES) - 1 and not text.rstrip().endswith("}")):
        return None if any(slot.rule != "correction" for slot in find_slots(rest)) else field
    return field


def is_answer_name(name: str) -> bool:
    return _rank(name) is not None


def _rank(name: str) -> int | None:
    words = re.sub(r"[_-]|(?<=[a-z])(?=[A-Z])", " ", name)
    return next((n for n, names in enumerate(_NAMES) if pattern(names).fullmatch(words)), None)


def _of_json(text: str) -> Iterator[tuple[str, Field]]:
    """By pairs and not by whole objects, which models often leave malformed or unfinished."""
    for pair in _PAIR.finditer(text):
        inner = _INNER.match(text, pair.end())
        if value := _VALUE.match(text, inner.end() if inner else pair.end()):
            form = value.lastgroup or ""
            content = "" if form == "null" else value[form]
            if form == "list":
                content = re.sub(r"""(?<!\w)["']|["'](?!\w)""", " ", content)
            yield pair["name"], Field(value.span(form), _unescaped(content))


def _unescaped(content: str) -> str:
    try:
        return str(json.loads('"' + _LATEX.sub(r"\\\\", content) + '"', strict=False))
    except ValueError:
        return content


def _of_tags(text: str) -> Iterator[tuple[str, Field]]:
    tags = {tag[0]: tag[tag.lastgroup or 0] for tag in _TAG.finditer(text)}
    pairs = [(name, tag, f"{tag[0]}/{tag[1:]}") for tag, name in tags.items()]
    pairs += [("answer", *pair) for pair in _OTHER_TAGS.items()]
    for name, opening, closing in pairs:
        if _rank(name) is None or (start := text.rfind(opening)) < 0:
            continue
        start += len(opening)
        end = text.find(closing, start, start + MOST_CHARACTERS)
        # A stop string may have taken the closing tag.
        if end < 0 and opening.startswith("<") and 0 < len(text) - start < 200:
            end = len(text)
        if end >= 0:
            yield (
                name,
                Field((start, end), _ENTITY.sub(lambda x: html.unescape(x[0]), text[start:end])),
            )
