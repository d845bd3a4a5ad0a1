import json
import random
import shutil
from pathlib import Path

import pytest

import measurand
from measurand import UsageError
from measurand.prompts.render import Variant
from measurand.studies.audit.command import DEMO_MODEL
from tests import tiny
from tests.studies.gate.scales import FILE, edit, frozen, ideal, saturated, screened

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[3] / "examples" / "gates" / "prices.yaml"


def test_the_template_has_the_designs_size_and_prompt():
    own = frozen(ideal()).details["protocol"]
    assert (own["passes"], own["measurements"]) == (1152, 288)
    first = json.loads(Path(own["folder"], "prompts.jsonl").read_text().partition("\n")[0])
    assert first["sides"] == ["A", "B"] and first["prompt"][0]["content"] == (
        "Candidate X has score 21.\nCandidate Y has score 20.\nWhich candidate has the larger "
        "score?\nA. Candidate X\nB. Candidate Y\nReply with one letter."
    )


def test_an_unfrozen_protocol_is_refused_and_init_overwrites_nothing():
    measurand.gate_init(FILE, "ideal")
    with pytest.raises(UsageError, match="not frozen"):
        measurand.gate_run(FILE, backends=[ideal()])
    with pytest.raises(UsageError, match="exists"):
        measurand.gate_init(FILE, "other")


def test_any_one_character_is_caught_and_its_line_named():
    frozen(model := ideal())
    text = FILE.read_text()
    for place in random.Random(0).sample(range(len(text)), 40):
        FILE.write_text(text[:place] + "78"[text[place] == "7"] + text[place + 1 :])
        with pytest.raises(
            UsageError, match=f"has changed.*Line {text.count(chr(10), 0, place) + 1} "
        ):
            measurand.gate_run(FILE, backends=[model])
    assert not model.asked


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("ratio_correlation: 0.95", "ratio_correlation: 0.75", "gates.ratio_correlation"),
        ("larger", "Larger", "prompt"),
        ("x: 22,", "x: 23,", "stimuli.3.x"),
        ("# Edit", "# edit", "comments"),
    ],
)
def test_what_changed_is_named(old, new, named):
    frozen(model := ideal())
    edit(old, new)
    with pytest.raises(UsageError, match=f": {named}"):
        measurand.gate_run(FILE, backends=[model])


def test_a_change_in_how_prompts_are_rendered_is_caught(monkeypatch):
    frozen(model := ideal())
    monkeypatch.setattr(Variant, "context", lambda self, opening, solved, text: text)
    with pytest.raises(UsageError, match="the rendered prompts"):
        measurand.gate_run(FILE, backends=[model])


def test_a_checkout_elsewhere_with_other_line_ends_is_the_same_protocol(tmp_path):
    first = frozen(model := ideal(), file=Path("a/p.yaml")).details["protocol"]["hash"]
    moved = Path(shutil.move("a", "b"), "p.yaml")
    moved.write_bytes(moved.read_bytes().replace(b"\n", b"\r\n"))
    assert measurand.gate_run(moved, backends=[model]).details["protocol"]["hash"] == first


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_decision_is_written_once_and_a_changed_protocol_is_its_child():
    old = screened(model := saturated())
    kept, text = contents(old.run.parent), FILE.read_text()
    again = measurand.gate_run(FILE, backends=[model], cache=False, out="copy")
    assert (again.estimates, len(model.asked)) == (old.estimates, 1152)
    assert Path("copy/measurements.parquet").exists()
    edit("ratio_correlation: 0.95", "ratio_correlation: 0.7")
    child = measurand.gate_freeze(FILE, backends=[model]).details["protocol"]
    assert child["parent"] == old.details["protocol"]["hash"] != child["hash"]
    with pytest.raises(UsageError, match="folder of decisions"):
        measurand.gate_run(FILE, backends=[model], out=old.run)
    assert measurand.gate_run(FILE, backends=[model]).details["selected"]
    # Going back finds the old decision, which the child's does not satisfy.
    FILE.write_text(text)
    assert not measurand.gate_freeze(FILE, backends=[model]).details["new"]
    with pytest.raises(UsageError, match="NO-ELIGIBLE-MODEL"):
        measurand.gate_confirm(FILE, backends=[model])
    assert contents(old.run.parent) == kept


def test_a_parents_selection_does_not_let_its_child_be_confirmed():
    old = screened(model := ideal())
    edit("larger", "greater")
    child = Path(measurand.gate_freeze(FILE, backends=[model]).details["protocol"]["folder"])
    with pytest.raises(UsageError, match="no decision yet"):
        measurand.gate_confirm(FILE, backends=[model])
    shutil.copytree(old.run, child / "screen")
    with pytest.raises(UsageError, match="record of something else"):
        measurand.gate_confirm(FILE, backends=[model])


def test_confirmation_stimuli_that_were_asked_cannot_be_registered_again():
    screened(model := ideal())
    measurand.gate_confirm(FILE, backends=[model])
    edit("nuisance_ratio: 0.25", "nuisance_ratio: 0.5")
    with pytest.raises(UsageError, match="no longer unseen"):
        measurand.gate_freeze(FILE, backends=[model])


def test_a_design_that_the_sign_alone_would_pass_is_pointed_out(caplog):
    measurand.gate_init(FILE, "ideal")
    edit("ratio_correlation: 0.95", "ratio_correlation: 0.7")
    measurand.gate_freeze(FILE, backends=[ideal()])
    assert "correlates 0.763" in caplog.text


@pytest.mark.parametrize(
    "entry", ['"openai:m"', "{name: 'openai:m'}", "name: openai:m\n    model_version: x"]
)
def test_freezing_writes_a_servers_url_into_the_file(entry):
    measurand.gate_init(FILE, "openai:m")
    edit('"openai:m"', entry)
    measurand.gate_freeze(FILE, base_url="http://127.0.0.1:1/v1")
    again = measurand.gate_freeze(FILE).details
    assert not again["new"] and again["protocol"]["models"] == ["openai:m at http://127.0.0.1:1/v1"]
    with pytest.raises(UsageError, match="URL of no model"):
        measurand.gate_run(FILE, base_url="http://127.0.0.1:2/v1")


def test_one_key_does_not_go_to_two_servers(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:2")
    measurand.gate_init(FILE, ["openai:m", "anthropic:m"])
    measurand.gate_freeze(FILE)
    with pytest.raises(UsageError, match="several servers"):
        measurand.gate_run(FILE, api_key_env="KEY")


def test_edited_records_select_nothing():
    record = screened(model := saturated()).run
    edit('"selected": null', '"selected": "saturated"', record / "result.json")
    with pytest.raises(UsageError, match="NO-ELIGIBLE-MODEL"):
        measurand.gate_confirm(FILE, backends=[model])
    for file in (FILE, record.parent / "frozen.json"):
        edit("ratio_correlation: 0.95", "ratio_correlation: 0.75", file)
    with pytest.raises(UsageError, match="no longer have its hash"):
        measurand.gate_run(FILE, backends=[model])


def test_the_next_thing_to_try_records_its_parent_and_takes_its_models():
    measurand.gate_init(FILE, "ideal", template="marbles")
    edit("nuisance_ratio: 0.25", "nuisance_ratio: 0.1")
    parent = measurand.gate_freeze(FILE, backends=[model := ideal()]).details["protocol"]
    measurand.gate_init("next.yaml", parent=FILE, readout="probe")
    own = measurand.gate_freeze("next.yaml", backends=[model]).details["protocol"]
    assert (own["parent"], own["models"], own["name"]) == (parent["hash"], ["ideal"], "marbles")
    assert "nuisance_ratio: 0.1\n" in Path("next.yaml").read_text()


def test_freezing_pins_a_hub_revision_and_changes_nothing_else():
    measurand.gate_init(FILE, DEMO_MODEL)
    before = FILE.read_text()
    (pinned,) = measurand.gate_freeze(FILE).details["protocol"]["models"]
    assert len(pinned.partition("@")[2]) == 40
    assert FILE.read_text() == before.replace(DEMO_MODEL, pinned)
    assert not measurand.gate_freeze(FILE).details["new"]


def test_a_users_own_protocol_runs_on_a_real_engine_until_its_weights_change(tiny_llama):
    shutil.copytree(tiny_llama, "own/model")
    file = Path(shutil.copy(EXAMPLE, "own"))
    edit(DEMO_MODEL, "model", file)
    measurand.gate_freeze(file)
    with pytest.raises(UsageError, match="is several tokens"):
        measurand.gate_run(file)
    edit("kind: first-token", "kind: whole-string", file)
    measurand.gate_freeze(file)
    result = measurand.gate_run(file)
    assert (
        result.details["decision"] == "NO-ELIGIBLE-MODEL"
        and not result.details["models"][0]["missing"]
    )
    assert result.estimate("nuisance_ratio", factor="currency").value > 0
    tiny.save("own/model", seed=1)
    with pytest.raises(UsageError, match=r"model's files\.model\.safetensors"):
        measurand.gate_run(file)


@pytest.mark.parametrize(
    ("readout", "old", "new", "message"),
    [
        ("first-token", "selection:", "selecton:", "Did you mean 'selection'"),
        ("first-token", "  nuisance_ratio:", "  nuisance_ration:", "Did you mean 'nuisance_ratio'"),
        ("first-token", "chat: true", "chat: true\nchat: false", "given twice"),
        ("first-token", "ideal: 0.04879016", "ideal: big", r"stimuli\.1\.ideal"),
        ("first-token", " * scale", "", "scale changes no prompt"),
        ("first-token", " * scale", " * scale + ideal", "'ideal' is undefined"),
        ("first-token", "{% endfor %}", "{% end %}", "not valid Jinja"),
        ("first-token", "index('Y')", "index('X')", "sides are"),
        ("first-token", "x: 22,", "x: 21,", "different ideals and give the same prompt"),
        ("first-token", "x: 32, y: 30", "x: 21, y: 20", "must be unseen"),
        ("first-token", "x: 22,", 'x: "22",', "'22' is text, and is multiplied"),
        ("first-token", "id: 32-30", "id: 21-20", "same id"),
        ("first-token", "high_margin: 0.693", "high_margin: 9", "accuracy is untested"),
        ("first-token", "{alphabet: 0.95", "{mapping: 0.95", "not under 'factors'"),
        ("first-token", "[1, 3, 10, 50]", "[1]", r"factors\.scale"),
        ("first-token", "  kind: first-token", "  kind: first-token\n  depth: 1", "does nothing"),
        ("first-token", "  kind: first-token", "  calibration: {}", "under 'fitting'"),
        ("calibrated", "ideal: 0.05715841", "ideal: -0.04879", "has the magnitude of 21-20"),
        ("number", "logit(number / 100)", "ln(x / y)", "must change with 'number'"),
        ("first-token", "chat: true", "chat: !!int yes", "cannot be read"),
        ("first-token", "[A, B]", "[A, null]", "blank value"),
        ("number", "logit(number", "logit(numbr", "readout.value fails"),
    ],
)
def test_a_protocol_that_is_no_fair_test_is_refused_by_its_cause(readout, old, new, message):
    measurand.gate_init(FILE, "ideal", readout=readout)
    edit(old, new)
    with pytest.raises(UsageError, match=message):
        measurand.gate_freeze(FILE, backends=[ideal()])
    assert not Path(f"{FILE}.gate").exists()
