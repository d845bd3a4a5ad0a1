import json
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

import measurand
from measurand import UsageError
from measurand.cli import app
from measurand.runs.folder import read_run
from measurand.studies.compare.analysis import analyse
from tests.fakes import Dies, Fair, levels, questions


class RightOn(Fair):
    """Right on the numbered questions, or on `otherwise` when a prompt ends in a space."""

    def __init__(self, name, numbers, otherwise=None):
        super().__init__()
        self.name, self.numbers, self.otherwise = name, numbers, otherwise
        self.fingerprint = f"{numbers} {otherwise}"

    def pick(self, seen):
        spaced = seen.text.endswith(" ") and self.otherwise is not None
        number = int(seen.options[0][5:].partition("x")[0])
        right = number in (self.otherwise if spaced else self.numbers)
        return seen.options.index((min if right else max)(seen.options))


A, B = RightOn("a", range(61)), RightOn("b", [*range(50), 99])


def run(model, task=None, **options):
    return measurand.run(task or questions(), model, **{"readout": "text", **options}).run


def test_fifty_eleven_one_and_thirty_eight():
    result = measurand.compare([run(A), run(B)])
    difference = result.estimate("difference")
    assert (difference.value, difference.n) == (pytest.approx(0.10), 100) and difference.low > 0
    # Twice (1 + 12) / 2^12.
    assert result.estimate("p_value").value == pytest.approx(26 / 4096)
    assert result.estimate("accuracy", run="b").value == 0.51
    (table,) = result.details["comparisons"]
    assert [table[cell] for cell in ("both", "only_run", "only_against", "neither")] == [
        50,
        11,
        1,
        38,
    ]
    assert len(table["changed"]) == 12
    assert [(f.code, f.level) for f in result.findings] == [
        ("setup-differs", "pass"),
        ("difference", "pass"),
    ]


def test_the_order_of_the_runs_sets_the_sign_and_not_the_winner():
    result = measurand.compare([run(B), run(A)])
    assert result.estimate("difference").value == pytest.approx(-0.10)
    assert result.findings[1].message.startswith("a is better than b")


def test_many_comparisons_are_corrected():
    runs = [run(RightOn(name, range(right))) for name, right in (("a", 56), ("b", 50), ("c", 51))]
    assert levels(measurand.compare(runs[:2]), "difference") == ["pass"]
    result = measurand.compare(runs)
    assert result.estimate("p_value_adjusted", run="a", against="b").value == pytest.approx(3 / 32)
    assert levels(result, "difference") == ["undetermined"] * 3


def test_set_ups_are_named_with_the_verdict():
    runs = run(A), run(B, shots=2, chat=False, system="Be brief.", limit=80)
    shown = " ".join(CliRunner().invoke(app, ["compare", *map(str, runs)]).stdout.split())
    for named in ("shots is 0 against 2", "chat is True against False", "'Be brief.'"):
        assert shown.index("is better") < shown.index(named) < shown.index("leads its column")
    assert "20 items only in the first" in shown and "the prompt differs on 80 items" in shown


def test_items_are_joined_by_what_they_ask_and_not_by_their_row():
    header, *rows = Path(questions()).read_text().splitlines()
    rows[0] = rows[0].replace("Question", "Another question")
    Path("turned.csv").write_text("\n".join([header, *reversed(rows)]))
    result = measurand.compare([run(A), run(B, "turned.csv")])
    assert (result.details["comparisons"][0]["both"], result.estimate("difference").n) == (49, 99)


def test_a_task_files_own_budget_is_part_of_the_set_up():
    runs = []
    for budget, model in ((2, A), (200, B)):
        Path("task.yaml").write_text(f"data: {questions()}\nmax_tokens: {budget}\n")
        runs.append(run(model, "task.yaml"))
    assert measurand.compare(runs).details["setups"][0]["differences"] == [
        "max_tokens is 2 against 200"
    ]


def test_shared_options_do_not_make_two_questions_one():
    scale = "I agree with this statement entirely,I disagree with this statement entirely"
    for name, last in (("x", 4), ("y", 99)):
        rows = [f"Statement {n}?,{scale},A" for n in (1, 2, last)]
        Path(f"{name}.csv").write_text("\n".join(["question,A,B,answer", *rows]))
    result = measurand.compare([run(Fair(), "x.csv"), run(Fair(), "y.csv")])
    assert result.estimate("difference").n == 2


def test_a_failure_is_left_out_and_said():
    result = measurand.compare([run(A), run(Dies(replies=40))])
    assert (
        result.estimate("difference").n == 40
        and "60 items that failed" in result.findings[1].message
    )


def test_one_model_twice_goes_by_its_folders_and_several_tasks_are_pooled():
    Path("more.csv").write_text(Path(questions(count=20)).read_text().replace("Question", "Q"))
    tasks = [questions(), "more.csv"]
    result = measurand.compare([run(A, tasks, out="old"), run(A, tasks, out="new", shots=1)])
    assert result.estimate("difference", run="old", task="all tasks").n == 120
    assert result.estimate("p_value", task="more").value == 1


@pytest.mark.parametrize(
    ("spaced", "level"),
    [(range(80), "pass"), (range(52), "undetermined"), (range(48), "warn"), (range(10), "fail")],
)
def test_whether_the_winner_survives_every_variant(spaced, level):
    audits = [
        measurand.audit(questions(), model, readout="text", factors="format").run
        for model in (RightOn("b", range(50)), RightOn("a", range(80), spaced))
    ]
    result = measurand.compare(audits)
    assert levels(result, "fragile-winner") == [level]
    assert result.findings[-1].message.startswith("a is ahead")
    assert result.estimate("difference", variant="trailing-space").value == (50 - len(spaced)) / 100


def test_a_folder_holds_scores_of_the_variants_and_is_read_in_any_order():
    audits = [
        measurand.audit(questions(), model, readout="text", factors="format") for model in (A, B)
    ]
    result = measurand.compare(audits)
    stored = read_run(result.run)
    assert stored.observations.height == 200 and "prompt" not in stored.tables["variant_scores"]

    def shuffled(table):
        return table.sample(fraction=1, shuffle=True, seed=0)

    tables = {name: shuffled(table) for name, table in stored.tables.items()}
    again = analyse(replace(stored, observations=shuffled(stored.observations), tables=tables))
    assert tuple(again.estimates) == result.estimates
    assert not read_run(measurand.compare([audits[0], run(B)]).run).tables


ROWS = [{"question": "What is 3 plus 2?", "answer": "5"}]


def answering(text):
    def bot(messages):
        return text

    return bot


@pytest.mark.parametrize("in_file", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "difference"),
    [
        (lambda _: "4", answering("5"), -1),
        (lambda _: "5", lambda _: "4", 1),
        (answering("4"), answering("5"), -1),
        (answering("5"), answering("5"), 0),
    ],
    ids=["two names", "two lambdas", "edited", "unchanged"],
)
def test_the_results_of_two_functions_are_compared(old, new, difference, in_file):
    pl.DataFrame(ROWS).write_csv("rows.csv")
    results = [measurand.run("rows.csv" if in_file else ROWS, bot) for bot in (old, new)]
    assert measurand.compare(results).estimate("difference").value == difference


def samples(path, right, **more):
    with Path(path).open("w") as stream:
        for n in range(100):
            for filter_, score in (("strict", n in right), ("loose", True)):
                sample = {
                    "doc_id": n,
                    "doc": {"question": f"Sum {n}?"},
                    "target": str(n),
                    "arguments": {"gen_args_0": {"arg_0": f"Sum {n}?", "arg_1": {}}},
                    "resps": [[str(n)]],
                    "filtered_resps": [str(n) if score else "[invalid]"],
                    "filter": filter_,
                    "metrics": ["exact_match"],
                    "exact_match": float(score),
                }
                stream.write(json.dumps(sample | more) + "\n")
    return path


def test_lm_evals_samples_are_compared_by_its_own_scores():
    files = [samples("a.jsonl", A.numbers), samples("b.jsonl", B.numbers)]
    result = measurand.compare(files)
    assert result.estimate("p_value").value == pytest.approx(26 / 4096)
    assert "does not record its chat" in result.findings[0].message
    assert measurand.compare(files, metric="exact_match,loose").estimate("difference").value == 0


def test_what_cannot_be_compared_is_refused_by_name():
    ours, theirs = run(A), samples("a.jsonl", range(3))
    view = measurand.compare([ours, run(B)]).run
    for runs, options, message in [
        ([ours], {}, "two or more"),
        ([ours, 3], {}, "runs takes a run folder's path or a Result"),
        ([ours, ours], {}, "named twice"),
        ([ours, "nowhere"], {}, "no run folder or file nowhere"),
        ([ours, theirs], {"fail_on": "regression"}, "no item in common"),
        ([ours, view], {}, "a view of other runs"),
        ([ours, questions()], {}, "run 'measurand score' on it"),
        ([ours, run(B)], {"readout": "likelihood"}, "Unknown readout"),
        ([ours, run(B)], {"metric": "acc_norm"}, "has no accuracy_norm"),
        ([ours, run(B)], {"out": ours}, "one of the runs"),
        ([theirs, samples("b.jsonl", [], exact_match=7)], {}, "not from 0 to 1"),
    ]:
        with pytest.raises(UsageError, match=message):
            measurand.compare(runs, **options)
    assert list(Path("runs").glob("compare*")) == [view]


@pytest.mark.slow
def test_our_run_equals_lm_evals_item_by_item(tiny_llama, mirror):
    arguments = ["--model", "hf", "--model_args", f"pretrained={tiny_llama}", "--device", "cpu"]
    arguments += ["--tasks", "mmlu_anatomy", "--limit", "8", "--log_samples"]
    assert (
        CliRunner().invoke(app, ["lm-eval", *arguments, "--output_path", "theirs"]).exit_code == 0
    )
    ours = measurand.run("mmlu/anatomy", tiny_llama, chat=False, limit=10, readout="first-token")
    result = measurand.compare([ours.run, "theirs"])
    assert result.estimate("difference", readout="first-token").n == 8
    assert not result.details["comparisons"][0]["changed"]
    (file,) = Path("theirs").rglob("samples_*")
    turned = [json.loads(line, object_pairs_hook=lambda p: dict(p[::-1])) for line in file.open()]
    file.write_text("\n".join(map(json.dumps, turned)))
    assert measurand.compare([ours.run, "theirs"]).details == result.details
    named = result.details["setups"][0]["differences"]
    assert [text.split()[1] for text in named] == ["is", "task", "items"]
