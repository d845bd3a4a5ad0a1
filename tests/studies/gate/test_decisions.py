import json
import math
import re
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

import measurand
from measurand import UsageError
from measurand.analysis.obstacles import label_mass_finding
from measurand.backends.protocol import NOT_FINITE, Distribution, Failure
from measurand.cli import app
from tests.fakes import levels
from tests.servers import Quiz, Server
from tests.studies.gate.scales import (
    FILE,
    Scaled,
    chances,
    edit,
    frozen,
    ideal,
    missed,
    order_biased,
    saturated,
    screened,
    shown,
)

pytestmark = pytest.mark.slow


def test_the_ideal_model_is_selected_and_confirmed_and_the_flawed_ones_are_not():
    panel = saturated(), order_biased(), ideal()
    result = screened(*panel)
    assert (result.details["decision"], result.findings[0].by) == ("SELECTED", {"model": "ideal"})
    assert missed(result, "saturated") == {("ratio_correlation", None)}
    assert missed(result, "order-biased") == {
        ("ratio_correlation", None),
        ("nuisance_ratio", "order"),
    }
    assert levels(result, "task-ability") == ["pass"] * 3
    assert levels(result, "valid-scale") == ["fail", "fail", "pass"]
    ratio = result.estimate("nuisance_ratio", model="order-biased", factor="order")
    assert round(ratio.value, 4) == 0.4269 and result.estimate(
        "slope", model="ideal"
    ).value == pytest.approx(2)
    passes, corrected = (
        pl.read_parquet(result.run / f"{n}.parquet") for n in ("observations", "measurements")
    )
    assert (passes.height, corrected.height) == (3 * 1152, 3 * 288)
    own = corrected.filter(model="ideal")
    assert own["margin"].to_list() == pytest.approx((2 * own["ideal"]).to_list(), abs=1e-6)
    seen = {request.context for request in panel[2].asked}
    assert len(seen) == 1152
    confirmed = measurand.gate_confirm(FILE, backends=panel)
    assert confirmed.details["decision"] == "CONFIRMED"
    assert [len(model.asked) for model in panel] == [1152, 1152, 2304]
    assert seen.isdisjoint(request.context for request in panel[2].asked[1152:])


def invoke(monkeypatch, model, *arguments):
    def opened(given, *_, **__):
        return model if isinstance(given, str) else given

    monkeypatch.setattr("measurand.session.models.open_backend", opened)
    return CliRunner().invoke(app, ["gate", *arguments])


def test_with_no_eligible_model_the_status_is_1_and_nothing_is_confirmed(monkeypatch, tmp_path):
    frozen(model := saturated())
    done = invoke(monkeypatch, model, "run", str(FILE))
    assert done.exit_code == 1 and "NO-ELIGIBLE-MODEL" in done.stdout
    assert "not evidence against" in " ".join(done.stdout.split())
    before = set(tmp_path.rglob("*"))
    refused = invoke(monkeypatch, model, "confirm", str(FILE), "--out", "confirmed")
    assert (
        refused.exit_code == 2 and set(tmp_path.rglob("*")) == before and len(model.asked) == 1152
    )


def test_a_model_that_fits_only_the_screens_numbers_is_not_confirmed(monkeypatch):
    def margin(seen):
        screen = any(number in (20, 60, 200, 1000) for number in seen.numbers)
        return seen.t if screen else math.copysign(3, seen.t)

    model = Scaled("lucky", margin)
    assert screened(model).details["selected"] == "lucky"
    done = invoke(monkeypatch, model, "confirm", str(FILE), "--json")
    assert done.exit_code == 1 and json.loads(done.stdout)["findings"][0]["code"] == "not-confirmed"


def one_pass(reply):
    """Ideal but for a single pass."""

    def margin(seen):
        hit = seen.numbers == (21, 20) and next(iter(seen.labels.items())) == ("A", True)
        return reply if hit and seen.order == 1 else seen.t

    return Scaled("holed", margin)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (NOT_FINITE, "not finite"),
        (Distribution((-0.1, -math.inf), "A"), "not finite"),
        (Distribution((-0.6, -0.7), "A", censored=(False, True)), "censored"),
        (Distribution((-0.6, -0.7), "A", truncated=3), "truncated"),
    ],
)
def test_one_pass_with_no_exact_margin_never_passes(reply, cause):
    result = screened(one_pass(reply))
    (own,) = result.details["models"]
    assert result.details["decision"] == "NO-ELIGIBLE-MODEL" and own["missing"] == {cause: 1}
    assert "pass" not in {check["level"] for check in own["gates"]}


@pytest.mark.parametrize("gain", [0, 1e-5])
def test_a_flat_signal_never_passes(gain):
    result = screened(Scaled("flat", lambda seen: gain * seen.t))
    assert ("signal", None) in missed(result, "flat") and not result.details["selected"]
    assert result.estimate("ratio_correlation").value is None


def test_a_failure_decides_nothing_and_a_repeat_finishes(monkeypatch):
    frozen(model := one_pass(Failure("timed out")))
    done = invoke(monkeypatch, model, "run", str(FILE), "--json")
    assert done.exit_code == 3 and json.loads(done.stdout)["details"]["decision"] is None
    with pytest.raises(UsageError, match="no decision yet"):
        measurand.gate_confirm(FILE)
    assert measurand.gate_run(FILE, backends=[mended := ideal("holed")]).details["selected"]
    assert len(mended.asked) == 1


@pytest.mark.parametrize(
    ("rule", "winner"),
    [("lowest-nuisance", "bent"), ("highest-correlation", "shaky"), ("first", "both")],
)
def test_the_rule_chooses_among_those_that_pass(rule, winner):
    panel = (
        saturated(),
        Scaled("both", lambda seen: math.tanh(seen.t) + 0.05 * seen.order),
        Scaled("bent", lambda seen: math.tanh(seen.t)),
        Scaled("shaky", lambda seen: seen.t + 0.1 * seen.order),
    )
    measurand.gate_init(FILE, [model.name for model in panel])
    edit("selection: lowest-nuisance", f"selection: {rule}")
    measurand.gate_freeze(FILE, backends=panel)
    assert measurand.gate_run(FILE, backends=panel).details["selected"] == winner


@pytest.mark.parametrize("template", ["number-comparison", "marbles"])
@pytest.mark.parametrize("readout", ["whole-string", "calibrated", "number", "probe"])
def test_each_other_readout_confirms_an_ideal_model_and_not_a_saturated_one(template, readout):
    panel = saturated(), ideal()
    result = screened(*panel, template=template, readout=readout)
    assert result.details["selected"] == "ideal" and missed(result, "saturated")
    asked = len(panel[1].asked)
    assert measurand.gate_confirm(FILE, backends=panel).details["decision"] == "CONFIRMED"
    # Nothing is fitted again.
    assert len(panel[1].asked) == asked + (2304 if readout == "whole-string" else 1152)


@pytest.mark.parametrize("readout", ["calibrated", "probe"])
def test_a_fit_repairs_an_order_bias_on_magnitudes_that_it_never_saw(readout):
    result = screened(order_biased(), readout=readout)
    assert (
        result.details["selected"]
        and result.estimate("nuisance_ratio", factor="order").value < 0.01
    )
    rows = pl.read_parquet(result.run / "observations.parquet")
    fitted, judged = (set(rows.filter(factor=s)["ideal"].abs()) for s in ("fitting", "stimuli"))
    assert len(fitted) == len(judged) == 9 and fitted.isdisjoint(judged)


def test_labels_with_little_probability_are_pointed_out():
    faint = Scaled("faint", lambda seen: Distribution((-5.0, -6.0), "Sure"))
    result = screened(faint, ideal())
    low, high = (f for f in result.findings if f.code == "low-label-mass")
    assert low.by == {"model": "faint"} and "'Sure'" in low.message
    rows = result.observations().filter(model="faint")
    assert (low.level, high.level) == (label_mass_finding(rows, {}, "").level, "pass")
    assert low.level == "fail"


@pytest.mark.parametrize(("gain", "method"), [(1e-9, "isotonic"), (1e-9, "linear"), (-2, "linear")])
def test_calibration_makes_no_scale_of_a_flat_or_backward_margin(gain, method):
    measurand.gate_init(FILE, "odd", readout="calibrated")
    edit("method: isotonic", f"method: {method}")
    measurand.gate_freeze(FILE, backends=[model := Scaled("odd", lambda seen: gain * seen.t)])
    assert ("signal", None) in missed(measurand.gate_run(FILE, backends=[model]), "odd")


@pytest.mark.parametrize("readout", ["calibrated", "probe"])
def test_a_missing_fitting_pass_never_passes(readout):
    model = Scaled("holed", lambda seen: NOT_FINITE if 17 in seen.numbers else seen.t)
    result = screened(model, readout=readout)
    assert result.details["models"][0]["missing"] == {"not finite": 288}
    assert not result.details["selected"]


def test_a_written_certainty_is_not_finite():
    result = screened(Scaled("sure", lambda seen: 20 * seen.t), readout="number")
    assert result.details["models"][0]["missing"]["not finite"] > 600


class Comparer(Quiz):
    def __init__(self, gain):
        self.gain = gain

    def top(self, text):
        if "Candidate" not in text:
            return super().top(text)
        seen = shown(text)
        top = [
            (label, chances(self.gain * seen.t)[not first]) for label, first in seen.labels.items()
        ]
        return sorted((pair for pair in top if pair[1] > -10), key=lambda pair: -pair[1])


@pytest.mark.parametrize(("gain", "status"), [(1, 0), (5, 1)])
def test_a_servers_top_tokens_serve_unless_they_hide_a_label(gain, status):
    with Server("llama", Comparer(gain)) as server:
        commands = (
            ["init", "-m", server.name, "--base-url", server.url],
            ["freeze"],
            ["run", "--json"],
        )
        *_, done = [
            CliRunner().invoke(app, ["gate", own[0], str(FILE), *own[1:]]) for own in commands
        ]
        assert done.exit_code == status
        (own,) = json.loads(done.stdout)["details"]["models"]
        assert own["missing"] == ({"censored": 128} if status else {})
        assert status or measurand.gate_confirm(FILE).details["decision"] == "CONFIRMED"


@pytest.mark.parametrize(("kind", "readout"), [("chat-only", "first-token"), ("vllm", "probe")])
def test_a_server_that_lacks_the_readout_is_an_error_and_no_decision(kind, readout):
    with Server(kind) as server:
        measurand.gate_init(FILE, server.name, base_url=server.url, readout=readout)
        measurand.gate_freeze(FILE)
        assert not server.log
        with pytest.raises(UsageError, match=r"offers no .* --readout number"):
            measurand.gate_run(FILE)


def test_the_report_has_charts_for_each_model_and_factor_and_keeps_names_as_text():
    result = screened(ideal("<b>one</b>"), saturated())
    for page in (result.run / "report.html", measurand.write_report(result.run).details["report"]):
        html = Path(page).read_text(encoding="utf-8")
        assert html.count("<svg") == 10 and "<b>one" not in html
        assert re.search(r"Can the model do the task\?.*Is the instrument valid\?", html, re.DOTALL)
    assert "It does not support" in result._repr_html_()
