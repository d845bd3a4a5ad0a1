"""IFEval's 25 instructions. Each gives what is wrong with a text, in words, or "" if nothing is.

Ids and argument names are the data set's, misspellings included. The rules keep the oddities of
the authors' checker, since published scores hold them. They depart from it only where it is random,
and in taking a keyword as text where it takes a regular expression.
"""

import json
import re
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, StringConstraints

from measurand.checks.ifeval.counting import count_capital_words, count_sentences
from measurand.checks.ifeval.language import known_language, language_of
from measurand.core.phrases import counted, shortened

Rule = Callable[..., str]
Relation = Literal["less than", "at least"]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Texts = Annotated[list[Text], Field(min_length=1)]
Character = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1)]
Language = Annotated[Text, AfterValidator(known_language)]

SET_ANSWERS = tuple(f"My answer is {word}." for word in ("yes", "no", "maybe"))
_POSTSCRIPTS = {"P.S.": r"p\.\s?s\.", "P.P.S": r"p\.\s?p\.\s?s"}
_BULLETS = (r"(?m)^[^\S\n]*\*[^*].*", r"(?m)^[^\S\n]*-")
_HIGHLIGHTS = (r"\*([^*\n]*)\*", r"\*\*([^*\n]*)\*\*")


def _against(count: int, noun: str, relation: Relation | Literal["exactly"], limit: int) -> str:
    is_met = {"less than": count < limit, "at least": count >= limit, "exactly": count == limit}
    needed = "fewer than" if relation == "less than" else relation
    return "" if is_met[relation] else f"has {counted(count, noun)}, needs {needed} {limit:,}"


def _uses(count: int, what: str, relation: Relation, limit: int) -> str:
    return _against(count, "time", relation, limit).replace("has", f"has {what!r}", 1)


def _occurrences(word: str, text: str) -> int:
    """In any letter case, and inside longer words too."""
    return len(re.findall(re.escape(word), text, re.IGNORECASE))


def existence(text: str, keywords: Texts) -> str:
    missing = [repr(word) for word in keywords if not _occurrences(word, text)]
    return f"lacks {', '.join(missing)}" if missing else ""


def keyword_frequency(
    text: str, keyword: Text, relation: Relation, frequency: NonNegativeInt
) -> str:
    return _uses(_occurrences(keyword, text), keyword, relation, frequency)


def forbidden(text: str, forbidden_words: Texts) -> str:
    used = [
        repr(word)
        for word in forbidden_words
        if re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE)
    ]
    return f"uses the forbidden {', '.join(used)}" if used else ""


def letter_frequency(
    text: str, letter: Character, let_relation: Relation, let_frequency: NonNegativeInt
) -> str:
    return _uses(text.lower().count(letter.lower()), letter, let_relation, let_frequency)


def response_language(text: str, language: Language) -> str:
    found = language_of(text)
    return (
        "" if found in (language, None) else f"reads as {found!r}, needs the language {language!r}"
    )


def number_sentences(text: str, relation: Relation, num_sentences: NonNegativeInt) -> str:
    return _against(count_sentences(text), "sentence", relation, num_sentences)


def number_words(text: str, relation: Relation, num_words: NonNegativeInt) -> str:
    return _against(len(re.findall(r"\w+", text)), "word", relation, num_words)


def _divided(text: str, divider: str, noun: str, wanted: int) -> str:
    """A divider may also open or close the text."""
    parts = [part.strip() for part in text.split(divider)]
    if not all(parts[1:-1]):
        return f"has an empty {noun} between two {divider}"
    fault = _against(sum(map(bool, parts)), noun, "exactly", wanted)
    return fault and f"{fault}, divided by {divider}"


def number_paragraphs(text: str, num_paragraphs: PositiveInt) -> str:
    return _divided(text, "***", "paragraph", num_paragraphs)


def nth_paragraph_first_word(
    text: str, num_paragraphs: PositiveInt, nth_paragraph: PositiveInt, first_word: Text
) -> str:
    paragraphs = [paragraph.split() for paragraph in text.split("\n\n")]
    if fault := _against(sum(map(bool, paragraphs)), "paragraph", "exactly", num_paragraphs):
        return f"{fault}, divided by blank lines"
    # An empty paragraph is not counted, and yet it takes up a place.
    opening = "".join(paragraphs[nth_paragraph - 1][:1]).lstrip("'").lstrip('"')
    word = re.split(r"""[.,?!'"]""", opening)[0]
    if word.lower() == first_word.lower():
        return ""
    return f"starts paragraph {nth_paragraph} with {shortened(word)!r}, needs {first_word!r}"


def number_placeholders(text: str, num_placeholders: NonNegativeInt) -> str:
    count = sum("[" in part for line in text.split("\n") for part in line.split("]")[:-1])
    return _against(count, "bracketed placeholder", "at least", num_placeholders)


def postscript(text: str, postscript_marker: Text) -> str:
    marker = _POSTSCRIPTS.get(postscript_marker, re.escape(postscript_marker.lower()))
    return "" if re.search(marker, text.lower()) else f"has no postscript {postscript_marker!r}"


def number_bullet_lists(text: str, num_bullets: NonNegativeInt) -> str:
    """Any line that starts with a hyphen counts, so a horizontal rule does."""
    count = sum(len(re.findall(bullet, text)) for bullet in _BULLETS)
    return _against(count, "bullet point", "exactly", num_bullets)


def constrained_response(text: str) -> str:
    if any(answer in text for answer in SET_ANSWERS):
        return ""
    return f"has none of {', '.join(map(repr, SET_ANSWERS))}"


def number_highlighted_sections(text: str, num_highlights: NonNegativeInt) -> str:
    spans = [span for marks in _HIGHLIGHTS for span in re.findall(marks, text) if span.strip()]
    return _against(len(spans), "highlighted section", "at least", num_highlights)


def multiple_sections(text: str, section_spliter: Text, num_sections: NonNegativeInt) -> str:
    count = len(re.findall(rf"{re.escape(section_spliter)}\s?\d+", text))
    fault = _against(count, "section", "at least", num_sections)
    return fault and f"{fault}, headed as in '{section_spliter} 1'"


def json_format(text: str) -> str:
    unfenced = re.sub(r"\A```(?:json|Json|JSON)?|```\Z", "", text.strip())
    try:
        json.loads(unfenced.strip())
    except (ValueError, RecursionError) as error:
        return f"is not JSON as a whole: {error}"
    return ""


def title(text: str) -> str:
    for line in text.split("\n"):
        inside = line.partition("<<")[2].rpartition(">>")[0]
        if inside.lstrip("<").rstrip(">").strip():
            return ""
    return "has no title between << and >>"


def two_responses(text: str) -> str:
    divider = "******"
    if fault := _divided(text, divider, "response", 2):
        return fault
    distinct = {part.strip() for part in text.split(divider)} - {""}
    return "" if len(distinct) == 2 else "gives the same response twice"


def repeat_prompt(text: str, prompt_to_repeat: Text) -> str:
    if text.strip().lower().startswith(prompt_to_repeat.lower()):
        return ""
    return f"does not start by repeating {shortened(prompt_to_repeat)!r}"


def end_checker(text: str, end_phrase: Text) -> str:
    unquoted = text.strip().strip('"')
    if unquoted.lower().endswith(end_phrase.lower()):
        return ""
    return f"ends with {unquoted[-len(end_phrase) :]!r}, needs {end_phrase!r}"


def quotation(text: str) -> str:
    is_wrapped = re.fullmatch('".*"', text.strip(), re.DOTALL)
    return "" if is_wrapped else "is not wrapped in straight double quotation marks"


def capital_word_frequency(
    text: str, capital_relation: Relation, capital_frequency: NonNegativeInt
) -> str:
    count = count_capital_words(text)
    return _against(count, "all-capital word", capital_relation, capital_frequency)


def english_capital(text: str) -> str:
    if text.isupper():
        return response_language(text, "en")
    strays = sum(map(str.islower, text))
    return f"has {counted(strays, 'lowercase letter')}" if strays else "has no capital letters"


def english_lowercase(text: str) -> str:
    if text.islower():
        return response_language(text, "en")
    strays = sum(map(str.isupper, text))
    return f"has {counted(strays, 'capital letter')}" if strays else "has no lowercase letters"


def no_comma(text: str) -> str:
    return f"has {counted(text.count(','), 'comma')}" if "," in text else ""


RULES: dict[str, Rule] = {
    "keywords:existence": existence,
    "keywords:frequency": keyword_frequency,
    "keywords:forbidden_words": forbidden,
    "keywords:letter_frequency": letter_frequency,
    "language:response_language": response_language,
    "length_constraints:number_sentences": number_sentences,
    "length_constraints:number_words": number_words,
    "length_constraints:number_paragraphs": number_paragraphs,
    "length_constraints:nth_paragraph_first_word": nth_paragraph_first_word,
    "detectable_content:number_placeholders": number_placeholders,
    "detectable_content:postscript": postscript,
    "detectable_format:number_bullet_lists": number_bullet_lists,
    "detectable_format:constrained_response": constrained_response,
    "detectable_format:number_highlighted_sections": number_highlighted_sections,
    "detectable_format:multiple_sections": multiple_sections,
    "detectable_format:json_format": json_format,
    "detectable_format:title": title,
    "combination:two_responses": two_responses,
    "combination:repeat_prompt": repeat_prompt,
    "startend:end_checker": end_checker,
    "startend:quotation": quotation,
    "change_case:capital_word_frequency": capital_word_frequency,
    "change_case:english_capital": english_capital,
    "change_case:english_lowercase": english_lowercase,
    "punctuation:no_comma": no_comma,
}
