"""Find the numbers that a response offers as its answer, for `choose` to decide among."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import islice

from measurand.answers.choosing import Candidate, choose
from measurand.answers.cues import OPENERS, called_wrong, joint, supposed
from measurand.answers.languages import LETTER, UNSPACED, pattern
from measurand.answers.notation import Notation
from measurand.answers.numerals import CURRENCY, Numeral, find_numerals, spelled
from measurand.answers.refusal import refused
from measurand.answers.sentences import REACH, Span, before, sentence_end, sentences
from measurand.answers.slots import Slot, find_slots
from measurand.answers.stated import Stated, nothing, plain
from measurand.core.records import Certainty, Status

# An answer is looked for in so many of the last slots, and in so much of the end.
_MOST_SLOTS = 12
_ENDING = 3000
_MOST_IN_SENTENCE = 24
_MOST_REMARKS = 8
_LONGEST_HEADING = 50
_PARAGRAPH = re.compile(r"\s*(?:.+\n?)+")
_MARKUP = rf"(?:{OPENERS}|[~≈+#>€£¥₹]|\\approx|\\displaystyle)"
_LEADS_IN = (
    rf"(?>\\approx|\\displaystyle|{_MARKUP}|[a-z] ?=|{{filler}}|{{number.roughly}}|百分之)*+"
)
_CLAUSE_END = (
    rf", |;|(?<!\d),|,(?=[{UNSPACED}])| ?\((?![-\d])| (?:{{number.because}}|{{so}})|</|\","
)
_RESULT = rf"(?:[=≈→]|\\approx|{{number.equals}})(?:<<[^<>]*>>|{_MARKUP}|&){{0,12}}$"
_NEXT_VARIABLE = r"[$\\) ]*(?:,|{and}|{or})[$\\( ]*[a-z] ?= ?"
_OPERATOR = r"(?:[-+*/x\u00d7÷·]|\\times|\\cdot|\\div)"
_OPERATES = re.compile(
    rf"[%)]? ?(?!\*\*){_OPERATOR} ?[$\\(]{{0,3}}(?:[\dπ√]|[a-z](?!\w)|sqrt|pi\b)"
)
_OPERATED = re.compile(rf"(?:[\d)%]|\b[a-z]) ?(?!x$){_OPERATOR} ?\(?\Z")
_UNIT_WORD = rf"[%°€*$}}\\)]{{0,4}}(?: ?{LETTER}{{1,15}}|[{UNSPACED}]{{1,3}}?)??"
_ALTERNATIVE = _UNIT_WORD + r"[*$]{0,3},? ?\(?(?:{or}|{number.to}|[-~]|(?<! )\u2014)" + _LEADS_IN
_BARE = (
    rf"[ *_`$%°€.!)\]}}\\]*+(?:text\{{ ?)?(?:(?:{LETTER}|[/²³]){{1,20}}|[{UNSPACED}]{{1,6}})?"
    r"[ .*_`$}\\)\]]*"
)
_NUMBERED = r"(?:^|\n)[ *#>(-]*$"
_NEGATED = r"{not}(?: (?:be|equal|to|just|have|{is}|{filler})){0,2}[ *_`$\"'(\[]{0,6}$"
_BOLD = re.compile(r"\*\*(?=\S)([^*\n]{1,200})(?<=\S)\*\*(?!:)|\\(?:math|text)bf\{[^{}]{1,60}\}")
_HEADING = r"\*\*(?:\d+[.)] |{number.label} ?\d|.*:\*\*$)"
_ACCOUNTING = re.compile(rf"(?<!\\)\({CURRENCY}[\d,.]+\)|\$\([\d,.]+\)(?!\$)|\(\d+(?:,\d{{3}})+\)")


def read_number(text: str, question: str = "", *, cut_off: bool = False) -> Stated:
    """The question's own numbers are passed over where a sentence holds several."""
    # The budget may have ended inside a number.
    sure_end = len(text.rstrip("0123456789,")) if cut_off else len(text)
    reader = _Reader(text, question, sure_end, Notation(text, question))
    declared = reader.declared()
    opening = [] if declared else reader.opening()
    if not declared and not opening and (refusal := refused(text)):
        return refusal
    needs_closing = not declared or pattern("{retracts}").search(text, declared[-1].span[1])
    closing = reader.closing() if needs_closing and not cut_off else []
    if opening and closing and reader.overturns(closing[0], opening[0]):
        opening = []
    stated = choose(text, declared, opening, closing)
    if stated is None:
        return nothing("no-number", cut_off=cut_off)
    if stated.rule == "several-answers":
        return replace(stated, rule="several-numbers")
    if stated.status == Status.ANSWERED and stated.span in reader.guesses:
        return replace(stated, certainty=Certainty.DOUBTFUL)
    return stated


@dataclass(frozen=True, slots=True)
class _Sentence:
    start: int
    end: int
    numerals: Sequence[Numeral]


@dataclass
class _Reader:
    """`guesses` gathers the spans of the candidates that are doubtful however they are chosen."""

    text: str
    question: str
    sure_end: int
    notation: Notation
    guesses: set[Span] = field(default_factory=set)

    @cached_property
    def slots(self) -> list[Slot]:
        return find_slots(self.text)[-_MOST_SLOTS:]

    @cached_property
    def given(self) -> set[Fraction]:
        """The numbers in the question."""
        return {numeral.value for numeral in find_numerals(plain(self.question[-_ENDING:]))}

    @property
    def _language(self) -> str:
        return self.notation.language or "en"

    def declared(self) -> list[Candidate]:
        candidates = (self._in_slot(slot) for slot in self.slots if slot.asserted)
        return [x for x in candidates if x and x.span[1] <= self.sure_end]

    def opening(self) -> list[Candidate]:
        """A first line, or first sentence, that is a number and at most a unit."""
        text = self.text
        start = len(text) - len(text.lstrip())
        end = sentence_end(text, start)
        lead = pattern(_LEADS_IN).match(text, start, end)
        numerals = self._numerals(start, end) if lead and end - lead.end() < 60 else []
        if not numerals or not self._leads(start, numerals[0]) or numerals[0].end > self.sure_end:
            return []
        first = numerals[0]
        opens_list = (
            first.value == 1 and self._is_label(first) and re.search(r"\n\W*2[.)]|[=#]", text)
        )
        if opens_list or not pattern(_BARE).fullmatch(text, first.end, end):
            return []
        return [self._candidate("opening", self._as_booked(first, start, end), numerals)]

    def closing(self) -> list[Candidate]:
        """What the last sentence that asserts a number comes to."""
        asserting = self._asserting()
        last = next(asserting, None)
        if last is None or pattern("{number.undetermined}").search(self.text, last.start):
            return []
        sentence, is_guess = self._conclusion(last, asserting)
        chosen = self._narrowed(sentence)
        candidates = [self._candidate("closing", x, sentence.numerals) for x in chosen]
        if is_guess:
            self.guesses.update(candidate.span for candidate in candidates)
        return candidates[::-1] if len({x.values for x in candidates}) == 1 else candidates

    def overturns(self, closing: Candidate, opening: Candidate) -> bool:
        """Whether the working concludes with another number than the response began with."""
        start = max(x for x, _ in sentences(self.text[: closing.span[1]], self._ending()))
        if closing.values == opening.values or not self._concludes(start):
            return False
        self.guesses.add(closing.span)
        return True

    def _numerals(self, start: int, end: int) -> list[Numeral]:
        numerals = find_numerals(self.text, start, end, self.notation)
        if len(numerals) > _MOST_IN_SENTENCE:
            del numerals[_MOST_IN_SENTENCE // 2 : -_MOST_IN_SENTENCE // 2]
        return numerals

    def _leads(self, start: int, numeral: Numeral) -> bool:
        return bool(pattern(_LEADS_IN).fullmatch(self.text, start, numeral.start))

    def _in_slot(self, slot: Slot) -> Candidate | None:
        """The number that follows at once, or the result of the sum that does."""
        text = self.text
        numerals = self._numerals(slot.start, slot.end)
        if not numerals:
            return None
        first, end = numerals[0], slot.end
        if slot.rule != "boxed" and (
            not self._leads(slot.start, first) or self._opens_working(first, slot, numerals)
        ):
            return None if slot.rule == "correction" else self._in_prose(slot, numerals)
        if slot.rule != "boxed" and (clause := pattern(_CLAUSE_END).search(text, first.end, end)):
            end = clause.start()
        results = [x for x in numerals[1:] if x.start < end and self._is_result(x)]
        is_restated = not re.search(r"[=≈]|\\approx", text[first.end : end].partition("(")[0])
        if results and (not is_restated or _OPERATES.match(text, first.end)):
            # With more sums to come, this one only opens the working.
            if slot.rule == "correction" or (slot.rule != "boxed" and "=" in text[slot.end :]):
                return None
            is_rounded = "=" not in text[first.end : end] and not first.partial
            is_exact = is_rounded and not _OPERATES.match(text, first.end)
            first = first if is_exact else results[-1]
        elif slot.rule == "correction" and not pattern(_BARE).fullmatch(text, first.end, end):
            # "Wait, 3 of them are red" goes on with the working.
            return None
        elif self._is_denied(first):
            return None
        first = self._as_booked(first, slot.start, slot.end)
        if slot.rule == "boxed":
            if len(numerals) > 1 and not results and "(" not in text[first.end : end]:
                first = replace(first, partial=True)
            # Another box may offer another answer.
            numerals = self._numerals(max(0, slot.start - 40), min(len(text), slot.end + 40))
        candidate = self._candidate("declared", first, numerals, listed=True)
        return replace(candidate, final=slot.final)

    def _opens_working(self, first: Numeral, slot: Slot, numerals: Sequence[Numeral]) -> bool:
        """As in "Answer: 4 bags of 5 make 20", where the question gave the 4 and the 5."""
        if len(numerals) < 2 or "=" in self.text[slot.start : slot.end]:
            return False
        second = numerals[1]
        if pattern(_CLAUSE_END).search(self.text, first.end, second.start):
            return False
        is_hedge = self._are_alternatives(first, second, listed=True)
        return not is_hedge and {first.value, second.value} <= self.given

    def _in_prose(self, slot: Slot, numerals: Sequence[Numeral]) -> Candidate | None:
        """As in "Answer: she earns $18", unless the working is still to come."""
        text = self.text
        rest = text[slot.end :]
        follows_working = re.search(r"\d", text[: slot.start]) and re.match(r"\W*\n", rest)
        if "=" in rest or (re.search(r"\d", rest) and not follows_working):
            return None
        asserted = [x for x in numerals if not self._is_label(x) and not self._is_denied(x)]
        chosen = self._narrowed(_Sentence(slot.start, slot.end, asserted))
        if not chosen or pattern("{number.undetermined}").search(text, slot.start, slot.end):
            return None
        candidate = self._candidate("declared", chosen[-1], numerals)
        values = dict.fromkeys((*candidate.values, *(spelled(x.value) for x in chosen)))
        return replace(candidate, values=tuple(values), final=slot.final)

    def _as_booked(self, numeral: Numeral, start: int, end: int) -> Numeral:
        """Accountants write a loss as ($500)."""
        if _ACCOUNTING.fullmatch(self.text[start:end].strip("*_` ")):
            return replace(numeral, value=-numeral.value, guessed=True)
        return numeral

    def _candidate(
        self, rule: str, numeral: Numeral, nearby: Sequence[Numeral], *, listed: bool = False
    ) -> Candidate:
        """With the alternatives that stand beside it. With `listed`, "3, 5" is two answers."""
        text, span = self.text, (numeral.start, numeral.end)
        others = [
            other
            for other in nearby
            if self._are_alternatives(other, numeral, listed=False)
            or self._are_alternatives(numeral, other, listed=listed)
        ]
        is_operand = _OPERATES.match(text, numeral.end) or _OPERATED.search(
            text, max(0, numeral.start - 12), numeral.start
        )
        if numeral.guessed or pattern(r" {number.out_of} \d").match(text, numeral.end):
            self.guesses.add(span)
        values = tuple(dict.fromkeys(spelled(x.value) for x in (numeral, *others)))
        is_partial = numeral.partial or bool(is_operand and not others)
        return Candidate(values, span, rule, partial=is_partial)

    def _are_alternatives(self, one: Numeral, other: Numeral, *, listed: bool) -> bool:
        text = self.text
        if not 0 <= other.start - one.end < 40:
            return False
        if pattern(_ALTERNATIVE).fullmatch(text, one.end, other.start):
            return not self._restates(one, other)
        if pattern(r"{number.between} ?\**$").search(before(text, one.start)[-20:]):
            return bool(pattern(_UNIT_WORD + " ?{and} ?").fullmatch(text, one.end, other.start))
        if text[one.end : other.start] in ("", ","):
            return True
        is_bare = pattern(_BARE).fullmatch(text, other.end, sentence_end(text, other.end))
        goes_on = pattern(r"(?:,| {and}) ?\d").match(text, other.end)
        return listed and bool(joint(text, one.end, other.start) and (is_bare or goes_on))

    def _restates(self, one: Numeral, other: Numeral) -> bool:
        """As in "1/4, or 25%" and "90 minutes, or 1.5 hours"."""
        if other.value in (one.value * 100, one.value / 100):
            return "%" in self.text[one.end : other.end + 2]
        if "/" in self.text[one.start : one.end] or "frac" in self.text[one.start : one.end]:
            return abs(one.value - other.value) < Fraction(1, 100)
        units = [pattern(rf"\** ({LETTER}{{2,}})").match(self.text, x.end) for x in (one, other)]
        first, second = (unit[1].rstrip("s") if unit else None for unit in units)
        return bool(
            first and second and first != second and ", " in self.text[one.end : other.start]
        )

    def _ending(self) -> int:
        if len(self.text) <= _ENDING:
            return 0
        start = len(self.text) - _ENDING
        return max(start, self.text.find(" ", start, start + REACH))

    def _statements(self) -> Iterator[Span]:
        """The last sentences, less questions and asides such as a check of the result."""
        text = self.text
        aside_end = 0
        for start, end in sentences(text, self._ending()):
            sentence = text[start:end].strip("* \n")
            if pattern(r"\W{0,9}{number.aside}").match(sentence):
                # "Check:" heads the paragraph that follows it.
                if len(sentence) < _LONGEST_HEADING and sentence.endswith(":"):
                    paragraph = _PARAGRAPH.match(text, end)
                    aside_end = paragraph.end() if paragraph else end
            elif (start >= aside_end or self._concludes(start)) and not text.startswith("?", end):
                yield start, end

    def _asserting(self) -> Iterator[_Sentence]:
        """The sentences that assert a number, from the last back."""
        text = self.text
        disowned = [x for x in self.slots if not x.asserted and not supposed(text, x.start)]
        spans = list(self._statements())
        has_digits = any(re.search(r"\d", text[start:end]) for start, end in spans)
        for start, end in reversed(spans):
            numerals = [
                numeral
                for numeral in self._numerals(start, end)
                if not self._is_label(numeral)
                and not self._is_denied(numeral)
                and not any(x.start <= numeral.start < x.start + 4 for x in disowned)
            ]
            # "I hope that these two steps help."
            is_chatter = has_digits and all(x.in_words for x in numerals)
            if numerals and (not is_chatter or self._concludes(start)):
                yield _Sentence(start, end, numerals)

    def _conclusion(self, last: _Sentence, earlier: Iterator[_Sentence]) -> tuple[_Sentence, bool]:
        """The last sentence, unless it only remarks on an earlier one. Also, whether in doubt."""
        if self._concludes(last.start) or self._bold(last) or self._has_result(last):
            return last, False
        if self._leads(last.start, last.numerals[0]) and pattern(_BARE).fullmatch(
            self.text, last.numerals[0].end, last.end
        ):
            return last, False
        if explained := self._explained(last):
            return explained, False
        is_supposed = all(supposed(self.text, x.start) for x in last.numerals)
        values = {x.value for x in self._narrowed(last)}
        only_repeats = all(x.value in self.given for x in last.numerals)
        for distance, sentence in enumerate(islice(earlier, _MOST_REMARKS)):
            offered = {x.value for x in self._narrowed(sentence)}
            if offered == values:
                return last, False
            if self._bold(sentence):
                return sentence, False
            if distance == 0 and self._concludes(sentence.start):
                if is_supposed:
                    return sentence, False
                return sentence if values <= self.given else last, True
            has_result = self._has_result(sentence)
            if only_repeats and len(offered) == 1 and not offered <= self.given:
                return last if has_result else sentence, True
            if has_result:
                break
            only_repeats &= all(x.value in self.given for x in sentence.numerals)
        return last, is_supposed

    def _has_result(self, sentence: _Sentence) -> bool:
        return any(map(self._is_result, sentence.numerals))

    def _explained(self, last: _Sentence) -> _Sentence | None:
        """A first sentence that gives one new number, and is followed by its explanation."""
        start, end = next(sentences(self.text))
        if not pattern("{number.explains}").search(self.text, end, min(end + 40, last.start)):
            return None
        first = _Sentence(start, end, self._numerals(start, end))
        offered = {x.value for x in self._narrowed(first)}
        return first if len(offered) == 1 and not offered <= self.given else None

    def _narrowed(self, sentence: _Sentence) -> Sequence[Numeral]:
        """Those of a sentence's numbers that may be what it comes to."""
        text, numerals = self.text, sentence.numerals
        bold = self._bold(sentence)
        results = [
            x
            for x in numerals
            if self._is_result(x) and not _in_brackets(text, sentence.start, x.start)
        ]
        steps: tuple[Callable[[Numeral], object], ...] = (
            lambda x: x in bold,
            lambda x: not _in_brackets(text, sentence.start, x.start),
            lambda x: not results or x in results or x.start > results[-1].start,
            lambda x: self._is_result(x) or x.value not in self.given,
            lambda x: not x.in_words,
            lambda x: not self._is_setting(x),
            lambda x: not supposed(text, x.start),
            lambda x: not pattern(" {number.because} ").search(text, numerals[0].end, x.start),
        )
        for keeps in steps:
            if len({x.value for x in numerals}) > 1:
                numerals = list(filter(keeps, numerals)) or numerals
        results = list(filter(self._is_result, numerals))
        if results and len({x.value for x in numerals}) > 1:
            # "x = 5 and y = 3" gives two answers.
            if len(results) > 1 and pattern(_NEXT_VARIABLE).fullmatch(
                text, results[-2].end, results[-1].start
            ):
                return results[-2:]
            later = [x for x in numerals if x.start > results[-1].start]
            if later and pattern("{so}").search(text, results[-1].end, later[0].start):
                return later
            if any(x.value != results[-1].value for x in later):
                self.guesses.add((results[-1].start, results[-1].end))
            return results[-1:]
        return numerals

    def _bold(self, sentence: _Sentence) -> list[Numeral]:
        """A heading's numbers are not stressed."""
        text = self.text
        # The full stop may stand inside the emphasis.
        marks = _BOLD.finditer(text, sentence.start, sentence.end + 3)
        spans = [x.span() for x in marks if not pattern(_HEADING).match(x[0])]
        return [x for x in sentence.numerals if any(a <= x.start < b for a, b in spans)]

    def _concludes(self, start: int) -> bool:
        return bool(pattern(r"\W{0,9}{so}").match(self.text, start))

    def _is_result(self, numeral: Numeral) -> bool:
        return bool(pattern(_RESULT).search(self.text, max(0, numeral.start - 80), numeral.start))

    def _is_setting(self, numeral: Numeral) -> bool:
        left = before(self.text, numeral.start)[-20:]
        return bool(
            pattern("{number.setting}(?: {filler})? $").search(left)
            or pattern(" ?{number.setting_after}|-" + LETTER).match(self.text, numeral.end)
        )

    def _is_label(self, numeral: Numeral) -> bool:
        text = self.text
        left = before(text, numeral.start)[-30:]
        is_marked = re.compile(r"[.):][*]{0,2} +\S|[、)]|단계").match(text, numeral.end)
        is_small = text[numeral.start : numeral.end].isdecimal() and numeral.value < 30
        return is_small and bool(
            (is_marked and re.search(_NUMBERED, left))
            or pattern("{number.label} ?\\Z").search(left)
        )

    def _is_denied(self, numeral: Numeral) -> bool:
        """More narrowly than for an option: "she does not sell 5 eggs" asserts the 5."""
        left = before(self.text, numeral.start)[-40:]
        unit = pattern(f"[{UNSPACED}]?").match(self.text, numeral.end)
        ends = {numeral.end, unit.end() if unit else numeral.end}
        # "Ni" denies in French, and asserts in Swahili.
        if pattern(_NEGATED).search(left) and pattern(_NEGATED, self._language).search(left):
            return True
        return any(called_wrong(self.text, end) for end in ends)


def _in_brackets(text: str, start: int, index: int) -> bool:
    left = re.sub(r"\\[()]", "", text[max(start, index - REACH) : index])
    return left.rfind("(") > left.rfind(")")
