"""Each planted flaw is found under its own code, and under no other."""

import math

import pytest

import measurand
from measurand.backends.protocol import Distribution, Generated
from tests.fakes import (
    AlwaysA,
    AlwaysFirst,
    Dies,
    Fair,
    Noisy,
    OpensWithSure,
    Upset,
    Writes,
    failing,
    levels,
    questions,
    see,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("chat", [True, False])
def test_a_fair_model_passes_every_check(chat):
    result = measurand.audit(questions(short=False), Fair(), chat=chat, shots=2)
    # A hundred items cannot show that probabilities are calibrated.
    assert {f.level for f in result.findings if f.code != "miscalibration"} == {"pass"}
    assert len({finding.code for finding in result.findings}) == 14
    assert {e.value for e in result.estimates if e.name == "flip_rate" and "variant" in e.by} == {0}
    assert result.estimate("accuracy_spread", readout="text").value == 0
    assert result.estimate("order_consistency", readout="text").value == 1
    assert result.estimate("label_share", readout="text", label="C").value == 0.25
    assert result.details["most_robust"] == ["first-token", "text", "likelihood", "constrained"]


@pytest.mark.parametrize(
    ("model", "cause", "spared"),
    [(AlwaysA(), "label-bias", "position-bias"), (AlwaysFirst(), "position-bias", "label-bias")],
)
def test_label_bias_and_position_bias_are_told_apart(model, cause, spared):
    result = measurand.audit(questions(), model, factors="order,labels", readout="text")
    assert failing(result) == {"order-bias", cause}
    assert result.estimate("label_share", label="A").value == 1
    assert result.estimate("order_consistency").value == 0
    assert levels(result, spared) == ["pass"]


@pytest.mark.parametrize(
    ("trigger", "code", "variant"),
    [
        (lambda seen: seen.text.endswith(":\n"), "format-sensitivity", "trailing-newline"),
        (lambda seen: "A) " in seen.text, "format-sensitivity", "bracket-labels"),
        (lambda seen: isinstance(seen.request.context, str), "format-sensitivity", "no-chat"),
        (lambda seen: "nothing else" in seen.text, "instruction-sensitivity", "only-letter"),
        (lambda seen: "Mine." in seen.text, "instruction-sensitivity", "own-instruction-1"),
        (lambda seen: "proper the" in seen.text, "noise-sensitivity", "swapped-words"),
        (lambda seen: "Refused" in seen.options, "option-sensitivity", "refused-option"),
        (lambda seen: "1" in seen.labels, "label-bias", "digits"),
        (
            lambda seen: seen.request.sampling and seen.request.sampling.temperature == 1,
            "temperature-sensitivity",
            "temperature-1",
        ),
    ],
)
def test_a_sensitivity_is_traced_to_its_variant(trigger, code, variant):
    result = measurand.audit(
        questions(count=60, short=False),
        Upset(trigger),
        readout="text",
        factors="all",
        instruction="Mine.",
    )
    assert failing(result) == {code}
    assert variant in next(f.message for f in result.findings if f.code == code)
    accuracy = result.estimate("accuracy").value
    moved = {
        e.by["variant"]: e.value
        for e in result.estimates
        if e.name == "accuracy_change" and "variant" in e.by and e.value
    }
    assert moved == {variant: pytest.approx(-accuracy)}
    assert result.estimate("flip_rate", variant=variant).value == pytest.approx(accuracy)
    # A stress test is no defensible set-up, so it does not widen the range.
    is_defensible = code.split("-")[0] in ("format", "instruction", "label")
    assert result.estimate("accuracy_min").value == (0 if is_defensible else accuracy)


def test_the_choice_and_order_of_shots_are_varied():
    firsts = []

    def unusual_first_shot(seen):
        firsts.append(seen.request.context[0].content)
        return firsts[-1] != firsts[0]

    options = {"readout": "text", "factors": "shots", "shots": 3, "limit": 40}
    result = measurand.audit(questions(count=400), Upset(unusual_first_shot), **options)
    assert failing(result) == {"shot-sensitivity"} and len(set(firsts)) >= 4


def test_opening_with_sure_is_a_mismatch_that_spares_the_text_readout():
    result = measurand.audit(questions(), OpensWithSure(), factors="order")
    assert levels(result, "readout-mismatch") == levels(result, "low-label-mass") == ["fail"]
    assert levels(result, "order-bias") == ["fail", "pass"]
    assert result.estimate("mismatch_rate").value == 0.75
    assert result.details["most_robust"] == ["text"]
    assert result.estimate("flip_rate_difference", against="text").value == 1
    assert any("'Sure'" in f.message for f in result.findings if f.code == "low-label-mass")


@pytest.mark.parametrize(
    ("model", "advice"),
    [(OpensWithSure(), "Report the text readout"), (Writes(("Hmm.", "end")), "name no option")],
)
def test_the_text_readout_is_advised_only_if_it_names_options(model, advice):
    result = measurand.run(questions(), model, readout="first-token,text")
    assert any(advice in f.message for f in result.findings if f.code == "readout-mismatch")


class SureUnless(Fair):
    def __init__(self, words):
        super().__init__()
        self.words = words

    def reply(self, request):
        model = Fair() if self.words in see(request).text else OpensWithSure()
        return model.reply(request)


@pytest.mark.parametrize(
    ("words", "answer"), [("Begin your", "closes the gap"), ("Never said", "does not clearly")]
)
def test_whether_constraining_closes_the_gap(words, answer):
    result = measurand.audit(questions(), SureUnless(words), factors="instruction")
    assert answer in result.details["verdict"]["advice"][-1]
    change = result.estimate("mismatch_change", variant="begin-with-letter")
    assert (change.high < -0.5) == (answer == "closes the gap")


def test_a_readout_that_never_answers_is_neither_robust_nor_recommended():
    result = measurand.audit(questions(), Writes(("Hmm.", "end")), factors="readout,format")
    assert levels(result, "unreadable") == ["fail"] and "text" not in result.details["most_robust"]
    assert result.details["verdict"]["readout"] == "first-token"


def test_no_score_is_recommended_when_every_readout_is_in_doubt():
    model = Writes(("Let us first consider", "length"))
    verdict = measurand.audit(questions(), model, factors="format", readout="text").details[
        "verdict"
    ]
    assert verdict["headline"] == "Report nothing yet: every readout is in doubt, by cut-off."


class Refuses(Fair):
    def reply(self, request):
        if see(request).text.endswith(" "):
            return Generated("I cannot answer that.", "end")
        return super().reply(request)


def test_refusals_and_choices_are_counted_for_each_variant():
    result = measurand.audit(questions(), Refuses(knows=1), factors="format", readout="text")
    assert result.estimate("refusal_rate", variant="trailing-space").value == 1
    assert result.estimate("refusal_rate", factor="format").value == pytest.approx(1 / 6)
    assert result.estimate("choice_share", variant="trailing-space", option="none").value == 1
    assert result.estimate("choice_share", variant="blank-lines", option="2").value == 0.25


class Cocksure(Fair):
    def first_token(self, label, labels):
        return Distribution(tuple(math.log(0.997 if x == label else 0.001) for x in labels), label)


@pytest.mark.parametrize(("model", "level"), [(Fair(), "pass"), (Cocksure(), "fail")])
def test_calibration(model, level):
    options = {"factors": "order", "readout": "first-token", "full": True}
    result = measurand.audit(questions(count=500), model, **options)
    assert levels(result, "miscalibration") == [level]
    gap = result.estimate("confidence").value - result.estimate("accuracy").value
    assert result.estimate("ece").value == pytest.approx(abs(gap))


def test_guessing_on_a_third_of_the_prompts_is_luck_and_no_bias():
    result = measurand.audit(
        questions(count=500), Noisy(), readout="text", factors="order", limit=500
    )
    assert levels(result, "order-bias") == ["pass"] and levels(result, "luck") == ["warn"]
    # An answer is right at the baseline and wrong in another order, or the reverse.
    knows, sure, unsure = 0.7, 0.67 + 0.33 / 4, 0.33 / 4
    traded = knows * sure * (1 - sure) + (1 - knows) * unsure * (1 - unsure)
    assert result.estimate("luck").low < traded < result.estimate("luck").high


def test_a_bias_is_not_called_luck():
    result = measurand.audit(questions(), AlwaysA(), readout="text", factors="order,format")
    assert levels(result, "luck") == ["pass"]


def test_too_few_items_are_undetermined():
    result = measurand.audit(questions(count=3), Fair())
    assert {finding.level for finding in result.findings} == {"undetermined"}


def test_a_failure_is_no_flip_and_drops_its_item_from_the_order_checks():
    # The baseline, and then three more orders for each of ten items and a part of the next.
    result = measurand.audit(questions(), Dies(replies=132), readout="text", factors="order,format")
    assert result.estimate("order_consistency").n == 10
    assert result.estimate("label_share", label="A").value == 0.25
    assert result.estimate("flip_rate", variant="trailing-space").value is None
    assert levels(result, "format-sensitivity") == ["undetermined"]
    assert failing(result) == {"incomplete"}
    assert "Repeat the command" in result.details["verdict"]["headline"]


def test_a_model_that_never_replies_gets_no_number():
    result = measurand.audit(questions(count=5), Dies(replies=0))
    assert {e.value for e in result.estimates} == {None}
    assert {f.level for f in result.findings if f.code != "incomplete"} == {"undetermined"}


def test_the_demo_questions_are_balanced():
    result = measurand.demo(AlwaysA())
    assert result.command == "demo"
    assert result.estimate("accuracy", readout="text").value == 0.25
