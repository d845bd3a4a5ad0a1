"""From a claim to its items, and an item as people read it, in headless Chromium."""

import csv
from itertools import pairwise
from pathlib import Path

import polars as pl
import pytest

import measurand
from measurand.report import long_texts
from tests.fakes import AlwaysA, Fair, Writes, questions

ARABIC = "ما هي عاصمة France اليوم؟"
SPACED = "می\u200cخواهم\u3000東京\u202f!"
RICH = "<think>Perhaps cafe\u0301.</think>**Sum:** 2*3*4 is $\\frac{48}{2}$ <img src=x>"


def at(page, text):
    page.wait_for_selector(f"#count:has-text('{text}')")


def test_a_finding_a_cell_and_a_mark_lead_to_their_items_and_the_link_survives_a_reload(opened):
    class Leaning(Fair):
        def reply(self, request):
            is_odd = any(f"Question {n}?" in str(request.context) for n in range(1, 40, 2))
            return (AlwaysA() if is_odd else Fair()).reply(request)

    result = measurand.audit(questions(count=40), Leaning(), factors="order", readout="text")
    page = opened(result.run / "report.html", viewport={"width": 360, "height": 700})
    assert "liking for the answer A" in page.inner_text(".verdict")
    assert page.locator(".verdict").bounding_box()["y"] < 300
    page.click(".finding:has-text('order-bias') a >> nth=0")
    at(page, "of 60 observations")
    page.reload()
    at(page, "of 60 observations")
    assert "(60 in 20 items)" in page.inner_text("label:has(:checked[name=flag])")
    page.evaluate("document.querySelectorAll('details:not(.row)').forEach(d => d.open = true)")
    page.click("a.cell[data-code=accuracy][data-by*=order-2] >> nth=0")
    at(page, "of 40 observations")
    assert page.input_value("[name=variant]") == "order-2"
    marks = page.locator("svg a")
    links = marks.evaluate_all("all => all.map(a => a.href.baseVal)")
    marks.nth(["variant=order-1" in link for link in links].index(True)).dispatch_event("click")
    page.wait_for_function("document.querySelector('[name=variant]').value == 'order-1'")


def test_an_item_shows_its_variants_with_what_differs_and_search_finds_them_all(opened):
    rows = [
        {"id": n, "question": f"Which particular wonderful elephant number {n}7 is the largest?"}
        | {"A": "Mercury", "B": "Venus", "answer": "B"}
        for n in range(9)
    ]
    model = Writes(("B", "end"))
    result = measurand.audit(rows, model, factors="order,noise", readout="text")
    page, each = opened(result.run / "report.html"), result.observations()["variant"].n_unique()
    for query in ("7", rows[7]["question"].upper()):
        page.fill("#search", query)
        at(page, f"of {each} observations")
    assert page.locator("mark.hit").count() and "answer B. Venus" in page.inner_text(".row")
    page.focus(".row summary")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    page.click(".row >> nth=1 >> text=This item under every")
    page.reload()
    page.wait_for_selector(".sides")
    assert page.locator(".sides .answer").count() == each
    turned = page.locator(".sides tbody:has-text('order-1')")
    assert "B. Mercury" in turned.inner_text() and "wrong" in turned.inner_text()
    assert "Mercury" in "".join(turned.locator("del").all_inner_texts())
    page.click("text=Back to the list")
    page.wait_for_selector(".row")


def test_two_runs_stand_side_by_side_and_different_wrong_answers_are_found(opened):
    rows = [{"question": "Which?", "A": "one", "B": "two", "C": "three", "answer": "C"}]
    models = [Writes((letter, "end")) for letter in "AB"]
    models[1].name = models[1].fingerprint = "other"
    runs = [measurand.run(rows, model, readout="text").run for model in models]
    page = opened(measurand.compare(runs).run / "report.html")
    page.get_by_role("radio", name="answers differ").check()
    page.click(".row summary")
    page.click("text=This item under every")
    page.wait_for_selector(".answer")
    left, right = (cell.bounding_box() for cell in page.locator(".answer").all())
    assert left["y"] == right["y"] and left["x"] < right["x"]


def test_markdown_thoughts_and_scripts_read_as_written(opened):
    rows = [{"question": text, "answer": "24"} for text in (ARABIC, SPACED)]
    result = measurand.run(rows, lambda _: RICH)
    page = opened(result.run / "report.html")
    page.fill("#search", "CAFÉ")
    assert page.locator(".row mark.hit").count() == 2
    for line in page.locator(".row > summary").all():
        line.click()
    page.wait_for_selector(".row >> nth=1 >> .formatted mfrac", state="attached")
    first, second = page.locator(".row").all()
    assert first.locator(".title").evaluate("e => getComputedStyle(e).direction") == "rtl"
    assert SPACED in second.locator("pre").first.text_content()
    assert "2*3*4" in first.inner_text() and not first.locator("details[open], img").count()
    first.get_by_label("Raw text").check()
    assert "**Sum:**" in first.inner_text()
    with page.expect_download() as download:
        page.click("#export")
    saved = list(csv.DictReader(download.value.path().open(encoding="utf-8-sig", newline="")))
    assert list(saved[0])[:5] == ["item", "question", "options", "key", "response"]
    assert saved[0]["key"] == "24" and "Perhaps" in saved[0]["reasoning"]
    measurand.write_report(result.run, out="again.html", write="all.csv")
    assert pl.read_csv("all.csv").columns[:5] == ["item", "question", "options", "key", "response"]


def test_a_page_says_what_it_left_to_the_run_folder(opened, monkeypatch):
    monkeypatch.setitem(long_texts.MOST_CHARACTERS, "reasoning", 3000)
    monkeypatch.setattr(long_texts, "MOST_FORMATTED", 20)
    rows = [{"question": f"Q{n}", "answer": "1"} for n in range(3)]
    thought = f"<think>start {'word ' * 2000}finish</think>"
    result = measurand.run(rows, lambda prompt: f"{thought}**1** for {str(prompt)[-60:]}")
    page = opened(result.run / "report.html")
    assert "middles of 3 long texts" in page.inner_text("#left-out")
    assert "is shown raw" in page.inner_text("#left-out")
    page.fill("#search", "finish")
    assert page.locator(".row").count() == 3


@pytest.mark.parametrize("count", [3, 70])
def test_every_model_is_in_a_chart_of_its_own_group(count):
    def votes(names):
        pairs = pairwise(names)
        wins = ("model_a", "model_a", "model_b")
        return [{"model_a": a, "model_b": b, "winner": x} for a, b in pairs for x in wins]

    names = [f"m{n:02}x" for n in range(count)]
    result = measurand.arena_rate(votes(names) + votes(["left", "right"]), out="rated")
    figures = Path(result.run, "report.html").read_text().split("<figure>")[1:]
    figures = [figure.partition("</figure>")[0] for figure in figures]
    assert all(any(name in figure for figure in figures) for name in names)
    assert not any(">left<" in figure and "m00x" in figure for figure in figures)
    assert "67?" in Path(result.run, "report.html").read_text()
