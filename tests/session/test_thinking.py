"""What the session does for any back end that thinks."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

import measurand
from measurand import UsageError
from measurand.answers.thinking import marks_with, split_thought
from measurand.backends.protocol import Generate, Generated
from measurand.runs.thoughts import THOUGHT_BUDGET
from measurand.session import models
from tests.fakes import Fair, Says, Writes, levels, questions, see


class Thinker(Fair):
    """Knows every answer after 300 tokens of thought, and a third without. It may have a switch."""

    def __init__(self, thinking=True):
        super().__init__(knows=1 if thinking else 0.3)
        self.thinking = thinking

    def thinks(self, request):
        return self.thinking

    def describe(self):
        return {"thinking": "on" if self.thinking else "off"}

    def reply(self, request):
        usual = super().reply(request)
        if not self.thinking:
            return usual
        is_text = isinstance(request, Generate)
        if request.thought_budget + (request.max_tokens if is_text else 0) < 300:
            return Generated("", "length", reasoning="The answer is A", unfinished_thought=True)
        return replace(usual, reasoning="Hm.", **({"n_tokens": 301} if is_text else {}))


@pytest.fixture
def switchable(monkeypatch):
    def opened(name, settings, _):
        return Thinker(settings.thinking not in (None, "off"))

    monkeypatch.setitem(models.PREFIXES, "fake", opened)
    return "fake:thinker"


def test_a_thinker_gets_room_and_the_plan_says_so_first(capsys):
    model = Thinker()
    cost = measurand.run(questions(count=8), model, dry_run=True).details["cost"]
    assert cost["most_tokens_to_write"] == 8 * (THOUGHT_BUDGET + 128) and not model.asked
    result = measurand.run(questions(count=8), model)
    assert "each thought may take up to 32,768 tokens" in " ".join(capsys.readouterr().err.split())
    assert result.estimate("accuracy", readout="text").value == 1
    written = result.observations().filter(readout="text")
    assert set(written.select("reasoning", "response_tokens").rows()) == {("Hm.", 301)}
    assert result.details["setup"]["thinking"] == "on"


def test_an_explicit_budget_is_honoured_and_a_hopeless_run_stops_early():
    model = Thinker()
    result = measurand.run(questions(), model, readout="text", max_tokens=50)
    assert {(x.max_tokens, x.thought_budget) for x in model.asked} == {(50, 0)}
    assert len(model.asked) == 8 and result.study.shown(result).status == 3
    assert (
        "Raise --max-tokens" in next(x for x in result.findings if x.code == "incomplete").message
    )
    measurand.run(questions(), model, readout="text", max_tokens=50)
    assert len(model.asked) == 8


def test_a_hopeless_run_that_is_already_over_is_incomplete_too():
    assert levels(measurand.run(questions(count=4), Thinker(), max_tokens=50), "incomplete")


def test_a_guess_in_an_unfinished_thought_earns_nothing_by_any_readout():
    result = measurand.run(questions(), Thinker(), max_tokens=50, stop_early=False)
    assert not levels(result, "incomplete")
    for scored in (result, measurand.score(result)):
        for readout in ("text", "first-token"):
            assert scored.estimate("accuracy", readout=readout).value == 0
            assert scored.estimate("cut_off_rate", readout=readout).value == 1


def test_a_model_that_does_not_think_is_never_stopped():
    class Rambles(Fair):
        def write(self, label, labels):
            return Generated("Well", "length")

    assert not levels(measurand.run(questions(), Rambles(), readout="text"), "incomplete")


@pytest.mark.parametrize(
    ("thinks", "asked", "warned"),
    [(True, "off", True), (False, "high", True), (True, True, False), (False, "off", False)],
)
def test_a_switch_is_checked_by_the_replies(thinks, asked, warned):
    result = measurand.run(questions(count=4), Thinker(thinks), thinking=asked)
    assert bool(levels(result, "thinking-switch")) == warned
    assert result.details["setup"]["thinking"] == ("on" if thinks else "off")


def test_thinking_is_a_factor_on_request(switchable):
    result = measurand.audit(questions(), switchable, factors="thinking", readout="text")
    assert levels(result, "thinking-sensitivity") == ["fail"]
    assert result.estimate("accuracy", factor="thinking", variant="thinking-on").value == 1
    assert not levels(measurand.audit(questions(count=4), switchable), "thinking-sensitivity")
    with pytest.raises(UsageError, match="can be turned on and off"):
        measurand.audit(questions(), Fair(), factors="thinking")


def test_compare_names_thinking_as_a_difference(switchable):
    runs = [measurand.run(questions(count=8), switchable, thinking=x) for x in ("on", "off")]
    differs = [x.message for x in measurand.compare(runs).findings if x.code == "setup-differs"]
    assert "thinking" in differs[0]


def as_first_release(result, **setup):
    path = result.run / "manifest.json"
    manifest = json.loads(path.read_text())
    for name in ("thinking", "effort", "template_arg"):
        del manifest["setup"][name]
    manifest["setup"] |= setup
    path.write_text(json.dumps(manifest))
    return result.run


def differences(*runs):
    return next(x.message for x in measurand.compare(runs).findings if x.code == "setup-differs")


def test_compare_tells_thinking_by_the_replies_of_a_folder_that_does_not_say():
    file = questions(count=8)
    earlier = as_first_release(measurand.run(file, Fair(), out="earlier"))
    on, off = (measurand.run(file, Thinker(x == "on"), out=x) for x in ("on", "off"))
    assert "thinking is on only in on" in differences(earlier, on)
    assert "thinking" not in differences(earlier, off)
    cramped = as_first_release(measurand.run(file, Thinker(), out="cramped"))
    assert "the budget for a thought is 0 against 32768" in differences(cramped, on)


@pytest.mark.parametrize(("finish", "warned"), [("length", True), ("end", False)])
def test_score_doubts_a_servers_old_responses_that_all_ran_out(finish, warned):
    model = Writes(("The answer is {}." + " Wait." * 50, finish))
    server = {"url": "http://localhost/v1", "thinking": None, "extra_body": None}
    folder = as_first_release(measurand.run(questions(count=8), model), server=server)
    assert bool(levels(measurand.score(folder), "opened-thought")) == warned
    told = measurand.score(folder, think_tags=",</think>")
    assert told.estimate("accuracy", readout="text").value == 0
    assert len(levels(told, "opened-thought")) == 1


def test_compare_names_the_budget_that_a_first_token_was_read_after():
    file, options = questions(count=8), {"readout": "first-token"}
    runs = [measurand.run(file, Thinker(), max_tokens=x, **options) for x in (None, 400)]
    assert "the budget for a thought is 32768 against 400" in differences(*runs)


@pytest.mark.parametrize(
    "text",
    [
        "<think>\nHm.\n</think>\n\nB",
        "Hm.</think>B",
        "[THINK]Hm.[/THINK]B",
        "<seed:think>Hm.</seed:think>B",
        "<|channel>thought\nHm.<channel|>B",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>B",
        "analysisHm.assistantfinalB",
        "(ponder)Hm.(done)B",
    ],
)
def test_the_spellings_of_a_thought(text):
    marks = marks_with(("(ponder)", "(done)"))
    assert split_thought(text, marks) == ("Hm.", "B")
    unfinished = text[: text.index("Hm.") + 3]
    assert split_thought(unfinished, marks, opened=text.startswith("Hm")) == ("Hm.", None)


def test_prose_is_no_thought():
    for text in ("Analysis shows B.", "analysis of B", "I think B"):
        assert split_thought(text) == (None, text)


class Ponders(Thinker):
    """Never finishes its thought about every other question."""

    def reply(self, request):
        if self.thinking and int(re.search(r"\d+", see(request).text)[0]) % 2:
            return Generated("", "length", reasoning="Hm", unfinished_thought=True)
        return super().reply(request)


def test_thoughts_cut_off_before_a_first_token_are_a_finding():
    result = measurand.run(questions(count=40), Ponders(), readout="first-token")
    assert result.estimate("cut_off_rate").value == 0.5
    assert levels(result, "cut-off") == ["fail"]


def advice_on(result, code):
    return next(x.message for x in result.findings if x.code == code and x.level == "fail")


def test_an_audit_says_when_a_variant_measures_the_budget(monkeypatch):
    def opened(name, settings, _):
        return Ponders() if settings.thinking == "on" else Fair(knows=1)

    monkeypatch.setitem(models.PREFIXES, "fake", opened)
    result = measurand.audit(questions(count=40), "fake:x", factors="thinking", readout="text")
    assert "50% of the replies ran out of tokens" in advice_on(result, "thinking-sensitivity")


def test_an_audit_says_when_a_variant_ends_the_thinking():
    class ThinksInChat(Thinker):
        def reply(self, request):
            is_plain = isinstance(request.context, str)
            return Fair(knows=0).reply(request) if is_plain else super().reply(request)

    result = measurand.audit(questions(count=40), ThinksInChat(), factors="format", readout="text")
    advice = advice_on(result, "format-sensitivity")
    assert "With no-chat, the model did not think" in advice and advice.count("not think") == 1


def test_the_budget_of_the_model_under_test_does_not_bound_a_helpers_thought():
    class Extractor(Thinker):
        def reply(self, request):
            return Generated("A", "end")

    extractor, vague = Extractor(), Says(lambda request: "Who can tell?")
    measurand.run(questions(count=2), vague, readout="text", max_tokens=32, extractor=extractor)
    assert {request.thought_budget for request in extractor.asked} == {THOUGHT_BUDGET}


@pytest.mark.parametrize(
    ("model", "ending"),
    [(Thinker(), "0-shot, thinking on"), (Thinker(False), "thinking off"), (Fair(), "0-shot")],
)
def test_any_study_says_whether_the_model_thought(model, ending):
    Path("survey.csv").write_text("id,question,options\nq1,Which?,right|wrong\n")
    result = measurand.survey("survey.csv", model, readout="text")
    assert result.study.shown(result).subtitle.endswith(ending)
