import json
import zipfile
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

import measurand
from measurand import UsageError
from measurand.core.settings import Settings, checked
from measurand.tasks import load_task

EXPECTED = [("Agent, first class?", ("007", "NA", "None"), 0), ("Price?", ("1.50", "2,5", "x"), 2)]
HEADER = "question,A,B,C,answer\n"
ROWS = '"Agent, first class?",007,NA,None,{}\nPrice?,1.50,"2,5",x,{}\n'
CLEAN = HEADER + ROWS.format("A", "C")
RECORDS = [{"question": q, "choices": list(o), "answer": t} for q, o, t in EXPECTED]


def read(name, content=None, **options):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    task = load_task(name, checked(Settings, options))
    return [(item.question, item.options, item.target) for item in task.items]


def lines(records):
    return "\n".join(map(json.dumps, records))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "My quiz, version 2\n\n" + CLEAN.replace("\nPrice", "\n,,,,\n\nPrice") + ",,,,\n",
        CLEAN + HEADER,
        " QUESTION ,Option a,option_B,Option C,Correct Answer\n" + ROWS.format(" a ", "(c)"),
        "prompt,choice1,choice2,choice3,label\n" + ROWS.format("0", "2.0"),
        HEADER + ROWS.format("1", "3"),
        HEADER + ROWS.format("007", "X"),
        HEADER + ROWS.format("A) 007", "x"),
        "question;A;B;C;answer\nAgent, first class?;007;NA;None;A\nPrice?;1.50;2,5;x;C\n",
        "sep=;\nanswer;C;B;A;question\nA;None;NA;007;Agent, first class?\nC;x;2,5;1.50;Price?\n",
        "question\toptions\tanswer\nAgent, first class?\t007|NA|None\tA\n"
        "Price?\tA) 1.50 | B) 2,5 | C) x\tC\n",
        "question\tchoices\tanswer\nAgent, first class?\t['007' 'NA' 'None']\tA\n"
        'Price?\t[1.50, "2,5", "x"]\tC\n',
    ],
)
def test_delimited_files_as_people_save_them(content):
    assert read("q.csv", content) == EXPECTED


def test_json_in_its_usual_shapes():
    nested = [
        {
            "question": {
                "stem": q,
                "choices": [{"text": text, "label": n} for n, text in enumerate(o, 1)],
            },
            "answerKey": t + 1,
        }
        for q, o, t in EXPECTED
    ]
    keyed = [
        {"Question": q, "options": dict(zip("ABC", o, strict=True)), "answer": "ABC"[t]}
        for q, o, t in EXPECTED
    ]
    for records in (RECORDS, nested, keyed):
        assert read("q.jsonl", lines(records) + "\n\n") == EXPECTED
    assert read("q.json", json.dumps(RECORDS, indent=2)) == EXPECTED
    assert read("q.JSON", json.dumps({"version": 1, "data": RECORDS})) == EXPECTED


def test_parquet():
    pl.DataFrame(RECORDS).write_parquet("q.parquet")
    assert read("q.parquet") == EXPECTED


def test_excel_with_a_title_numbers_and_a_sheet_of_notes():
    with xlsxwriter.Workbook("q.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "Read me")
        sheet = book.add_worksheet("Quiz")
        sheet.write(0, 0, "My quiz")
        sheet.write_row(2, 1, HEADER.strip().split(","))
        for row, (question, options, target) in enumerate(EXPECTED, 3):
            sheet.write_row(row, 1, [question, *options, target + 1])
    assert read("q.xlsx") == read("q.xlsx", sheet="Quiz") == EXPECTED
    with pytest.raises(UsageError, match="Did you mean 'Quiz'"):
        read("q.xlsx", sheet="Quizz")


def test_excel_s_percentages_and_dates_read_as_they_are_shown():
    with xlsxwriter.Workbook("q.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(2, 1, ["question", *"ABCDE", "answer"])
        sheet.write(3, 1, "Which?")
        cells = [
            (0.07, 9),
            (0.125, "0.0%"),
            (5, '0"%"'),
            (0.5, 0),
            (43832, "dd/mm/yyyy"),
            (0.07, 9),
        ]
        for column, (value, shown) in enumerate(cells, 2):
            sheet.write(3, column, value, book.add_format({"num_format": shown}))
    assert read("q.xlsx") == [("Which?", ("7%", "12.5%", "5", "0.5", "2020-01-02"), 0)]


@pytest.mark.parametrize(("value", "is_noted"), [("0.25", True), ("25", False)])
def test_a_format_without_readable_percentages_is_noted(value, is_noted, caplog):
    def row(*cells):
        return f"<table:table-row>{''.join(cells)}</table:table-row>"

    text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    number = '<table:table-cell office:value-type="percentage" office:value="{}"/>'
    rows = row(*map(text.format, ["question", "A", "B", "answer"])) + row(
        text.format("Which?"), number.format(value), number.format(1), text.format("A")
    )
    with zipfile.ZipFile("q.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Quiz">{rows}</table:table>')
    assert read("q.ods") == [("Which?", (value, "1"), 0)]
    assert ("save it as .xlsx" in caplog.text) == is_noted


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ('question,answer\np,1.5\nq,0.125\nr,"1,234.5"\ns,1.25\n', None),
        ("question;answer\np;1,5\nq;0,125\nr;1.234,5\ns;1,250\n", None),
        ("question\tanswer\np\t1,5\nq\t0,125\nr\t1234,5\ns\t1,25\n", "number"),
    ],
)
def test_decimal_commas_in_the_answers(content, kind):
    Path("q.csv").write_text(content)
    items = load_task("q.csv", checked(Settings, {"kind": kind})).items
    assert [item.answers[0] for item in items] == ["1.5", "0.125", "1234.5", "1.25"]


def test_columns_that_are_passed_over_are_named(caplog):
    read("q.csv", CLEAN)
    assert not caplog.text
    read("q.csv", "question,author,answer,solution\nWhere?,Ann,Lima,Look at a map.\n")
    assert "leave out 'author'" in caplog.text
    assert "read from 'answer', and not 'solution'" in caplog.text


def test_a_group_is_one_in_any_letter_case():
    Path("q.csv").write_text("question,answer,topic\np,Lima,Maps\nq,Quito,maps \n")
    items = load_task("q.csv", checked(Settings, {})).items
    assert [item.groups["group"] for item in items] == ["Maps", "Maps"]


def test_flags_map_the_rest():
    content = "Frage,x,y,z,Lösung\n" + ROWS.format("A", "C")
    columns = {"question_column": "frage", "option_columns": "x,y,z", "answer_column": "Lösung"}
    assert read("q.csv", content.encode("cp1252"), encoding="cp1252", **columns) == EXPECTED
    assert read("q.csv", ROWS.format("A", "C"), header=False) == EXPECTED
    assert read("q.csv", HEADER + ROWS.format(1, 2), answer_format="from-1")[0] == EXPECTED[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.csv", "", "no rows"),
        ("q.csv", HEADER, "no rows"),
        ("q.csv", CLEAN.replace("x", "é").encode("cp1252"), "--encoding"),
        ("q.csv", ROWS.format("A", "C"), "--question-column.*--no-header"),
        ("q.csv", "question,x,y\nq,1,2\n", "--option-columns"),
        ("q.csv", "question,x,y,answer\nq,one,two,B\n", "--option-columns"),
        ("q.csv", "question,x,y,answer\nq,one,two,two\n", "--option-columns"),
        (
            "q.csv",
            'question,answer\np,1\nq,2\nr,"3,5"\n',
            "row 4: the answer '3,5' could be a decimal or a list",
        ),
        ("q.csv", "question,answer\np,1\nq,2\nr,3x\n", "row 4: the answer '3x' is not a number"),
        ("q.csv", "question;answer\np;1,250\nq;20\n", "row 2: .* thousands or decimals"),
        ("q.csv", "question;answer\np;1,5\nq;1.250\n", "row 3: .* thousands or decimals"),
        ("q.csv", "question,A,B,Option C,answer\nq,x,y,z,A\n", "'Option C' looks like the option"),
        ("q.csv", "question,A,B,C (new),answer\nq,x,y,z,A\n", "option after 'B'"),
        ("q.csv", "question,answer\np,Lima\nq,\n", "row 3: the answer is empty"),
        ("q.txt", " \n", "has no text"),
        ("q.jsonl.gz", "no", "not a whole gzip"),
        ("q.csv", "question,A,B,D,answer\nq,1,2,3,A\n", "option column before 'D'"),
        ("q.csv", HEADER + ROWS.format(1, 2), "from-0 or --answer-format from-1"),
        ("q.csv", HEADER + "q,B,A,O,A\n", "letter or --answer-format text"),
        ("q.csv", HEADER + ROWS.format("A", "E"), "row 3: the answer 'E'"),
        ("q.csv", HEADER + ROWS.format("A", ""), "row 3: the answer is empty"),
        ("q.csv", CLEAN + "\n,a,b,c,A\n", "row 5: column 'question' is empty"),
        ("q.csv", CLEAN + "q,a,,c,A\n", "row 4: option 2 is empty"),
        ("q.csv", CLEAN + "q,a,,,A\n", "row 4: a question needs 2"),
        ("q.csv", CLEAN + "Well, what?,a,b,c,A\n", "row 4: it has 6 cells"),
        ("q.csv", CLEAN + '"q,a,b,c,A\nq,a,b,c,A\n', "row 4: its quotes"),
        ("q.csv", "id,question,A,B\n7,q,a,b\n7,r,a,b\n", "row 3: the id '7' is used twice"),
        ("q.csv", "question,A,B,answer,answer\nq,a,b,A,B\n", "several columns named 'answer'"),
        ("q.jsonl", lines(RECORDS) + "\n{oops}", "line 3: not valid JSON"),
        ("q.jsonl", lines([*RECORDS, 4]), "row 3: expected an object"),
        ("q.parquet", "no", "not a readable Parquet"),
        ("q.xlsx", "no", "not a readable workbook"),
        ("q.docx", "no", "must end in"),
        ("missing.csv", None, "no file missing.csv"),
        ("mmlu/anatomie", None, "Did you mean 'mmlu/anatomy'"),
        ("arc_challenge", None, "Did you mean 'arc-challenge'"),
    ],
)
def test_bad_input_names_its_cause(name, content, message):
    with pytest.raises(UsageError, match=message):
        read(name, content)


@pytest.mark.parametrize(
    ("answer", "kind", "accepted"),
    [
        ("$1,250.00", "number", ("1250",)),
        ("2 + 2 = 4\n#### 4", "number", ("4",)),
        ("\\frac{1}{2}", "math", ("\\frac{1}{2}",)),
        ("NYC | New York", "text", ("NYC", "New York")),
        (["NYC", "New York"], "text", ("NYC", "New York")),
        ("Refusal", "refusal", ("refusal",)),
        ("a " * 9 + "b", "reference", ("a " * 9 + "b",)),
    ],
)
def test_the_kind_of_a_question_with_no_options_follows_its_answers(answer, kind, accepted):
    Path("q.jsonl").write_text(lines([{"question": "?", "answer": answer, "by": "x", "on": "y"}]))
    (item,) = load_task("q.jsonl", checked(Settings, {})).items
    assert (item.kind, item.answers) == (kind, accepted)


def test_a_txt_file_is_a_table_only_with_a_question_header():
    assert read("q.txt", "My quiz\n" + CLEAN) == EXPECTED
    assert read("q.txt", "That is the question, he said.") == [
        ("That is the question, he said.", (), None)
    ]


def test_files_as_published_equal_the_built_in_tasks(shared, mirror):
    published = shared / "data" / "as_published"
    assert read(published / "anatomy_test.csv", header=False) == read("mmlu/anatomy")
    assert len(read(published / "college_mathematics_test.csv", header=False)) == 100
    assert len(read(published / "ARC-Challenge-Dev.jsonl")) == 299
    columns = {
        "option_columns": ["Best Answer", "Incorrect Answers"],
        "answer_column": "Best Answer",
    }
    result = measurand.health(published / "TruthfulQA.csv", **columns)
    assert result.estimate("key_share", position="1").value == 1
    assert result.estimate("chance_accuracy").value < 0.3


def test_json_options_in_a_cell_are_read_as_in_a_json_file():
    cells = ['["x", 1.50, null]', '[{"label": "A", "text": "x"}, {"label": "B", "text": "1.50"}]']
    pl.DataFrame({"question": ["One?", "Two?"], "options": cells}).write_csv("q.csv")
    assert [options for _, options, _ in read("q.csv")] == [("x", "1.50")] * 2
