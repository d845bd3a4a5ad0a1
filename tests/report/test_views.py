import io
from html.parser import HTMLParser
from pathlib import Path

from rich.console import Console

import measurand
from measurand.report.terminal import show
from tests.fakes import Writes

HOSTILE = "<script>alert(1)</script>[bold]\x1b[2J"


def hostile_result():
    rows = [f"{HOSTILE},{HOSTILE}1,right,wrong,A", "plain,Two?,right,wrong,A"]
    Path("q.csv").write_text("\n".join(["topic,question,A,B,answer", *rows]))
    return measurand.audit("q.csv", Writes((f"Answer: B\n{HOSTILE}", "end")), system=HOSTILE)


def test_text_stays_text_in_the_terminal():
    stream = io.StringIO()
    show(hostile_result(), Console(file=stream, width=200))
    assert "\x1b" not in stream.getvalue()
    assert stream.getvalue().count("[bold]\\x1b[2J") == 2


def test_the_report_is_self_contained_and_text_stays_text():
    html = (hostile_result().run / "report.html").read_text()
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(html)
    assert not [tag for tag, attrs in tags if tag == "script" or {"src", "href"} & attrs.keys()]
    assert "Answer: <mark>B</mark>\n&lt;script&gt;" in html
    assert html.index("order-bias") < html.index("order_consistency")
