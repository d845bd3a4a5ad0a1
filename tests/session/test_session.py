"""What every command gets from its session, shown on `run` and on small studies of our own."""

import json
import re
import shutil
from dataclasses import fields
from pathlib import Path

import polars as pl
import pytest

import measurand
from measurand import Check, Item, Subtask, Task, Tool, UsageError, readouts
from measurand.core.hashes import context_as_pairs, item_as_object
from measurand.core.records import Message
from measurand.core.tools import ToolCall
from measurand.extend import Analysis, ModelLike, ReadoutOption, Study, Text, command
from measurand.report import html
from measurand.studies.run import analysis
from tests.fakes import Dies, Fair, Says, levels, questions

ROWS = [{"question": f"What is {n} plus 2?", "answer": str(n + 2)} for n in range(6)]


def adds(messages):
    return str(int(messages[-1]["content"].split("What is ")[1].split()[0]) + 2)


def breaks(*_):
    raise RuntimeError("a fault of ours")


def stored(folder="out"):
    return pl.read_parquet(Path(folder, "observations.parquet"))


def test_observations_are_on_disk_when_analysis_starts(monkeypatch):
    seen, usual = [], analysis.analyse
    monkeypatch.setattr(analysis, "analyse", lambda run: (seen.append(stored()), usual(run))[1])
    result = measurand.run(ROWS, adds, out="out")
    assert seen[0].equals(result.observations()) and seen[0].height == 6


@pytest.mark.parametrize("step", [(analysis, "analyse"), (html, "_charts")])
def test_a_fault_in_analysis_or_rendering_loses_no_reply(step, monkeypatch, caplog):
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="of ours"):
        patch.setattr(*step, breaks)
        measurand.run(ROWS, adds, out="out")
    assert "The observations are in out" in caplog.text
    assert measurand.score("out").estimate("accuracy").value == 1


def test_a_failed_analysis_leaves_the_earlier_run_as_it_was(monkeypatch):
    first = measurand.run(ROWS[:2], adds, out="out")
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(analysis, "analyse", breaks)
        measurand.run(ROWS, adds, out="out")
    (unfinished,) = Path("out").glob("unfinished-*")
    assert stored().equals(first.observations()) and stored(unfinished).height == 6
    with pytest.raises(UsageError, match="measurand score"):
        measurand.write_report(unfinished)


@pytest.mark.parametrize("grade", [{"score": 1}, "yes", [1], 2, float("nan")])
def test_a_grader_that_gives_no_score_is_named_and_the_replies_are_kept_unscored(grade):
    task = Task("t", [Subtask([Item("1", "Q?", answers=("a",))])], grader=lambda *_: grade)
    with pytest.raises(UsageError, match=r"The grader gave .* to item 1\. It must give a number"):
        measurand.run(task, lambda messages: "a", out="out")
    assert stored().select("response", "score").rows() == [("a", None)]
    again = measurand.score("out")
    assert again.estimate("accuracy").n == 0 and levels(again, "unfinished") == ["fail"]


def test_ctrl_c_keeps_the_replies_that_no_cache_holds():
    with pytest.raises(KeyboardInterrupt):
        measurand.run(questions(), Dies(9, KeyboardInterrupt()), readout="text", out="cached")
    assert not Path("cached").exists()
    with pytest.raises(KeyboardInterrupt):
        model = Dies(9, KeyboardInterrupt())
        measurand.run(questions(), model, readout="text", cache=False, out="out")
    assert measurand.score("out").estimate("accuracy").n == 9


def test_a_readout_that_crashes_loses_no_text(monkeypatch):
    monkeypatch.setattr(Text, "stated", breaks)
    with pytest.raises(RuntimeError):
        measurand.run(ROWS, adds, out="out")
    assert stored()["response"].to_list() == [row["answer"] for row in ROWS]
    monkeypatch.undo()


def test_a_study_asks_in_rounds_and_its_details_mean_nothing_to_the_report(capsys):
    words = dict.fromkeys(("verdict", "decision", "setup", "prompts", "fail_on", "items"), "fair")

    @command(Study("echo", lambda run: Analysis([], details=words)), asks=True)
    def echo(session, model: ModelLike):
        opened, text = session.open(model), "a"
        for _ in range(3):
            text = session.ask(opened, opened.trials("echo", Item("1", text)))["response"][0]
        return session.finish()

    result = echo(lambda messages: messages[-1]["content"] + "a")
    assert stored(result.run).select("round", "response").rows() == [
        (0, "aa"),
        (1, "aaa"),
        (2, "aaaa"),
    ]
    assert result.details["work"]["requests"] == 3 and result.study.shown(result).status == 0
    assert capsys.readouterr().err.count("Cost:") == 1 and "echo" in result._repr_html_()


def test_a_dry_run_asks_and_writes_nothing_and_knows_the_cache():
    model = Fair()
    cost = measurand.run(questions(count=5), model, dry_run=True).details["cost"]
    assert (cost["requests"], cost["cached"], model.asked) == (10, 0, [])
    assert not Path("runs").exists()
    first = measurand.run(questions(count=5), model)
    assert measurand.preview(questions(count=5), model).details["cost"]["cached"] == 10
    assert measurand.rerun(first, model=model, dry_run=True).details["cost"]["cached"] == 0


def test_a_dry_run_needs_no_weights(tiny_llama):
    shutil.copytree(tiny_llama, "bare", ignore=shutil.ignore_patterns("*.safetensors"))
    details = measurand.run(questions(count=2), "bare", dry_run=True).details
    assert details["cost"]["requests"] == 4 and "Question 0?" in details["prompts"][0]["text"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: measurand.run(5, model), "A task is a name"),
        (lambda model: measurand.run([], model), "at least one task. A task is"),
        (lambda model: measurand.run(ROWS, model, out=5), "out takes a path"),
        (lambda model: measurand.run(ROWS, model, dry_run="perhaps"), "valid boolean"),
        (lambda model: measurand.run(ROWS, model, limits=5), "Did you mean 'limit'"),
        (lambda model: measurand.run(ROWS, model, extractor=5), "a function that takes"),
        (lambda model: measurand.run(ROWS, model, corrections={"1": "A"}), "a list of dicts"),
        (lambda model: measurand.run({"question": ["Q?"]}, model), "no dict. Give a path, or rows"),
        (lambda model: measurand.compare([pl.DataFrame(ROWS)] * 2), r"It got DataFrame\.$"),
        (lambda model: measurand.rerun(ROWS, model=model), "path or a Result"),
        (lambda model: measurand.score({"response": ["a"]}), "a list of dicts"),
    ],
)
def test_a_wrong_type_names_what_is_accepted_before_anything_is_asked(call, message):
    model = Fair()
    with pytest.raises(UsageError, match=message):
        call(model)
    assert not model.asked


def test_several_tables_in_memory_are_several_tasks():
    result = measurand.run([ROWS, ROWS[:2]], adds)
    assert [result.estimate("accuracy", task=f"rows-{n}").n for n in (1, 2)] == [6, 2]


def test_rows_are_scored_and_a_run_on_rows_is_repeated():
    said = [row | {"response": "It is 4."} for row in ROWS]
    assert measurand.score(pl.DataFrame(said)).estimate("accuracy").value == pytest.approx(1 / 6)
    first = measurand.run(ROWS, adds)
    with pytest.raises(UsageError, match=r"rerun\(tasks=\.\.\.\)"):
        measurand.rerun(first, model=adds)
    assert levels(measurand.rerun(first, model=adds, tasks=ROWS), "not-reproduced") == ["pass"]


@pytest.mark.parametrize("group", ["task", "model", "readout"])
def test_a_group_never_passes_for_one_of_our_labels(group):
    items = [Item(str(n), "Q?", answers=("a",), groups={group: f"g{n % 2}"}) for n in range(4)]
    result = measurand.run(Task("t", [Subtask(items)]), Says(lambda _: "a"))
    ours = {"model": "says", "task": "t", "readout": "text"}
    assert all(ours.items() <= estimate.by.items() for estimate in result.estimates)
    assert result.estimate("accuracy", **{f"group_{group}": "g1"}).n == 2


def test_groups_may_mix_none_with_text():
    values = [None, "a", "a", 3]
    items = [Item(str(n), f"Q{n}?", answers=("a",), groups={"g": x}) for n, x in enumerate(values)]
    result = measurand.run(items, Says(lambda _: "a"))
    assert [result.estimate("accuracy", **by).n for by in ({}, {"g": "a"}, {"g": "3"})] == [4, 2, 1]


def test_a_written_readout_is_graded_whatever_its_name(monkeypatch):
    option = ReadoutOption(lambda *_: [Text(name="mine")], ["number"])
    monkeypatch.setitem(readouts.READOUTS, "mine", option)
    result = measurand.run(ROWS, adds, readout="mine", kind="number")
    assert result.estimate("accuracy", readout="mine").value == 1
    assert measurand.score(result).estimates == result.estimates


def test_a_run_with_corrections_is_repeated_and_scored_from_elsewhere(monkeypatch):
    Path("fix.csv").write_text("item,correction\n1,drop\n")
    first = measurand.run(questions(count=4), Fair(), readout="text", corrections="fix.csv")
    folder = first.run.resolve()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert levels(measurand.rerun(folder, model=Fair()), "not-reproduced") == ["pass"]
    assert measurand.score(folder).estimate("accuracy_corrected").n == 3


@pytest.mark.parametrize("where", ["model", "extractor"])
def test_a_manifest_never_causes_an_import(where):
    Path("planted.py").write_text("open('ran', 'w').close()\ndef bot(messages): return 'A'\n")
    first = measurand.run(questions(count=2), Fair(), readout="text")
    manifest = json.loads((first.run / "manifest.json").read_text())
    part = "arguments" if where == "model" else "settings"
    manifest["call"][part][where] = "planted.py:bot"
    (first.run / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(UsageError, match="never causes an import"):
        measurand.rerun(first, model=None if where == "model" else Fair())
    assert not Path("ran").exists()
    measurand.rerun(first, **{"model": Fair(), where: "planted.py:bot"})
    assert Path("ran").exists()


def test_a_new_field_of_a_hashed_record_needs_a_decision():
    """Its serialiser must take it in, and only where it is set, so that stored hashes stay."""
    call = Message("assistant", "", (ToolCall("look"),), "call1")
    script = {"history": [call], "follow_ups": ["And?"], "paraphrases": ["Eh?"]}
    item = Item("1", "Q?", tools=[Tool("look")], checks=[Check("contains", "x")], **script)
    # No score rests on these.
    unhashed = {"paraphrases", "cluster"}
    assert set(item_as_object(item)) == {field.name for field in fields(Item)} - unhashed
    assert not {*script, "tools", "checks"} & set(item_as_object(Item("1", "Q?")))
    assert len(context_as_pairs((call,))[0]) == len(Message._fields)
    assert context_as_pairs((Message("user", "Q?"),)) == [("user", "Q?")]


def test_an_extractor_and_corrections_may_be_in_memory():
    def vague(messages):
        return "Whichever my heart prefers."

    def reader(messages):
        return re.search(r"(\w)\. It chose \(.\) y", messages[-1]["content"])[1]

    fixes = pl.DataFrame({"item": ["1", "2"], "correction": ["drop", "B"]})
    rows = [{"question": f"Q{n}?", "A": "x", "B": "y", "answer": k} for n, k in enumerate("AAB")]
    helpers = {"extractor": reader, "corrections": fixes}
    first, plain = measurand.run(rows, vague, **helpers), measurand.run(rows, vague)
    audit = measurand.audit(rows, vague, factors="order", **helpers)
    assert plain.estimate("accuracy").value == 0
    for result in (first, measurand.score(plain, **helpers)):
        assert result.estimate("accuracy").value == pytest.approx(1 / 3)
        corrected = result.estimate("accuracy_corrected")
        assert (corrected.value, corrected.n) == (1, 2)
    assert audit.details["extractor"]["read"] == 6
    with pytest.raises(UsageError, match=r"rerun\(extractor=\.\.\.\)"):
        measurand.rerun(first, model=vague, tasks=rows, corrections=fixes)
    again = measurand.rerun(first, model=vague, tasks=rows, **helpers)
    assert levels(again, "not-reproduced") == ["pass"]


def test_names_may_come_from_a_generator():
    board = [{"model": name, "loss": n, "error": n} for n, name in enumerate("abc", start=1)]
    listed = measurand.rank(board, lower=["loss", "error"])
    assert measurand.rank(board, lower=iter(["loss", "error"])).estimates == listed.estimates
    assert measurand.rank(board).estimates != listed.estimates


def test_an_empty_text_is_no_path_and_no_model():
    result = measurand.run(ROWS, adds, out="", corrections="", extractor="", encoding=None)
    assert result.run.parent == Path("runs") and "extractor" not in result.details
    checked = measurand.health(ROWS, runs="", corpus="", other_split="", write="", out="")
    assert checked.estimates == measurand.health(ROWS).estimates and checked.run is None


def test_the_cost_promises_no_budget_that_a_function_cannot_be_held_to(capsys):
    assert measurand.run(ROWS, adds).details["cost"]["most_tokens_to_write"] is None
    assert "tokens to read." in capsys.readouterr().err
    budgeted = measurand.run(ROWS, Says(lambda _: "4"), max_tokens=5)
    assert budgeted.details["cost"]["most_tokens_to_write"] == 30


def test_a_dry_run_counts_an_item_once_however_many_probes_ask_it():
    probed = measurand.health(questions(count=20), Fair(), dry_run=True).details
    assert (probed["items_shown"], probed["items"]) == (3, 20)
    assert measurand.preview([ROWS, ROWS[:2]]).details["items"] == 8


def test_a_repeat_of_a_function_claims_nothing_about_model_files():
    again = measurand.rerun(measurand.run(ROWS, adds), model=adds, tasks=ROWS)
    (finding,) = (x for x in again.findings if x.code == "environment-changed")
    assert finding.level == "pass" and "files" not in finding.message


def test_rows_are_a_corpus():
    texts = [" ".join(f"word{n}x{k}" for k in range(20)) + "?" for n in range(4)]
    items = [{"question": text, "answer": "1"} for text in texts]
    corpus = pl.DataFrame({"text": ["Something else.", f"{texts[2]} 1"]})
    corpus.write_ndjson("corpus.jsonl")
    in_memory, on_disk = (measurand.health(items, corpus=x) for x in (corpus, "corpus.jsonl"))
    assert in_memory.record.tables["overlap"]["file"].to_list() == [None, None, "rows", None]
    assert in_memory.estimates == on_disk.estimates
