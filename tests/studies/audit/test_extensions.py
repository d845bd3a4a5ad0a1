"""Another package's factors and readouts in an audit."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

import measurand
from measurand import UsageError
from measurand.backends.protocol import Score
from measurand.core import plugins
from measurand.core.records import Reading, Status
from measurand.readouts import READOUTS, ReadoutOption
from measurand.readouts.base import Readout, best
from measurand.readouts.perplexity import Perplexity
from measurand.readouts.text import Text
from measurand.studies.audit.factor import Factor
from tests.fakes import Fair, Upset, Writes, failing, levels, questions


def upper(item, seed):
    return replace(item, question=item.question.upper())


SHOUTING = Factor(
    "shouting",
    lambda baseline: [("upper-case", {"edit": upper})],
    code="shouting-sensitivity",
    advice="Ask quietly.",
    stress=True,
)


@pytest.fixture
def offered(monkeypatch):
    """Factors by their entry point's name."""
    factors = {"shouting": SHOUTING}

    def entry_points(group):
        names = factors if group == "measurand.factors" else ()
        return [SimpleNamespace(name=x, load=lambda x=x: factors[x]) for x in names]

    monkeypatch.setattr(plugins, "entry_points", entry_points)
    return factors


def audit(model, count=40, **options):
    return measurand.audit(questions(count=count), model, **{"readout": "text", **options})


def test_a_factor_has_its_finding_its_tolerance_and_its_code_for_fail_on(offered):
    model = Upset(lambda seen: "QUESTION" in seen.text)
    result = audit(model, factors="shouting", fail_on="shouting-sensitivity")
    assert failing(result) == {"shouting-sensitivity"}
    assert result.details["fail_on"]["failed"] == ["shouting-sensitivity"]
    assert result.details["variants"][-1]["defensible"] is False
    assert any(finding.message.endswith("Ask quietly.") for finding in result.findings)
    lenient = audit(model, factors="shouting", tolerance="shouting-sensitivity=0.99,flips=0.99")
    assert levels(lenient, "shouting-sensitivity") == ["pass"]
    assert levels(audit(Fair(), 100, factors="shouting"), "shouting-sensitivity") == ["pass"]
    offered.clear()
    scored = measurand.score(result)
    assert (scored.estimates, scored.findings) == (result.estimates, result.findings)


@pytest.mark.parametrize(("factors", "is_varied"), [("default", False), ("all", True)])
def test_all_takes_in_a_factor_and_default_does_not(offered, factors, is_varied):
    offered["shouting"] = replace(SHOUTING, default=True)
    cost = audit(Fair(), 4, factors=factors, dry_run=True).details["cost"]
    assert ("shouting" in cost["variants"]) == is_varied


def with_variants(*variants):
    return {"variants": lambda baseline: variants}


def reversed_options(item, seed):
    return replace(item, options=item.options[::-1])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "other"}, "must have that name"),
        ({"code": "order-bias"}, "is taken"),
        ({"tolerance": 5}, "between 0 and 1"),
        (with_variants(("x", {"colour": "red"})), "colour"),
        (with_variants(("x", {"temperature": -1})), "temperature"),
        (with_variants(("x", {"order": 1})), "may not rotate"),
        (with_variants(("x", {"system": "A"}), ("x", {"system": "B"})), "its own name"),
        (with_variants(("order-1", {"system": "A"})), "both have a variant"),
        (with_variants(("x", {"edit": reversed_options})), "order of the options"),
        (with_variants(("x", {"edit": lambda item, seed: 1 / 0})), "division by zero"),
        (with_variants(("x", {})), "changes nothing"),
    ],
)
def test_a_faulty_factor_is_refused_before_the_model_is_asked(offered, changes, message):
    model = Fair()
    with pytest.raises(UsageError, match=message):
        offered["shouting"] = replace(SHOUTING, **changes)
        audit(model, 4, factors="order,shouting")
    assert not model.asked


class WholeLine(Readout):
    name, form = "whole-line", "asked"

    def requests(self, prompt):
        lines = zip(prompt.labels, prompt.options, strict=True)
        return [Score(prompt.context, f" {label}. {text}") for label, text in lines]

    def read(self, prompt, replies):
        logprobs = tuple(reply.logprob for reply in replies)
        return Reading(Status.ANSWERED, best(logprobs), logprobs=logprobs)


@pytest.fixture
def readouts(monkeypatch):
    for readout in (WholeLine(), Text(8, name="mine"), Perplexity(name="running")):
        kinds = ["document" if readout.role == "document" else "choice"]
        option = ReadoutOption(lambda task, settings, readout=readout: [readout], kinds)
        monkeypatch.setitem(READOUTS, readout.name, option)


def test_a_sound_readout_of_another_package_is_reported_in_place_of_unreadable_text(readouts):
    result = audit(Writes(("Hmm.", "end")), readout="text,whole-line", factors="order")
    assert result.details["verdict"]["readout"] == "whole-line"
    assert "an accuracy of 100.0%" in result.details["verdict"]["headline"]


def test_one_that_writes_is_preferred_and_checked_as_text_is(readouts):
    options = {"readout": "first-token,mine", "factors": "order", "fail_on": "unreadable"}
    assert audit(Fair(), **options).details["verdict"]["readout"] == "mine"
    result = audit(Writes(("Hmm.", "end")), **options, cache=False)
    assert result.details["verdict"]["readout"] == "first-token"
    assert "the mine readout is passed over" in result.details["verdict"]["advice"][0]
    assert result.details["fail_on"]["failed"] == ["unreadable"]


def test_the_first_tokens_prior_calibrates_no_other_readout(readouts):
    result = audit(Fair(), 8, readout="first-token,whole-line", factors="order")
    calibrated = [e for e in result.estimates if e.by.get("method") == "contextual-calibration"]
    assert [estimate.by["readout"] for estimate in calibrated] == ["first-token"]


def test_one_that_reads_documents_gets_bits_per_byte_for_each_variant(
    readouts, tiny_llama, tmp_path
):
    (tmp_path / "book.txt").write_text("It was a long and quiet day.")
    result = measurand.audit(
        "book.txt", tiny_llama, readout="running", factors="dtype", device="cpu"
    )
    assert result.estimate("bits_per_byte", variant="bfloat16").value > 0
    assert result.details["work"]["other_precision"]["requests"] == 1
