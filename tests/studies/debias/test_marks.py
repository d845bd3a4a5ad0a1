import csv
from pathlib import Path

import openpyxl
import pytest

import measurand
from measurand import Item, Subtask, Task, UsageError
from tests.fakes import levels


def responses(model="m"):
    """Of each ten, six are right and read so, and one is right in a way that no rule can read."""
    replies = [
        *["The answer is {}."] * 6,
        "It is the number that you think of.",
        *["Answer: 1"] * 3,
    ]
    return [
        {"id": n, "model": model, "question": f"What is {n} + 100?", "answer": n + 100}
        | {"response": replies[n % 10].format(n + 100)}
        for n in range(100)
    ]


def is_right(row):
    return row["response"] != "Answer: 1"


def read(path="sheet.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def save(rows, separator=","):
    with Path("marked.csv").open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0], delimiter=separator)
        writer.writeheader()
        writer.writerows(rows)
    return "marked.csv"


def marked(yes="yes", no="no"):
    return [row | {"correct": yes if is_right(row) else no} for row in read()]


@pytest.fixture
def run():
    return measurand.score(responses(), draw=100, write="sheet.csv", out="run")


def test_the_sheet_is_blind_and_seeded_and_a_larger_one_begins_with_it(run):
    rows = read()
    assert list(rows[0]) == ["id", "question", "key", "response", "correct", "sheet"]
    assert {row["correct"] for row in rows} == {""} and "marks v1" in rows[0]["sheet"]
    for name, settings in (("0.csv", {}), ("1.csv", {"seed": 1})):
        measurand.score(run, draw=20, write=name, **settings)
    ids = [[row["id"] for row in read(name)][:20] for name in ("sheet.csv", "0.csv", "1.csv")]
    assert ids[0] == ids[1] != ids[2]


def test_marks_give_agreement_both_errors_and_the_corrected_accuracy(run):
    rows = marked()
    next(row for row in rows if row["response"].startswith("The answer"))["correct"] = "no"
    result = measurand.debias(run, marks=save(rows), out="checked")
    expected = {
        "accuracy": 0.6,
        "debiased_accuracy": 0.69,
        "reader_agreement": 0.89,
        "right_answers_missed": 0.1,
        "wrong_answers_accepted": 0.01,
    }
    assert {x: result.estimate(x, model="m").value for x in expected} == pytest.approx(expected)
    sure = result.estimate("reader_agreement", certainty=run.observations()["certainty"][0])
    assert (sure.value, sure.n) == (pytest.approx(89 / 90), 90)
    assert len(result.details["disagreements"]) == 11 and not result.findings
    assert "Where the reader disagrees" in Path("checked/report.html").read_text()


def test_marks_are_read_as_people_write_and_save_them(run):
    spellings = [
        *[("Y", "n"), ("1", "0"), ("1,0", "0,0"), ("TRUE", "FALSE"), ("WAHR", "FALSCH")],
        *[(" Right", "WRONG."), ("✓", "x"), ("X", "no"), ("x", "")],
    ]
    for yes, no in spellings:
        rows = sorted(marked(yes, no), key=lambda row: row["correct"])
        result = measurand.debias(run, marks=save(rows, ";"))
        assert result.estimate("debiased_accuracy").value == pytest.approx(0.7), (yes, no)
        assert levels(result, "blanks-as-wrong") == ([] if no else ["warn"])


def test_marks_that_could_mean_either_are_refused(run):
    unfinished = marked("x", "")[:85] + read()[85:]
    for rows, cause in [
        (read(), "no marks"),
        (marked("", "x"), "only x and blanks"),
        (unfinished, "only x and blanks"),
        (marked("yes", ""), "only yes and blanks"),
        (marked()[:50] + marked("x")[50:], "x beside both"),
        (marked("mostly"), r"row \d+: correct is 'mostly'"),
        (marked() + marked("no", "yes"), "another mark"),
    ]:
        with pytest.raises(UsageError, match=cause):
            measurand.debias(run, marks=save(rows))


def test_rows_with_no_mark_are_left_out_and_a_biased_choice_of_them_fails(run):
    for rows in (marked()[:60] + read()[60:], marked()[:60]):
        result = measurand.debias(run, marks=save(rows))
        assert result.estimate("reader_agreement").n == 60
        assert levels(result, "unmarked") == ["warn"]
    rows = [row for row in marked() if not row["response"].startswith("The answer")]
    assert levels(measurand.debias(run, marks=save(rows)), "human-labels-not-random") == ["fail"]


def test_a_sheet_of_other_responses_is_noticed(run):
    changed = responses()
    changed[5]["response"] = "Answer: 2"
    for other in (changed, responses("other"), responses()[:50]):
        with pytest.raises(UsageError, match="drawn from another run"):
            measurand.debias(measurand.score(other), marks=save(marked()))
    for column, text, cause in [
        ("response", "The answer is 3.", "row 2: the response is"),
        ("id", "r0", "no response of this draw"),
        ("sheet", "measurand marks v2", "needs a newer measurand"),
    ]:
        first, *rest = marked()
        with pytest.raises(UsageError, match=cause):
            measurand.debias(run, marks=save([first | {column: text}, *rest]))


def test_each_model_is_corrected_by_its_own_marks():
    wrong = [row | {"response": "Answer: 1"} for row in responses("poor")]
    run = measurand.score(responses() + wrong, draw=500, write="sheet.csv")
    result = measurand.debias(run, marks=save(marked()))
    values = [result.estimate("debiased_accuracy", model=name).value for name in ("m", "poor")]
    assert values == pytest.approx([0.7, 0])


def test_a_workbook_holds_text_as_text_and_comes_back():
    texts = ['=HYPERLINK("a")', "#N/A", "+1", "a\x1b[0m\r\nb", "long " * 9000, "", "答案是 B"]
    items = [Item(str(n), f"Pick {n}.", ("red", "blue"), 1) for n in range(len(texts))]
    replies = iter(texts)
    run = measurand.run(Task("t", [Subtask(items)]), lambda _: next(replies), readout="text")
    for name in ("sheet.xlsx", "sheet.csv"):
        measurand.score(run, draw=10, write=name)
    assert '\'=HYPERLINK("a")' in [row["response"] for row in read()]
    book = openpyxl.load_workbook("sheet.xlsx")
    rows = list(book.active.iter_rows(min_row=2))
    assert {cell.data_type for row in rows for cell in row if cell.value} == {"s"}
    assert rows[0][1].value.endswith("\nA. red\nB. blue") and rows[0][2].value == "B. blue"
    for row in rows:
        row[4].value = False
    book.save("sheet.xlsx")
    for marks in ("sheet.xlsx", save(marked("no"))):
        assert measurand.debias(run, marks=marks).details["marks"] == len(texts)


def test_a_value_that_a_spreadsheet_rewrote_is_the_same_response():
    rewritten = {"1/2": "02-Jan", "0.50": "0,5", "true": "WAHR", "007": "7"}
    rewritten |= {"May 5, 1990": "05-May-90", "答案是 3": "??? 3"}
    rows = [{"question": "How much?", "answer": "3", "response": text} for text in rewritten]
    run = measurand.score(rows, draw=6, write="sheet.csv")
    saved = [row | {"response": rewritten[row["response"]], "correct": "n"} for row in read()]
    assert measurand.debias(run, marks=save(saved)).details["marks"] == 6
    edited = [row | {"response": row["response"].replace("???", "不是")} for row in saved]
    with pytest.raises(UsageError, match="Was the cell edited"):
        measurand.debias(run, marks=save(edited))


def test_a_sheet_is_never_written_over_and_flags_that_do_not_fit_are_refused(run):
    before = Path(save(marked())).read_bytes()
    for call, cause in [
        (lambda: measurand.score(run, draw=5, write="marked.csv"), "may hold marks"),
        (lambda: measurand.score(run, draw=5), "needs --write"),
        (lambda: measurand.score(run, draw=5, write="a.jsonl"), r"\.csv or \.xlsx"),
        (lambda: measurand.debias(run), "--marks"),
        (lambda: measurand.debias(run, marks="marked.csv", by="model"), "--by is for a judge"),
        (lambda: measurand.debias("marked.csv", marks="marked.csv"), "goes with the run folder"),
    ]:
        with pytest.raises(UsageError, match=cause):
            call()
    assert Path("marked.csv").read_bytes() == before
