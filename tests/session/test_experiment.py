"""Several models in one call, and experiment files."""

import json
import shutil
import weakref
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

import measurand
from measurand import UsageError
from measurand.cli import app
from measurand.core.errors import BackendError
from measurand.core.settings import Settings
from measurand.runs.experiments import listed_runs, runs_in
from measurand.session import saving
from measurand.session.experiment.document import ALLOWED
from measurand.session.experiment.locations import checkpoints_in
from tests.fakes import Fair, questions
from tests.servers import Server, error

BOT = """
from pathlib import Path
Path("imported").touch()
def a(messages): return "A"
def b(messages): return "B"
"""


@pytest.fixture(autouse=True)
def no_charts(monkeypatch, request):
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(saving, "render_html", lambda parts: "")


@pytest.fixture
def server():
    with Server() as running:
        yield running


class Broken(Fair):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def answer(self, requests):
        raise self.fault


def cli(line):
    return CliRunner().invoke(app, line.split(), env={"COLUMNS": "200"})


def experiment(home="study", **content):
    Path(home).mkdir(exist_ok=True)
    questions(f"{home}/q.csv", count=4)
    Path(home, "bot.py").write_text(BOT)
    path = Path(home, "e.yaml")
    whole = {"tasks": ["q.csv"], "settings": {"readout": "text"}, **content}
    path.write_text(yaml.safe_dump(whole, sort_keys=False))
    return path


def served(server, **more):
    return {"model": server.name, "base_url": server.url, **more}


def rows_of(result):
    return {row["model"]: row for row in result.details["table"]["rows"]}


def test_each_of_several_models_scores_as_it_does_alone():
    tasks = [questions("one.csv", 20), questions("two.csv", 12, options=3)]
    both = measurand.run(tasks, {"weak": Fair(0.3), "strong": Fair(0.9)}, readout="text")
    for (label, knows), place in zip(
        [("weak", 0.3), ("strong", 0.9)], runs_in(both.run), strict=True
    ):
        alone = measurand.run(tasks, Fair(knows), readout="text").estimate("accuracy", task="one")
        together = both.estimate("accuracy", model=label, task="one")
        assert (together.value, together.low) == (alone.value, alone.low)
        assert rows_of(both)[label]["cells"]["one"]["value"] == pytest.approx(alone.value)
        assert measurand.score(place).estimate("accuracy", task="one").value == alone.value
    assert both.details["table"]["mean"]["leader"] == "strong"
    assert set(both.observations()["model"]) == {"weak", "strong"}


def test_a_list_of_one_model_is_an_ordinary_run():
    plain, listed = (measurand.run(questions(count=4), x) for x in (Fair(), [Fair()]))
    assert (listed.run, listed.estimates) == (plain.run, plain.estimates)


@pytest.mark.parametrize("fault", [BackendError("It is down."), RuntimeError("Out of memory")])
def test_a_failure_leaves_a_gap_and_the_other_runs(fault):
    models = {"a": Fair(0.5), "b": Broken(fault), "c": Fair(0.9)}
    result = measurand.run(questions(count=4), models, require="accuracy>=0", junit="j.xml")
    rows = rows_of(result)
    assert str(fault) in rows["b"]["error"]
    assert [rows[x]["cells"]["questions"]["n"] for x in "ac"] == [4, 4]
    assert result.study.shown(result).status == 3
    assert [case["outcome"] for case in result.details["build"]].count("passed") == 2
    assert "<error" in Path("j.xml").read_text()


def test_ctrl_c_leaves_the_finished_runs_to_compare():
    models = {"a": Fair(0.5), "b": Fair(0.9), "c": Broken(KeyboardInterrupt())}
    with pytest.raises(KeyboardInterrupt):
        measurand.run(questions(count=4), models, out="out")
    assert [run["run"] for run in measurand.compare("out").details["runs"]] == ["a", "b"]


def test_a_fault_of_the_last_model_shows_before_the_first_is_asked():
    first = Fair()
    with pytest.raises(UsageError, match="no folder"):
        measurand.run(questions(count=4), [first, "./absent"])
    with pytest.raises(UsageError, match="Did you mean 'accuracy'"):
        measurand.run(questions(count=4), [first, Fair(0.1)], require="acuracy>0")
    assert not first.asked
    assert not Path("runs").exists()


def test_a_servers_flags_reach_only_the_models_behind_one(server):
    models = [server.name, lambda messages: "A"]
    result = measurand.run(questions(count=4), models, base_url=server.url, readout="text")
    assert len(rows_of(result)) == 2
    with pytest.raises(UsageError, match="--base-url is for a model behind a server"):
        measurand.run(questions(count=4), [Fair(), Fair(0.1)], base_url=server.url)


@pytest.mark.parametrize(
    "caps", [{"max_requests": 6}, {"max_cost": 6, "price": ["a=1/request", "b=1/request"]}]
)
def test_a_cap_is_for_all_the_runs(caps):
    calls = []

    def a(messages):
        calls.append(messages)
        return "A"

    def b(messages):
        return a(messages)

    result = measurand.run(questions(count=4), [a, b], **caps)
    assert len(calls) == 6
    assert sum(x["requests_sent"] for x in result.details["spending"]["by_model"]) == 6
    assert result.study.shown(result).status == 3


@pytest.mark.slow
def test_the_command_line_runs_audits_repeats_and_reports():
    experiment(".")
    ran = cli("run q.csv -m bot.py:a -m bot.py:b --out out --require accuracy>0.9 --summary s.md")
    assert ran.exit_code == 1, ran.output
    assert "2 failed" in Path("s.md").read_text()
    assert cli("compare out").exit_code == cli("report out --out page.html").exit_code == 0
    assert "one of the runs inside" in cli("score out").output
    assert "never causes an import" in cli("rerun out").output
    assert "same answers again" in cli("rerun out -m bot.py:b -m bot.py:a").output
    questions("q.csv", 40)
    audited = cli("audit q.csv -m bot.py:a -m bot.py:b --factors order --fail-on any")
    assert audited.exit_code == 1, audited.output
    assert "--fail-on (model=bot.py:b): failed" in audited.output


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("run q.csv -m a --system x --system y", "given 2 times"),
        ("run q.csv -m a --chat --no-chat", "given 2 times"),
        ("run q.csv -m a --template-arg k=1 --template-arg k=2", "k is given twice"),
        ("audit q.csv -m a --tolerance order-bias=0.1 --tolerance order-bias=0.2", "twice"),
        ("run q.csv -m a -m a", "named twice"),
        ("demo -m a --model b", "given 2 times"),
        ("compare a b --metric=x --metric=y", "given 2 times"),
        ("rerun old -m a -m b", "Give -m once"),
        ("run q.csv -m openai:a -m anthropic:b --api-key-env K --dry-run", "would go to both"),
        ("run q.csv -m openai:a -m openai:b --price 1/2 --dry-run", "price with no name"),
    ],
)
def test_no_last_value_wins(line, said):
    questions("q.csv", 4)
    done = cli(line)
    assert done.exit_code == 2
    assert said in done.output


def test_an_edit_asks_only_what_is_new(server):
    systems = {"one": "Be brief.", "two": "Be kind."}
    path = experiment(models=[served(server, label="m")], cross={"system": systems})
    planned = measurand.run(path, dry_run=True)
    assert (planned.details["cost"]["requests"], server.log) == (8, [])
    first = measurand.run(path)
    assert list(rows_of(first)) == ["m (system one)", "m (system two)"]
    assert len(server.questions) == 8
    systems["three"] = "Be bold."
    experiment(models=[served(server, label="m")], cross={"system": systems})
    assert measurand.run(path).run == first.run == Path("runs/e")
    assert [x["messages"][0]["content"] for x in server.questions[8:]] == ["Be bold."] * 4
    assert not list(first.run.rglob("previous*"))


def test_a_server_that_was_down_is_all_that_a_repeat_asks(server):
    with Server(fault=lambda body: error(401, "No.")) as other:
        path = experiment(models=[served(other, label="down"), served(server, label="up")])
        assert cli(f"run {path}").exit_code == 3
        other.fault = None
        assert cli(f"run {path}").exit_code == 0
    assert len(server.questions) == 4


def test_flags_win_over_a_model_and_that_over_a_task_and_the_rest(server):
    tasks = ["q.csv", {"task": "r.csv", "system": "task", "sample": 3}]
    models = [served(server, label="plain"), served(server, label="own", system="model")]
    path = experiment(models=models, tasks=tasks, settings={"system": "all", "readout": "text"})
    questions("study/r.csv", 5, options=3)
    result = measurand.run(path, limit=1)
    systems = [x["messages"][0]["content"] for x in server.questions]
    assert systems == ["all", "task", "model", "model"]
    assert [list(row["cells"]) for row in rows_of(result).values()] == [["q", "r"]] * 2


def test_toml_serves_too(server):
    experiment(".")
    Path("e.toml").write_text(
        f'tasks = ["q.csv"]\n[[models]]\nmodel = "{server.name}"\nbase-url = "{server.url}"\n'
        "[cross]\nshots = [0, 1]\n"
    )
    assert list(rows_of(measurand.run("e.toml"))) == [f"openai:mock (shots {n})" for n in (0, 1)]


def test_a_task_file_that_speaks_of_models_is_a_task():
    questions(count=4)
    Path("t.yaml").write_text("data: questions.csv\ndescription: On models and tasks.\n")
    assert "table" not in measurand.run("t.yaml", Fair()).details


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ({"format": 2, "novelty": 1}, "needs a newer measurand"),
        ({"modles": []}, "Did you mean 'models'"),
        ({"limit": 2}, "Put it under 'settings'"),
        ({"models": []}, "at least one model"),
        ({"models": ["a", {"model": "b", "lable": "x"}]}, "models.2: .*Did you mean 'label'"),
        ({"models": [{"model": "a", "shots": -1}]}, "models.1: shots -1"),
        ({"models": [{"model": "a", "max_cost": 1}]}, "whole experiment"),
        ({"models": ["a", "a"]}, "models.2: models.1 is also called a"),
        ({"models": [{"checkpoints": "none"}]}, "models.1: study/none holds no checkpoint"),
        ({"tasks": ["q.csv", "arc-eazy"]}, "Did you mean 'arc-easy'"),
        ({"tasks": ["q.csv", "q.csv"]}, "tasks.2: .*named twice"),
        ({"settings": {"max_cost": 1}}, "needs --price"),
        ({"cross": {"sytem": ["a"]}}, "cross: .*Did you mean 'system'"),
        ({"cross": {"system": "a"}}, "needs a list"),
        ({"cross": {"shots": [0, 1]}, "tasks": [{"task": "q.csv", "shots": 2}]}, "is crossed"),
        ({"settings": {"check": "equals:file://../secret"}}, "lies outside"),
    ],
)
def test_a_fault_in_the_file_is_named_with_its_place(content, said):
    with pytest.raises(UsageError, match=f"study/e.yaml: .*{said}"):
        measurand.run(experiment(**{"models": ["bot.py:a"], **content}), allow_import=True)


@pytest.mark.parametrize("name", sorted(Settings.model_fields.keys() - {*ALLOWED}))
def test_a_file_cannot_give_consent(name):
    with pytest.raises(UsageError, match=f"No file can set {name}"):
        measurand.run(experiment(models=["a"], settings={name: True}))


def test_the_settings_that_no_file_may_choose():
    assert {"allow_code", "allow_import", "trust_remote_code", "ray"}.isdisjoint(ALLOWED)


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(
    "content",
    [
        {"models": ["bot.py:a"]},
        {"models": ["bot:a"]},
        *({"settings": {x: "bot.py:a"}} for x in ("judge", "extractor", "matcher", "tools")),
        {"settings": {"check": "python:bot.py:a"}},
        {"cross": {"tools": ["bot.py:a"]}},
        {"tasks": ["judged.yaml"]},
        {"tasks": ["checked.yaml"]},
        {"tasks": ["lm-eval:judged.yaml"]},
    ],
    ids=str,
)
def test_a_file_imports_nothing_unasked(content, dry_run, server):
    path = experiment(**{"models": [served(server)], **content})
    items = "items: [{question: Why, answer: So}]\n"
    Path("study/judged.yaml").write_text(f"{items}judge: study/bot.py:a")
    Path("study/checked.yaml").write_text(f"{items}checks: ['python:bot.py:a']")
    with pytest.raises(UsageError, match="--allow-import"):
        measurand.run(path, dry_run=dry_run)
    assert not (Path("imported").exists() or server.log)


def test_a_function_beside_the_file_runs_once_it_is_allowed():
    path = experiment(models=["bot.py:a", "bot:b"], settings={"check": "equals:A"})
    result = measurand.run(path, allow_import=True)
    rates = [result.estimate("check_pass_rate", model=x, check="equals") for x in rows_of(result)]
    assert [rate.value for rate in rates] == [1, 0]


@pytest.mark.parametrize(
    ("own", "typed"),
    [
        ({"api_key_env": "SECRET"}, {}),
        ({"http_header": {"x-key": "${SECRET}"}}, {}),
        ({"http_header": {"x-key": "{{ ${SECRET} }}"}}, {}),
        ({}, {"api_key_env": "SECRET"}),
    ],
)
def test_a_file_sends_a_key_only_once_it_is_allowed(own, typed, server, monkeypatch):
    monkeypatch.setenv("SECRET", "sk-hidden")
    path = experiment(models=[served(server, **own)])
    with pytest.raises(UsageError, match=f"{server.url}.*--allow-key SECRET"):
        measurand.run(path, allow_key="OTHER", allow_import=True, **typed)
    measurand.run(path, dry_run=True, **typed)
    assert not server.log
    measurand.run(path, allow_key="SECRET", **typed)
    assert "sk-hidden" in str(list(server.headers[-1].values()))


def test_a_judge_and_an_endpoint_need_consent_too(server, monkeypatch):
    monkeypatch.setenv("SECRET", "sk-hidden")
    keyed = {"base_url": server.url, "api_key_env": "SECRET"}
    path = experiment(models=["bot.py:a"], tasks=["t.yaml"], settings=keyed)
    Path("study/t.yaml").write_text("items: [{question: Why, answer: So}]\njudge: openai:mock")
    with pytest.raises(UsageError, match="--allow-key SECRET"):
        measurand.run(path, allow_import=True)
    endpoint = {"url": server.url, "headers": {"x-key": "${SECRET}"}, "body": {"q": "{{message}}"}}
    Path("study/bot.yaml").write_text(json.dumps(endpoint | {"reply": {"text": "text"}}))
    with pytest.raises(UsageError, match="--allow-key SECRET"):
        measurand.run(experiment(models=["bot.yaml"]))
    with pytest.raises(UsageError, match="--http-header would go"):
        measurand.run(experiment(models=[served(server)]), http_header="x-key: mine")
    assert not server.log


def test_a_vendors_usual_key_needs_consent(caplog):
    measurand.run(experiment(models=["openai:any"]), dry_run=True)
    assert "--allow-key OPENAI_API_KEY" in caplog.text


def test_a_missing_key_shows_before_any_request(server):
    models = [served(server, label="a"), served(server, label="b", api_key_env="UNSET")]
    with pytest.raises(UsageError, match=r"models\.2 .*is not set"):
        measurand.run(experiment(models=models), allow_key="UNSET")
    assert not server.log


def test_no_secret_is_stored(server):
    model = served(server, base_url=f"{server.url}?key=sk-hidden")
    path = experiment(models=[model], cross={"http_header": ["a: sk-hidden", "b: sk-hidden"]})
    result = measurand.run(path)
    assert len(listed_runs(result.run)) == 2
    files = [x for x in result.run.rglob("*") if x.is_file()]
    assert not [x for x in files if b"sk-hidden" in x.read_bytes() or "hidden" in str(x)]


def test_checkpoints_go_by_their_steps():
    for name in ("v2-step-1000", "final", "v2-step-90-ep3", "v2-step-200"):
        Path("c", name).mkdir(parents=True)
        Path("c", name, "config.json").touch()
    Path("c/logs").mkdir()
    assert list(checkpoints_in(Path(), "c").values()) == [90, 200, 1000, None]
    assert list(checkpoints_in(Path("c"), "*00").values()) == [200, 1000]


@pytest.mark.slow
def test_one_checkpoint_is_in_memory_at_a_time(tiny_llama, monkeypatch):
    from measurand.backends.local import loading

    alive, counts, load = [], [], loading.load

    def watched(*arguments, **options):
        counts.append(sum(ref() is not None for ref in alive))
        translator, engine = load(*arguments, **options)
        alive.append(weakref.ref(engine.model))
        return translator, engine

    monkeypatch.setattr(loading, "load", watched)
    path = experiment(models=[{"checkpoints": "out"}], settings={"cache": False, "max_tokens": 2})
    for step in (100, 20, 3):
        shutil.copytree(tiny_llama, f"study/out/checkpoint-{step}")
    measurand.run(path, dry_run=True)
    assert not counts
    result = measurand.run(path)
    assert counts == [0, 0, 0]
    assert [row["step"] for row in rows_of(result).values()] == [3, 20, 100]
    assert result.details["curves"]
