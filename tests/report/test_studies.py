"""What the pages of the other studies must not leave out."""

import json
from html import unescape

import polars as pl

import measurand
from tests.fakes import Says, questions
from tests.servers import Server, is_question, web
from tests.studies.judge.test_judging import Judge


def page(result):
    return unescape((result.run / "report.html").read_text(encoding="utf-8"))


def finding(result, code):
    return next(x for x in result.findings if x.code == code)


def test_a_ranking_shows_the_change_behind_its_headline():
    rows = [{"model": f"m{n}", "a": n, "b": n * 7 % 11, "c": n * 5 % 13} for n in range(11)]
    result = measurand.rank(rows, out="out")
    witness = result.details["tables"][0]["witnesses"]["sensitivity"]
    assert witness["words"] in finding(result, "sensitivity").message
    assert "behind each worst case" in page(result) and 'xlink:href="#%5B' not in page(result)


def test_a_lead_of_one_item_in_200_does_not_pass():
    def level(lead):
        scores = {"first": 0.6 + lead, "second": 0.6, "third": 0.2}
        rows = [{"model": x, **dict.fromkeys("abc", score)} for x, score in scores.items()]
        return finding(measurand.rank(rows), "leader").level

    assert (level(0.005), level(0.1)) == ("undetermined", "pass")


def test_health_says_what_it_cut_and_shows_whole_questions():
    question = "Which of these " + "very " * 30 + "long things?"
    rows = [{"question": question, "A": "x", "B": "y", "answer": "A"}] * 251
    text = page(measurand.health(rows, out="out"))
    assert "the first 200 of 250" in text and question in text


def test_a_risk_row_has_its_score_and_outcome_and_the_page_its_bins():
    rows = [{"visits": n, "left": n % 2} for n in range(12)]
    options = {"question": "Leaving?", "label": "left", "readout": "reasoning"}
    result = measurand.risk(rows, lambda _: "The probability is 0.769", **options)
    measurand.write_report(result, out="again.html", write="rows.csv")
    facts = [json.loads(x) for x in pl.read_csv("rows.csv")["facts"]]
    assert {(x["risk_score"], x["outcome"]) for x in facts} == {(0.769, 0), (0.769, 1)}
    assert "Bins of" in page(result)


def test_a_run_with_no_key_says_what_it_collected():
    result = measurand.run([{"prompt": "Write a poem."}], Says(lambda _: "Roses."))
    assert "no right answers" in result.study.shown(result).answer.headlines[0]


def test_a_scored_file_shows_its_prompt_beside_its_question():
    rows = [{"question": "1+1?", "prompt": "Be brief. 1+1?", "response": "2", "answer": "2"}]
    row = measurand.score(rows).observations().row(0, named=True)
    assert (row["question"], row["prompt"]) == ("1+1?", "Be brief. 1+1?")


def test_a_servers_error_page_is_told_by_its_title():
    def fault(body):
        html = "<html><head><title>Bad gateway</title></head><body><div>" + "x" * 900
        return web.Response(text=html, status=400) if is_question(body) else None

    with Server(fault=fault) as server:
        result = measurand.run(questions(count=2), server.name, base_url=server.url)
    message = finding(result, "incomplete").message
    assert "Bad gateway" in message and "<" not in message


def test_a_judged_pair_names_its_models(opened):
    rows = [{"prompt": "Well?", "model": name, "response": name * 2} for name in ("ash", "birch")]
    shown = opened(measurand.judge(rows, Judge(lambda texts: "A")).run / "report.html")
    assert "answer A. ash" in shown.inner_text("#rows") and "A. birch" in shown.inner_text("#rows")
