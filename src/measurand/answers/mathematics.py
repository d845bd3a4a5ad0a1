"""Read which expression a response gives as its answer. Never sees the key."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from measurand.answers.choosing import Candidate, choose
from measurand.answers.cues import denied, joint, supposed
from measurand.answers.languages import LETTER, pattern
from measurand.answers.math_comparing import match_math, same_math
from measurand.answers.math_forms import SCALE, UNIT
from measurand.answers.math_notation import FUNCTIONS, GREEK, SYMBOLS
from measurand.answers.number import read_number
from measurand.answers.refusal import refused
from measurand.answers.sentences import MOST_BOXED, REACH, Span, before, sentence_end, sentences
from measurand.answers.slots import Slot, find_slots
from measurand.answers.stated import Stated, answered, in_doubt, nothing
from measurand.core.records import Certainty, Status

MOST_LISTED = 20
# So much of a response's end is searched for its conclusion.
_TAIL = 2000
_DELIMITED = re.compile(
    r"\$\$((?:[^$\\]|\\.){1,500})\$\$|(?<!\\)\$((?:[^$\\\n]|\\.){1,300})\$(?!\d)"
    r"|\\\((.{1,300}?)\\\)|\\\[(.{1,500}?)\\\]"
    r"|\\begin\{(?:align|equation|gather|eqnarray)\*?\}(.{1,1000}?)\\end\{[aeg]\w+\*?\}",
    re.DOTALL,
)
_WORD = rf"(?![{SYMBOLS}]){LETTER}"
_TOKEN = re.compile(
    r"\\(?:text\w*|mbox|mathrm|begin|end)\{[^{}\n]*\}|\\[a-zA-Z]+|\\[^()\[\]\n]"
    rf"|\$?\d+(?:(?:[.:]| : )\d+)*|\.\d+"
    rf"|(?:sqrt|cbrt|abs|pi|inf(?:inity)?|{FUNCTIONS}|{GREEK})(?!{_WORD})"
    # A few letters are a product if they touch mathematics, and one letter may be a variable.
    rf"|(?<=[\d^*/+)])[a-zA-Z]{{2,3}}(?!{_WORD})|[a-zA-Z]{{2,3}}(?=[\^²³]|[*/+][\w(]| [-+=] )"
    rf"|[A-Z]{{2,6}}(?!{_WORD})|[a-zA-Z](?!{_WORD}|'[a-z])|[{SYMBOLS}]|[-+*/^_=<>|!%&,;(){{}}\[\]]"
)
_ENDS_OPERAND = re.compile(r"[\w)\]}°%]")
_LOOSE_END = re.compile(r"(?:[-+*/^_=<>&,;(\[{ ]|(?<=[\d)] )[aAI]$)+$")
_LEADS_IN = r"(?:[\s*_`\"':,]|(?={letter}{letter})(?:{filler}|{math.roughly})|[~≈])*".replace(
    "{letter}", LETTER
)
_SUFFIX = rf" ?(?:(?:{SCALE})(?: ?{UNIT})?|{UNIT}(?:\^\d|[²³])?)"
_CLOSES = r"[\s*_`\"'$.)\]]*(?:\w{1,12}[ *.]*)?"
_AROUND_BOX = re.compile(r"\\(?:boxed|fbox|framebox|q?quad|text)|\\[()\[\],; ]|[${}*]")
_NEXT_STEP = re.compile(
    r"\\\\(?![a-zA-Z]{2})|\\(?:Rightarrow|implies)|⇒|\\(?:begin|end)\{aligned\}"
)
_TOTAL = re.compile(r"(?:[a-zA-Z] ?[-+] ?)+[a-zA-Z] ?=|[a-z]{3,} ?=")
_RELATION = re.compile(r"[=<>≤≥]|\\[lg]eq?(?![a-z])")
_NUMBER = re.compile(r"[-$(]*\d[\d.,]*[%)]?")
_SUM = re.compile(r"[-+*/\u00d7\d.,$() ]+=")


@dataclass(frozen=True, slots=True)
class _Expression:
    """`span` is the mathematics itself, and `outer` has its delimiters and its unit too."""

    value: str
    span: Span
    outer: Span


def read_math(text: str, question: str = "", *, cut_off: bool = False) -> Stated:
    slots = [slot for slot in find_slots(text) if slot.asserted]
    # Only the last few bear on the choice.
    declared = sorted(
        [*_boxes(text, slots), *_declared(text, slots[-MOST_LISTED:], cut_off)],
        key=lambda candidate: candidate.span[1],
    )
    closing = [] if cut_off else _closing(text, question)
    chosen = choose(text, declared, _opening(text, cut_off), closing, same=same_math)
    if declared and chosen:
        return chosen
    word = None if cut_off else _word(text, slots)
    if chosen and not word:
        return chosen if chosen.rule == "opening" else refused(text) or chosen
    number = read_number(text, question, cut_off=cut_off)
    if word and number.status != Status.REFUSED:
        is_number = number.span and number.value and number.span[0] >= word[0]
        if not is_number:
            rule, certainty = (
                ("declared", Certainty.DECLARED) if slots else ("opening", Certainty.INFERRED)
            )
            return answered(rule, word, text[slice(*word)], certainty)
    return _whole_number(text, number, cut_off)


def _whole_number(text: str, number: Stated, cut_off: bool) -> Stated:
    """A number that was read alone, unless it is part of an expression."""
    if number.span is None or number.value is None:
        return number
    start, end = number.span
    if re.search(rf"[\\^_{{{SYMBOLS}]", text[max(0, start - 1) : start] + text[end : end + 1]):
        if cut_off:
            return nothing("no-number", cut_off=True)
        return in_doubt("partly-understood", number.span)
    return number


def _expression(text: str, start: int) -> _Expression | None:
    if delimited := _DELIMITED.match(text, start):
        span, end = delimited.span(delimited.lastindex or 0), delimited.end()
        # Two prices are no pair of delimiters.
        if re.match(r"\$[\d.,]+ [^\W\d]{2,}[ ,.]", delimited[0]):
            delimited = None
    if not delimited:
        span = start, (end := _bare_end(text, start))
    value = text[slice(*span)]
    # Of a derivation, the last step.
    if not re.search(r"matrix|array\}\{|cases", value):
        steps = [step for step in _NEXT_STEP.split(value) if step.strip()]
        value = steps[-1] if steps else ""
    value = value.strip().rstrip(".,")
    if not value or value.endswith("\\"):
        return None
    if suffix := pattern(_SUFFIX).match(text, end):
        value, end = f"{value} {suffix[0].strip()}", suffix.end()
        span = span if delimited else (start, end)
    return _Expression(value, span, (start, end))


def _bare_end(text: str, start: int) -> int:
    """Where mathematics with no delimiters gives way to words."""
    end, opened = start, list[int]()
    while end - start < MOST_BOXED:
        at = end + text.startswith(" ", end)
        token = _TOKEN.match(text, at)
        if token is None or (token[0] in ")]}" and not opened):
            break
        if end > start and not opened and _is_boundary(text, end, token):
            break
        if token[0] in ("(", "[", "{", "\\{"):
            opened.append(end)
        elif token[0] in (")", "]", "}", "\\}") and opened:
            opened.pop()
        end = token.end()
    written = _LOOSE_END.sub("", text[start : opened[0] if opened else end])
    # An exclamation mark that ends the sentence is more often no factorial.
    if re.fullmatch(r"\d+!", written) and int(written[:-1][:9]) > 20:
        written = written[:-1]
    is_word = re.fullmatch("[a-zA-Z]", written) and re.match(rf" {LETTER}{{2}}|'", text[end:][:3])
    return start if is_word else start + len(written)


def _is_boundary(text: str, end: int, token: re.Match[str]) -> bool:
    """After an operand: a comma and a space, a unit, a remark in brackets, or the Spanish "y"."""
    is_spaced = token.start() > end
    if token[0] in ",;":
        return not re.match(r"[-\w\\]", text[token.end() : token.end() + 1])
    if token[0] == "*" and not is_spaced:
        return bool(re.match(r"\*+(?:[\s.,]|$)", text[end : end + 4])) and text[end - 1] != " "
    if not _ENDS_OPERAND.match(text, end - 1):
        return False
    is_joint = is_spaced and pattern(r"(?:{and}|{or}) [^-+=<>^*/]").match(text, token.start())
    is_remark = is_spaced and token[0] == "(" and text[end - 1].isdigit()
    is_unit = text[end - 1].isdigit() and pattern(_SUFFIX + r"(?! ?[-+*/=(])").match(text, end)
    return bool(is_joint or is_remark or is_unit)


def _joint(text: str, first: _Expression, second: _Expression) -> str | None:
    if second.outer[0] - first.outer[1] > REACH // 2:
        return None
    between = " ".join(_AROUND_BOX.sub(" ", text[first.outer[1] : second.outer[0]]).split())
    # The next box may have a name, as in "x = [1] and y = [2]".
    between = re.sub(r" ?\b[a-zA-Z](?:_ ?\d)? ?=$", "", between)
    padded = f"{between} " if between.startswith(",") else f" {between} "
    return joint(padded, 0, len(padded)) if between else None


def _candidate(text: str, run: Sequence[_Expression], rule: str, final: bool = False) -> Candidate:
    """Joined by "and" they are one list. By "or" they are a hedge, unless each is a solution."""
    # In "m = 2, n = 3 and m + n = 5" the others lead up to the last.
    if _TOTAL.match(run[-1].value) and not _TOTAL.match(run[0].value):
        run = run[-1:]
    values = list(dict.fromkeys(expression.value for expression in run))
    span = run[0].span[0], run[-1].span[1]
    is_hedge = any(_joint(text, *pair) == "or" for pair in pairwise(run))
    are_solutions = all(
        _RELATION.search(x.value) or text[: x.outer[0]][-12:].rstrip("\\boxed{ ").endswith("=")
        for x in run
    )
    if not is_hedge or are_solutions:
        return Candidate((", ".join(values),), span, rule, final)
    # "1/3, or 0.33" is one answer.
    others = [x for x in values[1:] if not any(match_math(x, values[:1]))]
    return Candidate((values[0], *others), span, rule, final)


def _runs(text: str, expressions: Sequence[_Expression]) -> list[list[_Expression]]:
    runs: list[list[_Expression]] = []
    for expression in expressions:
        if runs and _joint(text, runs[-1][-1], expression):
            runs[-1].append(expression)
        else:
            runs.append([expression])
    return runs


def _boxes(text: str, slots: Sequence[Slot]) -> list[Candidate]:
    boxes: list[_Expression] = []
    for slot in [slot for slot in slots if slot.rule == "boxed"][-MOST_LISTED:]:
        span = slot.start, slot.end
        if not boxes or slot.start > boxes[-1].span[1]:
            boxes.append(_Expression(text[slice(*span)].strip(), span, span))
    return [_candidate(text, run, "boxed", final=True) for run in _runs(text, boxes)]


def _declared(text: str, slots: Sequence[Slot], cut_off: bool) -> Iterator[Candidate]:
    for slot in slots:
        run = [] if slot.rule == "boxed" else _run_at(text, slot.start)
        if not run:
            continue
        start, end = run[0].outer[0], run[-1].outer[1]
        stop = sentence_end(text, end)
        is_boxed = any(x.rule == "boxed" and start <= x.start <= stop for x in slots)
        is_unfinished = cut_off and stop == len(text) and run[-1].span[1] == end
        # "Answer: 16 - 3 = 13 eggs" may only open the working.
        opens_working = _SUM.match(text, start) and text.find("=", end) >= 0
        goes_on = slot.rule == "correction" and text[end:stop].strip(" *$")
        if pattern(r"{math.checks} \w+ {answer}\W*$").search(before(text, slot.start)):
            continue
        if is_boxed or is_unfinished or opens_working or goes_on or denied(text, start, end):
            continue
        candidate = _candidate(text, run, "declared", slot.final)
        # What follows may be more of it, as in "3 times the root of 2" and "$2$ to $5$".
        rest = re.split(r"[,;(:]", text[end:stop])[0]
        is_partial = bool(re.match(rf"[ *]*(?:\S+ ){{0,2}}[$\d{SYMBOLS}]", rest))
        if pattern(r" {math.operators}.*(?:\d|\bpi\b)").match(rest):
            yield replace(candidate, partial=True)
            continue
        if is_partial and not slot.final and _NUMBER.fullmatch(run[-1].value):
            continue
        yield replace(candidate, partial=is_partial and not pattern(" ?{but}|{about}").search(rest))


def _run_at(text: str, start: int) -> list[_Expression]:
    """The expression that stands here, and those joined to it."""
    lead = pattern(_LEADS_IN).match(text, start, start + REACH)
    assert lead is not None
    first = _expression(text, lead.end())
    if first is None:
        return []
    run = [first]
    for following in _expressions(text, first.outer[1], sentence_end(text, first.outer[1])):
        if not _joint(text, run[-1], following):
            break
        run.append(following)
    # In "5, and 3 are left over" the comma ends the clause.
    rest = text[run[-1].outer[1] : sentence_end(text, run[-1].outer[1])]
    is_clause = len(rest.split()) > 1 and rest[0] == " " and not rest.startswith(" (")
    if run[1:] and is_clause and text.startswith(",", run[-2].outer[1]):
        run.pop()
    return run


def _expressions(text: str, start: int, end: int) -> Iterator[_Expression]:
    opening = re.compile(rf"[$\\(\[{{|\d{SYMBOLS}]|-(?=\S)|(?<!{_WORD})(?<!')[a-zA-Z]")
    while mark := opening.search(text, start, end):
        is_joint = pattern(r"(?:{and}|{or}) [^-+=<>^*/]").match(text, mark.start())
        expression = None if is_joint else _expression(text, mark.start())
        start = expression.outer[1] if expression else mark.end()
        if expression and re.search(rf"[\w{SYMBOLS}]", expression.value):
            yield expression


def _opening(text: str, cut_off: bool) -> list[Candidate]:
    """A response, or its first paragraph, that is mathematics and nothing else."""
    run = _run_at(text, len(text) - len(text.lstrip()))
    if not run:
        return []
    last = run[-1]
    rest = text[last.outer[1] :].strip(" .*`\u3002")
    # A display or an equation may only restate the problem, and a number may head a step.
    is_alone = last.span == last.outer and not _RELATION.search(last.value)
    if rest and not (is_alone and rest.startswith("\n\n") and not _NUMBER.fullmatch(last.value)):
        return []
    is_unfinished = cut_off and run[-1].span[1] == len(text)
    return [] if is_unfinished else [_candidate(text, run, "opening")]


def _closing(text: str, question: str) -> list[Candidate]:
    """From the last sentence with any mathematics. Plain numbers are left to `read_number`."""
    # From a paragraph's start, where no delimiter is open.
    start = max(text.rfind("\n\n", 0, max(0, len(text) - _TAIL)), len(text) - 2 * _TAIL, 0)
    # A display is part of its sentence, whatever lines and full stops it has.
    flat = text[:start] + _DELIMITED.sub(lambda x: re.sub(r"[\n.!?]", " ", x[0]), text[start:])
    for begin, end in reversed(list(sentences(flat, start))):
        if text.startswith("?", end) or pattern(r"\W*{math.checks}").match(text, begin):
            continue
        if end - begin > _TAIL // 2:
            break
        expressions = [
            x
            for x in _expressions(text, begin, end)
            if x.span != x.outer or not x.value.isalpha() or x.value in ("pi", *SYMBOLS)
        ]
        if not expressions:
            continue
        if all(x.span == x.outer and _NUMBER.fullmatch(x.value) for x in expressions):
            return []
        runs = _runs(text, [x for x in expressions if _is_asserted(text, x)])
        # The question's own quantities are passed over.
        runs = [run for run in runs if run[1:] or not _is_given(run[0], question)] or runs
        if runs and pattern(_CLOSES).fullmatch(text, min(end, runs[-1][-1].outer[1]), end):
            runs = runs[-1:]
        candidates = [_candidate(text, run, "closing") for run in runs]
        # All that it says is denied or supposed, and its numbers are no answer either.
        return candidates or [Candidate(("",), (begin, end), "closing", partial=True)]
    return []


def _is_asserted(text: str, expression: _Expression) -> bool:
    """What follows the comma of "if ..., then" is."""
    start, end = expression.outer
    is_supposed = supposed(text, start) and "," not in before(text, start)[-30:]
    return not is_supposed and not denied(text, start, end)


def _is_given(expression: _Expression, question: str) -> bool:
    return bool(re.search(rf"(?<![\w.{{^]){re.escape(expression.value)}(?![\w}}])", question))


def _word(text: str, slots: Sequence[Slot]) -> Span | None:
    """An answer such as "even" or "no solution", declared or alone."""
    start = slots[-1].start if slots else len(text) - len(text.lstrip())
    end = sentence_end(text, start) if slots else len(text)
    word = pattern(rf"({{math.empty}}|{{math.reals}}|{LETTER}{{2,20}})[*_`\"'. ]*").fullmatch(
        text, start, end
    )
    is_remark = word and pattern("{math.remarks}|{endorsed}|{disowned}|{filler}").fullmatch(word[1])
    return word.span(1) if word and not is_remark else None
