"""What a gate has from the session: dry runs, score, rerun, models in memory and saved replies."""

import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

import measurand
from measurand import UsageError
from measurand.cli import app
from measurand.core.records import Message
from measurand.studies.gate import analysis, view
from measurand.studies.gate.passes import render_passes
from measurand.studies.gate.protocol import parse_protocol
from tests.studies.gate.scales import (
    FILE,
    Scaled,
    edit,
    frozen,
    ideal,
    order_biased,
    screened,
    shown,
)

pytestmark = pytest.mark.slow

LEDGER = Path(f"{FILE}.gate")


def files(folder=Path()):
    """But for the cache, which a dry run opens to count what it holds."""
    paths = (path for path in folder.rglob("*") if "cache" not in path.parts)
    return {path: path.is_file() and path.read_bytes() for path in paths}


def frozen_small(*models, **options):
    measurand.gate_init(FILE, [model.name for model in models], **options)
    edit("[1, 3, 10, 50]", "[1, 3]")
    measurand.gate_freeze(FILE, backends=models)


def test_a_dry_run_gives_the_cost_and_neither_shows_nor_spends_the_confirmation():
    frozen(*(panel := (ideal(), order_biased())))
    before = files()
    plan = measurand.gate_run(FILE, backends=panel, dry_run=True, out="copy").details
    assert plan["cost"]["requests"] == 2 * 1152 and plan["prompts"][0]["item"] == "21-20"
    with pytest.raises(UsageError, match="no decision yet"):
        measurand.gate_confirm(FILE, backends=panel, dry_run=True)
    assert files() == before and not any(model.asked for model in panel)

    measurand.gate_run(FILE, backends=panel)
    before = files()
    plan = measurand.gate_confirm(FILE, backends=panel, dry_run=True).details
    assert (plan["cost"]["requests"], plan["prompts"]) == (1152, [])
    assert measurand.gate_run(FILE, backends=panel, dry_run=True, out="copy").details["selected"]
    assert files() == before and len(panel[0].asked) == 1152 and not Path("runs").exists()


@pytest.mark.parametrize("readout", ["first-token", "calibrated", "number", "probe"])
def test_a_record_is_analysed_again_without_its_protocol_in_any_row_order(readout):
    panel = order_biased(), ideal("first"), ideal("second")
    frozen_small(*panel, readout=readout)
    results = [ask(FILE, backends=panel) for ask in (measurand.gate_run, measurand.gate_confirm)]
    FILE.unlink()
    before = files(LEDGER)
    for result in results:
        rows = result.observations().sample(fraction=1, shuffle=True, seed=0)
        shuffled = analysis.analyse(replace(result.record, observations=rows))
        again = measurand.score(result)
        assert tuple(shuffled.estimates) == again.estimates == result.estimates
        assert shuffled.details["selected"] == result.details["selected"] != "second"
        assert "Only a record in" in again._repr_html_() and LEDGER not in again.run.parents
        assert not rows["state"].count()
    assert files(LEDGER) == before


def test_a_repeat_asks_again_and_changes_no_decision():
    frozen_small(model := ideal(), readout="calibrated")
    results = [ask(FILE, backends=[model]) for ask in (measurand.gate_run, measurand.gate_confirm)]
    before, asked = files(LEDGER), len(model.asked)
    for result in results:
        repeat = measurand.rerun(result, inputs={"backends": [model]})
        assert {finding.level for finding in repeat.findings} == {"pass"}
    assert len(model.asked) == 2 * asked
    backward = Scaled("ideal", lambda seen: -seen.t)
    repeat = measurand.rerun(results[1], inputs={"backends": [backward]})
    assert repeat.estimate("flip_rate").value == 1 and "decision" not in repeat.details
    assert files(LEDGER) == before
    shutil.rmtree(results[1].run)
    shutil.copytree(repeat.run, results[1].run)
    with pytest.raises(UsageError, match="record of something else"):
        measurand.gate_confirm(FILE, backends=[model])


def test_a_repeat_of_a_probe_compares_signs_since_it_has_no_answers():
    frozen_small(model := ideal(), readout="probe")
    measurand.gate_run(FILE, backends=[model])
    confirmed = measurand.gate_confirm(FILE, backends=[model])
    repeat = measurand.rerun(confirmed, inputs={"backends": [Scaled("ideal", lambda x: -x.t)]})
    assert [(e.name, e.value) for e in repeat.estimates] == [("accuracy_change", -1)]
    assert repeat.findings[-1].level == "fail"


def test_a_repeat_cannot_look_at_new_confirmation_stimuli():
    frozen_small(model := ideal())
    measurand.gate_run(FILE, backends=[model])
    confirmed = measurand.gate_confirm(FILE, backends=[model])
    text, _, confirmation = FILE.read_text().partition("confirmation:")
    FILE.write_text(f"{text}confirmation:{confirmation.replace(': 30,', ': 31,')}")
    measurand.gate_freeze(FILE, backends=[model])
    measurand.gate_run(FILE, backends=[model])
    asked = len(model.asked)
    with pytest.raises(UsageError, match=r"no decision yet.*gate confirm"):
        measurand.rerun(confirmed, inputs={"backends": [model]})
    assert len(model.asked) == asked


@pytest.mark.parametrize(("module", "function"), [(analysis, "analyse"), (view, "view")])
def test_a_fault_in_the_analysis_or_the_report_loses_no_reply(module, function, monkeypatch):
    frozen_small(model := ideal(), readout="probe")
    on_disk = []

    def broken(_):
        on_disk.extend(Path("runs").glob("unfinished-*/observations.parquet"))
        raise ZeroDivisionError

    with monkeypatch.context() as patch:
        patch.setattr(module, function, broken)
        with pytest.raises(ZeroDivisionError):
            measurand.gate_run(FILE, backends=[model], cache=False)
    (stored,) = on_disk
    assert pl.read_parquet(stored)["state"].count() == len(model.asked) == 1152
    assert not list(LEDGER.glob("*/screen"))
    assert measurand.score(stored.parent).estimate("slope").value == pytest.approx(1, abs=0.01)


def test_a_panel_that_was_not_asked_to_the_end_selects_nothing():
    result = screened(ideal(), ideal("last"))
    rows = result.observations().filter(model="ideal")
    details = analysis.analyse(replace(result.record, observations=rows)).details
    assert details["decision"] is details["selected"] is None
    assert details["models"][1]["missing"] == {"failed": 1152}


def test_one_model_is_in_memory_at_a_time():
    events = []

    class Watched(Scaled):
        def answer(self, requests):
            events.append(f"ask {self.name}")
            return super().answer(requests)

        def release(self):
            events.append(f"release {self.name}")

    screened(*(Watched(name, lambda seen: seen.t) for name in "ab"))
    assert list(dict.fromkeys(events))[:3] == ["ask a", "release a", "ask b"]


def percentage(messages):
    seen = shown(messages[-1]["content"])
    sign = 1 if seen.labels[min(seen.labels)] else -1
    return f"{100 / (1 + math.exp(-sign * seen.t)):.2f}"


def test_a_function_with_a_version_is_a_model():
    measurand.gate_init(FILE, "percentage", readout="number")
    with pytest.raises(UsageError, match="only a version can freeze it"):
        measurand.gate_freeze(FILE, backends=[percentage])
    edit('"percentage"', "{name: percentage, model_version: v1}")
    measurand.gate_freeze(FILE, backends=[percentage])
    result = measurand.gate_run(FILE, backends=[percentage], cache=False)
    assert result.details["selected"] == "percentage"
    assert result.estimate("slope").value == pytest.approx(1, abs=1e-3)
    with pytest.raises(UsageError, match="The model is of type int"):
        measurand.gate_confirm(FILE, backends=[3])


def test_a_loaded_model_is_screened_only_in_the_protocols_dtype(tiny_llama):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(tiny_llama)
    pair = model, AutoTokenizer.from_pretrained(tiny_llama)
    model.config.name_or_path = model.name_or_path = "mine"
    measurand.gate_init(FILE, "mine")
    with pytest.raises(UsageError, match=r"lists no model 'mine \(in memory\)'"):
        measurand.gate_freeze(FILE, backends=[pair])
    edit('"mine"', "{name: mine (in memory), model_version: v1}")
    measurand.gate_freeze(FILE, backends=[pair])
    assert measurand.gate_run(FILE, backends=[pair], dry_run=True).details["cost"]["requests"]
    model.bfloat16()
    with pytest.raises(UsageError, match="not in float32"):
        measurand.gate_run(FILE, backends=[pair])


def test_a_name_in_a_protocol_causes_no_import():
    Path("bot.py").write_text("open('imported', 'w')\ndef reply(messages): ...")
    for name in ("bot:reply", "bot.py:reply"):
        measurand.gate_init(FILE, name, readout="number")
        with pytest.raises(UsageError, match="never causes an import"):
            measurand.gate_freeze(FILE)
        FILE.unlink()
    assert not Path("imported").exists()


def test_models_may_follow_one_flag():
    words = ["gate", "init", str(FILE), "-m", "a", "b", "--json", "c"]
    printed = json.loads(CliRunner().invoke(app, words).stdout)
    assert printed["details"]["protocol"]["models"] == ["a", "b", "c"]
    with pytest.raises(UsageError, match="lists a twice"):
        measurand.gate_init("twice.yaml", ["a", "a"])


@pytest.mark.parametrize("chat", [True, False])
def test_a_system_prompt_and_a_prefill_stand_where_they_were_frozen(chat):
    measurand.gate_init(FILE, "ideal")
    edit("chat: true", f"chat: {str(chat).lower()}\nsystem: Be brief.\nprefill: 'Answer:'")
    first = render_passes(parse_protocol(FILE, FILE.read_text()))["stimuli"][0]
    turns = ("system", "Be brief."), ("user", first.text), ("assistant", "Answer:")
    turns = tuple(Message(*turn) for turn in turns)
    assert first.context == (turns if chat else f"Be brief.\n\n{first.text} Answer:")
