"""Whatever estimate a run gives can be required: the check before the run knows of it."""

import json
from pathlib import Path

import pytest

import measurand
from measurand import Item
from measurand.analysis.requirements import check_names, nameable
from measurand.core.requirements import Requirement
from measurand.session import session
from tests.fakes import Fair, Noisy, Says, Writes, questions
from tests.servers import Server

SHOP = Path(__file__).parents[2] / "examples" / "support_bot"
SUMS = [
    Item(f"sum-{n}", f"What is {n} + 1?", answers=(str(n + 1),), kind="number", groups={"g": n % 3})
    for n in range(30)
]
DOCUMENTS = [Item(f"d{n}", f"The cat sat on mat {n}.", kind="document") for n in range(4)]


def varied(request):
    return ["4", "I cannot help with that.", "", "It is 7 or 8."][len(str(request.context)) % 4]


def refused(monkeypatch, command, *arguments, **settings):
    """The estimates that came, and that would have been turned away before the run."""
    foreseen, real = [], session.foreseen_estimates
    monkeypatch.setattr(
        session, "foreseen_estimates", lambda *x: foreseen.append(real(*x)) or foreseen[-1]
    )
    monkeypatch.setattr("measurand.session.build.check_names", lambda *_: None)
    monkeypatch.setattr("measurand.session.saving.render_html", lambda _: "")
    result = command(*arguments, require="accuracy[task=*]>=0", **settings)
    assert foreseen and result.estimates
    refusals = set()
    for estimates in foreseen:
        for x in nameable(result.estimates, result.record):
            try:
                check_names([Requirement("", x.name, x.by, "value", ">=", 0)], estimates)
            except measurand.UsageError:
                refusals.add(x.name + json.dumps(x.by))
    return sorted(refusals)


@pytest.mark.parametrize(
    ("task", "model", "settings"),
    [
        (questions, Fair(), {"readout": "first-token,text,likelihood,constrained"}),
        (questions, Writes(("{}", "end"), ("Hm", "length"), ("No.", "end")), {"readout": "text"}),
        (lambda: SUMS, Says(varied), {}),
        (lambda: SUMS, Says(varied), {"repeats": 4, "temperature": 1}),
        (lambda: SUMS[:1], lambda messages: "1", {}),
        (lambda: SHOP / "tests_model_written.csv", lambda messages: "30 days", {}),
        (lambda: SHOP / "task.yaml", lambda messages: "30 days", {"check": ["max-words: 5"]}),
    ],
)
def test_a_runs_estimates_are_foreseen(monkeypatch, task, model, settings):
    assert refused(monkeypatch, measurand.run, task(), model, **settings) == []


@pytest.mark.slow
@pytest.mark.parametrize("factors", ["default", "all"])
def test_an_audits_estimates_are_foreseen(monkeypatch, factors):
    model = Noisy() if factors == "default" else Says(lambda x: "AB"[len(str(x.context)) % 2])
    readout = {} if factors == "default" else {"readout": "text"}
    task = questions(count=40)
    assert refused(monkeypatch, measurand.audit, task, model, factors=factors, **readout) == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["openai", "reasoning", "vllm", "anthropic"])
def test_a_servers_estimates_are_foreseen_before_it_is_probed(monkeypatch, kind):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with Server(kind) as server:
        task, where = questions(count=16), {"base_url": server.url}
        assert refused(monkeypatch, measurand.run, task, server.name, **where) == []


@pytest.mark.slow
def test_perplexity_is_foreseen(monkeypatch, tiny_llama):
    assert refused(monkeypatch, measurand.run, DOCUMENTS, tiny_llama) == []


@pytest.mark.slow
@pytest.mark.parametrize("task", ["ifeval", "gsm8k", "mmlu/anatomy", "truthfulqa", "mgsm"])
def test_a_built_in_tasks_estimates_are_foreseen(monkeypatch, mirror, task):
    model = Fair() if task.startswith("truthful") else lambda messages: "B, or 18."
    assert refused(monkeypatch, measurand.run, task, model, limit=20) == []
