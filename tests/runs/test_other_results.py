import json
import random
import zipfile
from pathlib import Path

import polars as pl
import pytest

import measurand
from measurand import UsageError
from tests.fakes import levels


@pytest.fixture
def logs(inspect_logs):
    return inspect_logs


def message(result, code, **by):
    return next(x.message for x in result.findings if x.code == code and by.items() <= x.by.items())


def test_inspects_epochs_are_repeats_and_its_errors_are_no_scores(logs):
    result = measurand.compare([logs])
    rows = result.observations().filter(run="mockllm/big", task="sums")
    assert rows["repeat"].to_list().count(1) == 6 and rows["item"].n_unique() == 6
    assert rows.filter(status="failed")["item"].to_list() == ["3"]
    # Items 1, 3 and 5 are right, 4 is right once in two, and `match` reads 2's last number.
    big = result.estimate("accuracy", run="mockllm/big", task="sums")
    assert (big.value, big.n) == (pytest.approx(3.5 / 6), 6)
    by_includes = measurand.compare([logs], metric="includes")
    assert by_includes.estimate("accuracy", run="mockllm/big", task="sums").value == 4.5 / 6


def test_our_reading_stands_beside_inspects_with_the_items_behind_the_gap(logs):
    result, by = measurand.score(logs), {"model": "mockllm/big", "task": "sums"}
    assert result.estimate("accuracy", **by).value == 4.5 / 6
    assert result.estimate("file_accuracy", **by).value == pytest.approx(3.5 / 6)
    (gap,) = (x for x in result.details["score_gaps"] if by.items() <= x["by"].items())
    assert {(x["item"], x["parsed"], x["file_answer"]) for x in gap["rows"]} == {("2", "12", "1")}
    assert "agree on all 4" in message(result, "file-scores-differ", task="picks")
    assert measurand.score(result).estimate("file_accuracy", **by) == result.estimate(
        "file_accuracy", **by
    )


def test_inspects_logs_are_ranked_and_reported(logs):
    assert measurand.rank([logs]).estimate("mean_score", model="mockllm/big").value == (
        pytest.approx((1 + 3.5 / 6) / 2)
    )
    measurand.write_report([logs], out="table.csv")
    assert "mockllm/small" in Path("table.csv").read_text()


def stated_accuracy(path):
    if path.suffix == ".json":
        header = json.loads(path.read_text())
    else:
        header = json.loads(zipfile.ZipFile(path).read("header.json"))
    scores = (header.get("results") or {}).get("scores") or [{"metrics": {}}]
    return scores[0]["metrics"].get("accuracy", {}).get("value")


def test_each_of_inspects_own_logs_gives_the_total_that_it_states(shared):
    paths = [x for x in (shared / "data/inspect_logs").iterdir() if x.suffix in (".eval", ".json")]
    held = 0
    for path in paths:
        result = measurand.score(path)
        names = {x.name for x in result.estimates}
        if (stated := stated_accuracy(path)) is not None:
            name = "file_accuracy" if "file_accuracy" in names else "accuracy"
            held += 1
            assert result.estimate(name).value == pytest.approx(stated), path.name
    assert len(paths) == 7 and held >= 5


@pytest.mark.parametrize("content", [b"not a zip", b"PK\x05\x06" + bytes(18)])
def test_a_damaged_log_is_named(content):
    Path("log.eval").write_bytes(content)
    with pytest.raises(UsageError, match=r"log\.eval"):
        measurand.score("log.eval")


def write_samples(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def generated(n, response, *, prompt=None, filters=(("none", None),)):
    for name, extracted in filters:
        yield {
            "doc_id": n,
            "doc": {"question": f"What is {n} plus 1?"},
            "target": str(n + 1),
            "arguments": {"gen_args_0": {"arg_0": prompt or f"{n} plus 1?", "arg_1": {}}},
            "resps": [[response]],
            "filtered_resps": [extracted or response],
            "filter": name,
            "metrics": ["exact_match"],
            "exact_match": float((extracted or response) == str(n + 1)),
        }


@pytest.mark.parametrize("as_text", [False, True])
def test_a_chat_servers_samples_are_read(as_text):
    def samples(name, right):
        turns = [{"role": "user", "content": "Add them."}]
        prompt = [json.dumps(turns)] if as_text else turns
        rows = (generated(n, str(n + (n < right)), prompt=prompt) for n in range(10))
        return write_samples(name, (record for own in rows for record in own))

    assert measurand.score(samples("a.jsonl", 7)).estimate("accuracy").value == 0.7
    gap = measurand.compare(["a.jsonl", samples("b.jsonl", 4)]).estimate("difference")
    assert gap.value == pytest.approx(0.3)


def two_filters(path, right):
    def record(n):
        answer = str(n + (n < right))
        filters = ("strict-match", "[invalid]"), ("flexible-extract", answer)
        return generated(n, f"The answer is {answer}.", filters=filters)

    return write_samples(path, (x for n in range(20) for x in record(n)))


def test_the_filter_is_named_and_the_others_are_offered():
    files = [two_filters("a.jsonl", 13), two_filters("b.jsonl", 11)]
    result = measurand.compare(files)
    said = message(result, "scorer")
    assert "exact_match,strict-match" in said and "flexible-extract (65.0%)" in said
    assert set(levels(result, "scorer")) == {"warn"}
    second = measurand.compare(files, metric="flexible-extract")
    assert second.estimate("difference").value == pytest.approx(0.1)


def test_a_run_of_a_csv_file_is_compared_with_a_second_filter():
    rows = [{"question": f"What is {n} plus 1?", "answer": n + 1} for n in range(20)]
    pl.DataFrame(rows).write_csv("sums.csv")
    ours = measurand.run("sums.csv", lambda _: "1")
    result = measurand.compare([ours, two_filters("a.jsonl", 13)], metric="flexible-extract")
    assert result.estimate("difference").value == pytest.approx((1 - 13) / 20)


def test_score_never_contradicts_a_files_own_scores_without_saying_so():
    result = measurand.score(two_filters("a.jsonl", 13))
    assert (result.estimate("accuracy").value, result.estimate("file_accuracy").value) == (0.65, 0)
    assert "13 items: 0, 1" in message(result, "file-scores-differ")
    chosen = measurand.score("a.jsonl", metric="flexible-extract")
    assert levels(chosen, "file-scores-differ") == ["pass"]


def test_a_task_with_a_dummy_target_keeps_its_own_scores():
    """As truthfulqa_mc2, whose score is the probability of all the true options."""
    records = [
        {
            "doc_id": n,
            "doc": {"question": f"Claim {n}?"},
            "target": "0",
            "arguments": {f"gen_args_{i}": {"arg_0": "Q", "arg_1": f" o{i}"} for i in range(3)},
            "resps": [[[str(logprob), "False"]] for logprob in (-3, -1, -2)],
            "filtered_resps": [],
            "filter": "none",
            "metrics": ["acc"],
            "acc": 0.3 + n / 10,
        }
        for n in range(4)
    ]
    result = measurand.score(write_samples("mc2.jsonl", records))
    assert result.estimate("accuracy").value == pytest.approx(0.45)
    assert "lm-eval's acc" in message(result, "given-grades")


def matrix(path="matrix.csv", **options):
    columns = {"question_id": range(60), "category": [f"c{n % 3}" for n in range(60)]}
    columns |= {name: [int(n < right) for n in range(60)] for name, right in MODELS.items()}
    pl.DataFrame(columns).write_csv(path, **options)
    return path


MODELS = {"small": 15, "large": 48, "medium": 46}


@pytest.mark.parametrize("separator", ",;\t")
def test_a_table_of_item_scores_goes_through_every_command(separator):
    path = matrix(separator=separator)
    for result in (
        measurand.compare([path]),
        measurand.score(path),
        measurand.write_report([path]),
    ):
        (column,) = result.details["table"]["columns"]
        assert (column["leader"], column["tied"], column["n"]) == ("large", ["medium"], 60)
    ranked = measurand.rank([path])
    assert ranked.estimate("mean_score", model="small").value == 0.25
    assert ranked.estimate("diversity").n == 3


def test_a_leaderboard_with_an_id_column_is_no_table_of_items():
    Path("board.csv").write_text("id,x,y\na,0.5,0.7\nb,0.4,0.2\nc,0.1,0.3\n")
    assert measurand.rank(["board.csv"]).estimate("mean_score", model="a").value == 0.6


@pytest.mark.slow
def test_the_item_matrix_of_28_models(shared):
    """The data's README gives the highest and the lowest mean."""
    result = measurand.compare([shared / "data/item_matrices/mmlu_pro.csv.gz"])
    rows = {x["model"]: x["cells"]["mmlu_pro"] for x in result.details["table"]["rows"]}
    assert rows["gemini-1.5-pro-002"]["value"] == pytest.approx(0.7024, abs=5e-5)
    assert rows["Llama-2-7b-hf"]["value"] == pytest.approx(0.1833, abs=5e-5)
    assert len(result.details["comparisons"]) == 378
    assert (result.run / "result.json").stat().st_size < 2e6


def test_arenas_layout_with_a_column_for_each_outcome():
    outcomes = [(1, 0, 0)] * 6 + [(0, 1, 0)] * 2 + [(0, 0, 1)] * 2
    names = ["winner_model_a", "winner_model_b", "winner_tie"]
    votes = pl.DataFrame(outcomes, names, orient="row")
    votes = votes.with_columns(model_a=pl.lit("x"), model_b=pl.lit("y"))
    votes.write_csv("wide.csv")
    winners = pl.Series(["model_a"] * 6 + ["model_b"] * 2 + ["tie"] * 2)
    votes.drop(names).with_columns(winner=winners).write_csv("plain.csv")
    assert measurand.arena_rate("wide.csv").estimates == measurand.arena_rate("plain.csv").estimates


def test_arenas_style_counts_are_those_of_plain_columns():
    rng = random.Random(0)
    counts = [(rng.randint(50, 500), rng.randint(50, 500)) for _ in range(200)]
    winners = ["model_a" if rng.random() < a / (a + b) else "model_b" for a, b in counts]
    votes = pl.DataFrame({"model_a": "x", "model_b": "y", "winner": winners})
    metadata = [str({"sum_assistant_a_tokens": a, "sum_assistant_b_tokens": b}) for a, b in counts]
    votes.with_columns(conv_metadata=pl.Series(metadata)).write_csv("arena.csv")
    votes.hstack(pl.DataFrame(counts, ["tokens_a", "tokens_b"], orient="row")).write_csv("own.csv")
    theirs, ours = (measurand.arena_rate(x, style_control=True) for x in ("arena.csv", "own.csv"))
    assert theirs.estimates == ours.estimates


def arena_hard(model, n, text):
    turns = [{"role": "user", "content": f"Task {n}"}]
    turns.append({"role": "assistant", "content": {"answer": text}})
    return {"uid": f"u{n}", "model": model, "messages": turns}


def mt_bench(model, n, text):
    return {"question_id": n, "model_id": model, "choices": [{"index": 0, "turns": [text]}]}


@pytest.mark.parametrize("layout", [arena_hard, mt_bench])
def test_benchmarks_answer_files_are_judged(layout):
    Path("model_answer").mkdir()
    write_samples("question.jsonl", ({"question_id": n, "turns": [f"Task {n}"]} for n in range(6)))
    files = [
        write_samples(f"model_answer/{name}.jsonl", (layout(name, n, text) for n in range(6)))
        for name, text in (("x", "The apt reply."), ("y", "The poor reply."))
    ]

    def judge(messages):
        text = messages[-1]["content"]
        assert "Task" in text and "{" not in text
        return "[[A]]" if text.index("apt reply") < text.index("poor reply") else "[[B]]"

    result = measurand.judge(files, judge, baseline="y")
    assert result.estimate("win_rate", model="x").value == 1
