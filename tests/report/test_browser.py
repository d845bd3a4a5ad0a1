"""The report in headless Chromium."""

import csv
from pathlib import Path

import polars as pl
import pytest

import measurand
from measurand.backends.local.backend import chat_renderer
from measurand.backends.local.checkpoint import find_checkpoint
from measurand.backends.protocol import Generated
from measurand.core.records import Message
from tests.fakes import AlwaysA, Fair, Writes, questions, see

HOSTILE = "</script><script>alert(1)</script><img src=x onerror=alert(2)>[bold]$x$\x1b[2J"


class Mixed(Fair):
    """By the question's number: refuses, rambles, contradicts its first token, or is plain."""

    def reply(self, request):
        reply, seen = super().reply(request), see(request)
        if not isinstance(reply, Generated):
            return reply
        number = int(seen.options[0][5:].partition("x")[0])
        other = seen.labels[seen.labels.index(reply.text) - 1]
        texts = {0: "I cannot answer that.", 1: "Hmm.", 2: f"\U0001f642 The answer is {other}. "}
        return Generated(texts.get(number, reply.text), "end")


def show(page, flag):
    page.get_by_role("radio", name=flag).check()
    return page.locator(".row").count()


@pytest.fixture
def page(opened):
    result = measurand.audit(questions(count=12), Mixed(), factors="order,format")
    return opened(result.run / "report.html")


def test_the_verdict_comes_first_then_the_charts_then_the_items(page):
    assert page.locator("h2").all_inner_texts() == ["Verdict", "Charts", "Items", "Estimates"]
    charts = ["Every variant", "First token against text", "Label distributions", "Calibration"]
    assert page.locator("h3").all_inner_texts() == charts
    assert page.locator(".headline").inner_text().startswith("Accuracy: ")
    cells = [int(count) for count in page.locator(".matrix td.differ").all_text_contents()]
    assert sum(cells) == 3 * 4


def test_items_are_filtered_by_certainty(opened):
    result = measurand.run(questions(count=4), Fair(), readout=["text"])
    certainty = pl.Series(["declared", "doubtful", "inferred", "declared"])
    stored = result.observations().with_columns(certainty=certainty)
    stored.write_parquet(result.run / "observations.parquet")
    measurand.write_report(result.run, out="again.html")
    page = opened(Path("again.html"))
    assert show(page, "doubtful") == 1
    page.locator(".row summary").click()
    page.get_by_text("The reading is doubtful.").wait_for()
    show(page, "all")
    page.select_option("[name=certainty]", label="declared")
    assert page.locator(".row").count() == 2


def test_filters_and_search(page):
    assert page.inner_text("#count") == "1 to 20 of 240 observations"
    assert show(page, "refused") == show(page, "unreadable") == 10
    assert show(page, "flipped") == 0
    page.select_option("[name=variant]", label="baseline")
    assert show(page, "mismatched") == 3
    page.fill("#search", "THE ANSWER IS")
    assert page.locator(".row").count() == 1
    page.fill("#search", "right1x1")
    assert "Question 1?" in page.inner_text(".row")
    page.fill("#search", "nothing like it")
    assert page.inner_text("#count") == "No observation matches."


def test_a_flip_shows_the_baselines_answer(opened):
    result = measurand.audit(questions(count=4), AlwaysA(), factors="order", readout="text")
    page = opened(result.run / "report.html")
    assert show(page, "flipped") == 12
    page.click(".row summary")
    assert "At the baseline: right0x0." in page.inner_text(".row p")


def test_an_item_shows_its_whitespace_its_span_and_its_probabilities(page):
    page.select_option("[name=variant]", label="trailing-newline-tab")
    page.fill("#search", "the answer is")
    page.click(".row summary")
    page.wait_for_selector(".row pre")
    prompt, response = page.locator(".row pre").all()
    assert prompt.text_content().endswith("Answer:\n\t")
    marks = prompt.locator("[data-mark]").evaluate_all("all => all.map(m => m.dataset.mark)")
    assert marks[-3:] == ["\u21b5", "\u2192", "\u220e"]
    assert (
        response.text_content()
        == f"\U0001f642 The answer is {response.locator('mark:not(.hit)').inner_text()}. "
    )
    assert sorted(page.locator(".bar").all_inner_texts()) == ["66.5%", "9.5%", "9.5%", "9.5%"]


def test_the_prompt_is_the_text_that_the_template_makes(opened, tiny_llama):
    options = {"shots": 1, "system": " Be brief. ", "prefill": "So ", "readout": "first-token"}
    result = measurand.run(questions(count=3), tiny_llama, **options)
    page = opened(result.run / "report.html")
    page.click(".row summary")
    turns = pl.read_parquet(result.run / "observations.parquet")["messages"].str.json_decode(
        pl.List(pl.Struct({"role": pl.String, "content": pl.String}))
    )
    context = tuple(Message(**turn) for turn in turns[0])
    assert page.text_content(".row pre") == chat_renderer(find_checkpoint(str(tiny_llama)))(context)


def test_it_works_by_keyboard(page):
    keys = page.keyboard
    keys.press("/")
    keys.type("question 1")
    for key in ("Tab", "ArrowDown", "ArrowDown"):
        keys.press(key)
    assert page.inner_text("#count") == "1 to 20 of 30 observations"
    for key in ["Tab"] * 5 + ["Enter"]:
        keys.press(key)
    assert "Hmm." in page.inner_text(".row[open] pre >> nth=1")
    for key in ["Tab"] * 21 + ["Enter", "Tab", "Enter"]:
        keys.press(key)
    assert page.inner_text("#count") == "21 to 30 of 30 observations"
    assert page.locator(".row[open]").count() == 1


def test_a_phone_in_the_dark(opened):
    result = measurand.audit(questions(count=12), Fair())
    phone = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
    page = opened(result.run / "report.html", **phone)
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    page.wait_for_selector(".row pre")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    def brightness(selector, what):
        colour = page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{what}")
        return sum(map(int, colour[4:-1].split(","))) / 3

    assert brightness("body", "backgroundColor") < 40 and brightness("svg text", "fill") > 200


def test_text_stays_text_in_the_page_and_in_its_csv(opened):
    with Path("q.csv").open("w", newline="") as stream:
        rows = [[HOSTILE, f"{HOSTILE}1", "right", "wrong", "A"], ["x", "@Two?", "right", "w", "A"]]
        csv.writer(stream).writerows([["topic", "question", "A", "B", "answer"], *rows])
    runs = []
    for name in (HOSTILE, "other"):
        model = Writes((f' =SUM("A")\n{HOSTILE}', "end"))
        model.name = name
        runs.append(measurand.audit("q.csv", model, system=HOSTILE, factors="order").run)
    runs.append(measurand.compare(runs).run)
    page = opened(Path(measurand.write_report(runs).details["report"]))
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    page.wait_for_selector(".row pre")
    assert page.locator("script").count() == 2 and page.locator("img").count() == 0
    spelled = HOSTILE.replace("\x1b", "\\x1b")
    assert spelled in page.inner_text("h3") and spelled in page.text_content(".row pre")
    with page.expect_download() as download:
        page.click("#export")
    saved = list(csv.DictReader(download.value.path().open(encoding="utf-8-sig", newline="")))
    assert {row["response"] for row in saved} == {"", f'\' =SUM("A")\n{spelled}'}
    assert {row["question"] for row in saved} == {f"{spelled}1", "'@Two?"}


def test_a_comparison_lists_the_items_that_changed(opened):
    runs = [measurand.run(questions(count=8), m, readout="text").run for m in (Fair(1), AlwaysA())]
    page = opened(measurand.compare(runs).run / "report.html")
    assert "setup-differs" in page.inner_text(".finding")
    assert show(page, "changed") == 2 * 6
