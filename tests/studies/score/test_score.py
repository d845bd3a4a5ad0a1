import gzip
import json
from pathlib import Path

import polars as pl
import pytest
import sacrebleu

import measurand
from benchmarks import extraction
from measurand.backends.protocol import Failure
from measurand.session import models
from tests.fakes import Says, Writes, questions

OPTIONS = ["tea", "coffee", "Refused"]


def scored(rows, name="rows.jsonl", **options):
    text = rows if isinstance(rows, str) else "\n".join(map(json.dumps, rows))
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    result = measurand.score(name, write="out.jsonl", **options)
    return result, [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]


def verdicts(rows):
    return [(row["status"], row["parsed"], row["correct"]) for row in rows]


def test_rows_come_back_in_order_with_their_own_types_and_columns():
    rows = [
        {"response": "It is 4.", "answer": 4, "meta": {"p": 0.5}, "correct": False},
        {"response": "", "answer": 5},
        {"response": None, "answer": 6},
        {"response": "7 \ud83d", "answer": 8},
    ]
    result, written = scored(rows, "rows.jsonl.gz")
    assert verdicts(written) == [
        ("answered", "4", True),
        ("unreadable", None, False),
        ("failed", None, None),
        ("answered", "7", False),
    ]
    assert (written[0]["answer"], written[0]["meta"]) == (4, {"p": 0.5})
    assert written[0]["original_correct"] is False
    assert (result.estimate("accuracy").value, result.estimate("accuracy").n) == (1 / 3, 3)
    codes = [finding.code for finding in result.findings]
    assert "missing" in codes and "incomplete" not in codes


def test_mismatch_by_model():
    replies = {"steady": ["A", "I pick tea."], "shy": ["A", "I cannot say."]}
    rows = [
        {"model": model, "response": text, "options": OPTIONS, "first_token": " a"}
        for model, texts in replies.items()
        for text in texts
    ]
    result, written = scored(rows)
    assert verdicts(written)[-1] == ("refused", "C", None)
    assert result.estimate("mismatch_rate", model="steady").value == 0
    assert result.estimate("mismatch_rate", model="shy").value == 0.5


def test_a_spreadsheet_with_a_title_own_labels_and_no_option_texts():
    text = "Trial 3\n\nOutput;Labels;Answer\nI go with (2).;1,2,3;2\n3;1,2,3;1\n"
    assert verdicts(scored(text, "rows.csv")[1]) == [
        ("answered", "2", True),
        ("answered", "3", False),
    ]
    assert verdicts(scored("response,answer\nSure: E,e\n", "rows.csv")[1]) == [
        ("answered", "E", True)
    ]


def test_options_under_the_kind_text_are_phrases():
    rows = [{"kind": "text", "options": ["agree", "disagree"], "response": "A fine idea: I agree."}]
    assert verdicts(scored(rows)[1]) == [("answered", "agree", None)]


def test_strict_and_lenient_are_both_scored():
    rows = [{"response": text, "answer": "18"} for text in ("18", "$18.00", "So, 18.", "19") * 25]
    result, _ = scored(rows)
    values = [result.estimate(n).value for n in ("accuracy", "accuracy_strict", "extraction_gain")]
    assert values == [0.75, 0.25, 0.5]
    assert [finding.code for finding in result.findings] == [
        "extraction-dependent",
        "lopsided-keys",
    ]
    assert not scored([{"response": str(n), "answer": n} for n in range(100)])[0].findings


def test_rows_with_one_id_vote():
    said = {"a": ["1", "2", "2.0", "?", "?", "?"], "b": ["3", "2", "4", "5", "6", "7"]}
    result, _ = scored([{"id": i, "response": t, "answer": 2} for i in said for t in said[i]])
    assert (result.estimate("accuracy").value, result.estimate("accuracy").n) == (0.25, 2)
    assert result.estimate("majority_accuracy").value == 0.5
    assert result.estimate("pass_at_k", k="5").value == pytest.approx((1 + 5 / 6) / 2)


def test_the_answer_key_does_not_gather_votes():
    said = ["It is Cusco.", "It is Cusco.", "It is Lima.", "Surely it is Lima.", "That is Lima."]
    result, _ = scored([{"id": 1, "response": text, "answer": "Lima"} for text in said])
    assert result.estimate("majority_accuracy").value == 0


def test_bleu_and_chrf_are_sacrebleus():
    said = ["the red door was open all day", "we left before the rain came", "nobody saw it"]
    first = ["the red door stood open all day", "we left before the rain began", "no one saw it"]
    second = ["the door was open all day", None, None]
    rows = [
        {"response": text, "answer": [r for r in references if r]}
        for text, *references in zip(said, first, second, strict=True)
    ]
    result, _ = scored(rows, kind="reference")
    for name, metric in (("bleu", sacrebleu.corpus_bleu), ("chrf", sacrebleu.corpus_chrf)):
        found = result.estimate(name)
        assert found.value == pytest.approx(metric(said, [first, second]).score)
        assert found.low < found.value < found.high


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([{"text": "A"}], {}, "--response-column"),
        ([{"response": "A"}], {}, "row 1: .*--kind"),
        ([{"response": "A", "kind": "numbr"}], {}, "Did you mean 'number'"),
        ([{"response": "A", "options": OPTIONS, "labels": ["A", "B"]}], {}, "one for each option"),
        ([{"response": "1", "answer": "3x"}], {"kind": "number"}, "'3x' is not a number"),
        ([{"response": "1", "answer": "1"}], {"shots": 3}, "Unknown setting 'shots'"),
    ],
)
def test_bad_input_names_its_cause(rows, options, message):
    with pytest.raises(measurand.UsageError, match=message):
        scored(rows, **options)


def test_the_source_is_never_overwritten():
    with pytest.raises(measurand.UsageError, match="would replace"):
        scored([{"response": "1", "answer": "1"}], "out.jsonl")


def test_a_key_may_have_a_decimal_comma():
    rows = [{"response": response, "answer": "3,5"} for response in ("3.5", "35")]
    assert [row["correct"] for row in scored(rows, kind="number")[1]] == [True, False]


def test_only_an_earlier_output_is_written_over():
    for answer in "12":
        _, (row,) = scored([{"response": "1", "answer": answer}])
    assert row["correct"] is False
    Path("out.jsonl").write_text(mine := '{"note": "mine"}\n')
    with pytest.raises(measurand.UsageError, match="would replace"):
        scored([{"response": "1", "answer": "1"}])
    assert Path("out.jsonl").read_text() == mine


def test_a_run_is_scored_again_from_its_responses_alone():
    model = Writes(("{}", "end"), ("Sure! It is {}.", "end"), ("Hmm, well", "length"))
    first = measurand.audit(
        questions(count=12), model, shots=1, prefill="So", factors="order,format"
    )
    path = first.run / "observations.parquet"
    stored = pl.read_parquet(path)
    written = pl.col("readout") == "text"
    stored.with_columns(score=pl.when(written).then(0.0).otherwise("score")).write_parquet(path)
    again = measurand.score(first.run, write="out.jsonl")
    assert (again.estimates, again.findings) == (first.estimates, first.findings)
    assert pl.read_parquet(again.run / path.name).equals(stored) and again.run != first.run
    assert measurand.score(again.run).estimates == first.estimates
    rows = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert verdicts(scored(rows)[1]) == verdicts(rows)


def test_a_folder_that_is_no_run_is_named(tmp_path):
    with pytest.raises(measurand.UsageError, match="not a readable run folder"):
        measurand.score(tmp_path)


def extracted(rows, text, monkeypatch):
    model = Says(text, "reader")
    monkeypatch.setattr(models, "open_backend", lambda *_, **__: model)
    return (*scored(rows, extractor="reader"), model)


def test_the_extractor_gets_only_unreadable_responses_and_no_answer_key(monkeypatch):
    def second_drink(request):
        return request.context[-1].content.partition(". It chose (B)")[0][-1]

    rows = [
        {"question": "Secret?", "response": text, "options": OPTIONS, "answer": "B"}
        for text in ("A", "The darker brew.", "")
    ]
    result, written, model = extracted(rows, second_drink, monkeypatch)
    assert [row["parsed"] for row in written] == ["A", "B", None]
    assert result.details["extractor"] == {"model": "reader", "asked": 1, "read": 1, "failed": 0}
    assert len(model.asked) == 2 and "Secret" not in str(model.asked)
    assert measurand.score(result.run).estimates == result.estimates
    assert extracted(rows, lambda _: "A", monkeypatch)[0].details["extractor"]["read"] == 0


@pytest.mark.parametrize(("copied", "parsed"), [("9", "9"), ("13", None), ("NONE", None)])
def test_the_extractor_may_quote_but_not_solve(copied, parsed, monkeypatch):
    rows = [{"response": "He has 4 cats and 9 dogs.", "answer": 13}]
    assert extracted(rows, lambda _: copied, monkeypatch)[1][0]["parsed"] == parsed


def test_a_failed_extractor_makes_the_result_incomplete(monkeypatch):
    monkeypatch.setattr(Says, "reply", lambda *_: Failure("down"))
    result, written, _ = extracted([{"response": "4 or 9", "answer": 9}], None, monkeypatch)
    assert written[0]["status"] == "unreadable" and result.findings[-1].code == "incomplete"


@pytest.mark.parametrize(("name", "least"), extraction.TARGETS.items())
def test_agreement_with_published_labels(name, least, shared):
    rows = extraction.read_file(shared / "data", name)
    assert extraction.agreement(rows).value >= least
