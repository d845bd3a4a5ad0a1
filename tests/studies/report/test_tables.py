import csv
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import polars as pl
import pytest
from markdown_it import MarkdownIt
from pytest import approx
from scipy.stats import binomtest

import measurand
from measurand.report.latex_text import escaped
from tests.fakes import Fair, Writes, questions
from tests.studies.report.scores import NAMES, oddly_named, score_table


@pytest.fixture
def typeset():
    """Gives the text of the PDF. Whatever sticks out of the page fails the test."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("pdflatex or pdftotext is missing")

    def text_of(file, preamble=""):
        start = rf"\documentclass{{article}}\usepackage{{booktabs}}{preamble}\begin{{document}}"
        Path("paper.tex").write_text(rf"{start}\listoftables\input{{{file}}}\end{{document}}")
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-1500:]
        log = Path("paper.log").read_text(errors="replace")
        assert not re.findall("Overfull.*|Float too large.*|Missing character.*", log)
        return subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], text=True)

    return text_of


def two_runs():
    models = {"good": Fair(0.9), "short": Writes(("{}", "end"), ("Well,", "length"))}
    for name, model in models.items():
        model.name = name
        measurand.run(questions(count=20), model, readout="text", out=name)
    return list(models)


@pytest.mark.parametrize("kind", ["md", "tex", "csv"])
def test_the_caption_states_n_readout_shots_and_marks(kind):
    runs = two_runs()
    for named in (runs, runs[1:]):
        result = measurand.write_report(named, out=f"paper/table.{kind}")
        text = (
            Path(result.details["report"]).read_text(encoding="utf-8").replace("\\allowbreak{}", "")
        )
        for words in ("n = 20", "text readout", "0-shot", "cut-off answers", "10 of 20 answers"):
            assert words in text


def test_a_spreadsheet_gets_numbers_and_no_formula():
    files = score_table("in", {"=1+1": 0.75, "b": 0.25}, tasks=("@task", "model"))
    measurand.write_report(files, out="t.csv")
    first, second = pl.read_csv("t.csv").to_dicts()
    interval = binomtest(30, 40).proportion_ci(method="wilson")
    assert (first["model"], first["'@task"], first["'@task n"]) == ("'=1+1", 0.75, 40)
    assert (first["'@task low"], first["'@task high"]) == approx(interval, abs=0.005)
    assert (first["'@task standing"], second["'@task standing"]) == ("leader", "behind")
    assert (first["model (2)"], first["mean"]) == approx((29 / 40, 59 / 80))
    assert "from 0 to 1" in first["caption"]
    with Path("t.csv").open(encoding="utf-8-sig", newline="") as stream:
        assert list(csv.reader(stream, quoting=csv.QUOTE_NONNUMERIC))[1][1] == 0.75


def test_markdown_shows_each_name_as_it_is():
    measurand.write_report(oddly_named(["*a*_<i>|[b](c)"]), out="t.md")
    parser = MarkdownIt().enable(["table", "strikethrough"])
    html = re.sub("</?code>", "", parser.render(Path("t.md").read_text(encoding="utf-8")))
    assert [unescape(x) for x in re.findall("<tr>\n<td>([^<]*)</td>", html)] == NAMES
    assert html.count("*a*_&lt;i&gt;|[b](c)") == 2
    assert "<strong>90.0</strong> [" in html and "<em>87.5</em> [" in html


@pytest.mark.parametrize("preamble", ["", r"\usepackage[T1]{fontenc}\usepackage{hyperref}"])
@pytest.mark.slow
def test_latex_compiles_whatever_the_names_hold(typeset, preamble):
    result = measurand.write_report(oddly_named(["[a]_100%", "*数学", "#$&"]), out="t.tex")
    names = [x.split(" & ")[0] for x in Path("t.tex").read_text().splitlines() if "scriptsize" in x]
    assert len(set(names)) == len(NAMES) and "Code points" in result.details["notes"][0]
    text = typeset("t", preamble)
    assert "[a]b" in text and "*star*" in text and "[U+1F999]" in text and "90.0" in text


@pytest.mark.slow
def test_latex_sets_every_character_that_it_does_not_spell_out(typeset):
    characters = map(chr, [*range(0x500), *range(0x1E00, 0x2300)])
    Path("t.tex").write_text("\n\n".join(f"x{escaped(x)}x" for x in characters), encoding="ascii")
    assert "x[U+0416]x" in typeset("t")


@pytest.mark.slow
def test_a_large_table_goes_on_and_loses_no_cell(typeset):
    tasks = [f"mmlu_high_school_subject_number_{n}" for n in range(57)]
    files = score_table("in", {f"org/model-{n}": n / 30 for n in range(30)}, tasks=tasks, count=10)
    measurand.write_report(files, out="t.tex")
    text = typeset("t")
    assert len(re.findall(r"\[\d+\.\d, \d+\.\d\]", text)) == 30 * 58 and "n = 10" in text


@pytest.mark.parametrize(
    "given", [{"out": f"t.{x}"} for x in ("md", "tex", "csv", "svg", "pdf")] + [{"write": "t.csv"}]
)
def test_only_a_file_as_we_left_it_is_replaced(given):
    one, another = (score_table(f"in{n}", {"a": n / 4, "b": 0.1}, count=8) for n in (1, 2))
    (file,) = map(Path, given.values())
    measurand.write_report(one, **given)
    first = file.read_bytes()
    measurand.write_report(another, **given)
    assert file.read_bytes() != first
    for content, cause in [(first + b"mine", "was changed"), (b"mine", "has no mark")]:
        file.write_bytes(content)
        with pytest.raises(measurand.UsageError, match=cause):
            measurand.write_report(one, **given)
        assert file.read_bytes() == content


def test_a_refusal_writes_nothing():
    (file,) = score_table("in", {"a": 0.5, "b": 0.1})
    Path("old.tex").mkdir()
    refused = [
        ({"out": "t.xlsx"}, "End the name in"),
        ({"out": "old.tex"}, "is a folder"),
        ({"out": file}, "one of the files to read"),
        ({"out": "t.md", "write": file}, "one of the files to read"),
        ({"out": "t.csv", "write": "t.csv"}, "both name"),
        ({"out": "t.md", "write": "t.tsv"}, "ends in .csv"),
        ({"out": "t.md", "charts": "c.svg"}, "needs a folder"),
        ({"out": "t.md", "only": "c"}, "model"),
    ]
    for given, message in refused:
        with pytest.raises(measurand.UsageError, match=message):
            measurand.write_report(file, **given)
    assert not list(Path().glob("t.*"))


def test_any_other_name_is_a_folder_for_a_page_that_opens_with_the_table():
    runs = [*two_runs(), *score_table("in", {"theirs": 0.5, "others": 0.1})]
    for name in ("qwen2.5", "report.final"):
        assert measurand.write_report(runs, out=name).details["report"] == f"{name}/report.html"
    page = Path("qwen2.5/report.html").read_text(encoding="utf-8")
    standings = page[page.index('<table class="standings"') : page.index("<div data-run")]
    assert all(f">{name}</th>" in standings for name in ("good", "short", "theirs", "others"))


def test_a_folder_without_scores_is_on_the_page_and_not_in_the_table():
    runs = two_runs()
    runs.append(measurand.compare(runs).run)
    details = measurand.write_report(runs).details
    assert len(details["table"]["rows"]) == 2 and "Not in the table" in details["notes"][0]
    with pytest.raises(measurand.UsageError, match="view of other runs"):
        measurand.write_report(runs, out="t.md")
