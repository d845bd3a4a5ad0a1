"""AIME, GPQA and BBH. The GPQA rows are made up, in the data set's columns."""

import csv
import json
from collections import Counter
from dataclasses import replace

import datasets
import httpx2 as httpx
import pytest

import measurand
from measurand import UsageError
from measurand.core.settings import Settings
from measurand.prompts.render import Variant
from measurand.tasks import load_task
from measurand.tasks.builtin import aime24, bbh
from tests.conftest import SHARED
from tests.fakes import levels

CARD = """---
configs:
- config_name: gpqa_diamond
  data_files: gpqa_diamond.csv
---
"""


@pytest.fixture
def gpqa(tmp_path, monkeypatch):
    folder = tmp_path / "mirror/Idavidrein/gpqa"
    folder.mkdir(parents=True)
    (folder / "README.md").write_text(CARD)
    rows = [
        {
            "Pre-Revision Question": "An older wording?",
            "Question": f"Which is proper in case {n}?",
            "Correct Answer": f"right {n}\n",
            **{f"Incorrect Answer {k}": f" wrong {n} of {k}" for k in (1, 2, 3)},
            "Explanation": "It is the proper one.",
            "Subdomain": "Optics",
            "Record ID": f"rec{n}",
            "High-level domain": ("Physics", "Biology")[n % 2],
        }
        for n in range(22)
    ]
    with (folder / "gpqa_diamond.csv").open("w", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    monkeypatch.setenv("MEASURAND_MIRROR", str(tmp_path / "mirror"))
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    return folder / "gpqa_diamond.csv"


@pytest.fixture(scope="module")
def loaded():
    """Each task once, since BBH is 27 data sets."""
    if not (SHARED / "hub").is_dir():
        pytest.skip(f"{SHARED} is missing")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEASURAND_MIRROR", str(SHARED / "hub"))
        return {name: load_task(name, Settings()) for name in ("aime24", "aime25", "bbh")}


def asked(task, item, *, chat):
    return Variant(chat=chat).render(item, (), task.subtasks[0].style, "asked").context


def writes(task, respond):
    replies = {asked(task, item, chat=True)[-1].content: respond(item) for item in task.items}
    return lambda messages: replies[messages[-1]["content"]]


def accuracy(task, respond):
    return measurand.run(task, writes(task, respond)).observations()["score"].mean()


def test_aime_keys_are_the_integers_of_another_copy(loaded, shared):
    rows = list(map(json.loads, (shared / "data/aime/aime.jsonl").read_text().splitlines()))
    items = loaded["aime24"].items + loaded["aime25"].items
    assert {i.question: i.answers for i in items} == {
        r["problem"]: (str(r["value"]),) for r in rows
    }
    assert [aime24.to_key(r["answer"]) for r in rows] == [str(r["value"]) for r in rows]


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("So $\\boxed{{{}}}$.", 1),
        ("Answer: {:0>3}", 1),
        ("\\boxed{{\\textbf{{({:0>3})}}}}", 1),
        ("\\boxed{{{}\\sqrt{{3}}}}", 0),
        ("\\boxed{{{}0}}", 0),
    ],
)
def test_aime_answers_as_models_write_them(loaded, form, expected):
    assert accuracy(loaded["aime25"].limited(4), lambda i: form.format(*i.answers)) == expected


def test_bbh_has_every_key_of_the_authors_files_but_four_broken_rows(loaded, shared):
    items, left_out = {item.id: item for item in loaded["bbh"].items}, []
    for path in sorted((shared / "data/bbh/items").glob("*.json")):
        for number, row in enumerate(json.loads(path.read_text())["examples"]):
            if (item := items.pop(f"{path.stem}/{number}", None)) is None:
                left_out.append(f"{path.stem}/{number}")
            elif path.stem in bbh.TWO_WAY:
                assert item.right_answer == row["target"]
            else:
                key = f"({chr(65 + item.target)})" if item.options else item.answers[0]
                assert key == row["target"]
                # lm-eval's doc_to_text.
                assert asked(loaded["bbh"], item, chat=False) == f"Q: {row['input']}\nA:"
    assert left_out == ["movie_recommendation/163", "ruin_names/99", "ruin_names/144", "snarks/88"]
    assert not items


def bbh_answer(item, *, wrong):
    if item.options:
        position = (item.target + wrong) % len(item.options)
        is_two_way = item.groups["subtask"] in bbh.TWO_WAY
        return item.options[position] if is_two_way else f"({chr(65 + position)})"
    key = item.answers[0]
    if item.kind == "number":
        return str(int(key) + wrong)
    return f"{key} {key.split()[0]}" if wrong else key


@pytest.mark.parametrize("form", ["{}", "Let me see. So the answer is {}.", "**Answer:** {}"])
@pytest.mark.parametrize("wrong", [0, 1])
def test_each_bbh_subtask_credits_its_keys_and_nothing_else(loaded, form, wrong):
    task = loaded["bbh"].limited(4)
    result = measurand.run(task, writes(task, lambda i: form.format(bbh_answer(i, wrong=wrong))))
    assert set(result.observations()["status"]) == {"answered"}
    for subtask in bbh.SUBTASKS:
        assert result.estimate("accuracy", subtask=subtask).value == 1 - wrong


def test_bbh_goes_through_an_audit_and_health(loaded):
    task = loaded["bbh"]
    kept = [s for s in task.subtasks if s.items[0].id.startswith(("dyck", "navigate", "word"))]
    audit = measurand.audit(replace(task, subtasks=kept).limited(3), lambda _: "Answer: Yes")
    assert "order-1" in audit.observations()["variant"]
    causal = [s for s in task.subtasks if s.items[0].id.startswith("causal")]
    health = measurand.health(replace(task, subtasks=causal))
    assert levels(health, "conflicting-keys") == ["warn"]


def test_gpqa_options_are_dealt_evenly_by_the_seed(gpqa):
    first, again, other = (load_task("gpqa-diamond", Settings(seed=s)).items for s in (1, 1, 2))
    assert first == again
    assert [item.target for item in first] != [item.target for item in other]
    for items in (first, other):
        assert sorted(Counter(item.target for item in items).values()) == [5, 5, 6, 6]
        assert [item.right_answer for item in items] == [f"right {n}" for n in range(22)]
        assert all(len(set(item.options)) == 4 for item in items)
        assert len({tuple(x[-1] for x in i.options if "wrong" in x) for i in items}) > 3


def test_gpqa_is_asked_as_in_lm_eval_and_graded_by_domain(gpqa):
    task = load_task("gpqa-diamond", Settings())
    expected = (
        "What is the correct answer to this question:{}\nChoices:"
        "\n(A) {}\n(B) {}\n(C) {}\n(D) {}\nAnswer:"
    )
    item = task.items[0]
    assert asked(task, item, chat=False) == expected.format(item.question, *item.options)

    def knows_physics(item):
        return f"Answer: {'ABCD'[item.target - (item.groups['domain'] != 'Physics')]}"

    result = measurand.run("gpqa-diamond", writes(task, knows_physics))
    assert [result.estimate("accuracy", domain=x).value for x in ("Physics", "Biology")] == [1, 0]
    assert "private-examples" in [finding.code for finding in result.findings]


def test_a_mirror_whose_rows_change_is_read_again(gpqa):
    assert load_task("gpqa-diamond", Settings()).items[0].right_answer == "right 0"
    gpqa.write_text(gpqa.read_text().replace("right", "correct"))
    assert load_task("gpqa-diamond", Settings()).items[0].right_answer == "correct 0"


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize("refuses", ["card", "rows"])
def test_a_user_with_no_access_is_told_how_to_get_it(status, refuses, monkeypatch):
    from huggingface_hub import HfApi
    from huggingface_hub.utils import hf_raise_for_status

    def refuse(*arguments, **options):
        request = httpx.Request("GET", "http://hub.invalid/gpqa")
        hf_raise_for_status(
            httpx.Response(status, headers={"X-Error-Code": "GatedRepo"}, request=request)
        )

    # `datasets` rewords the client's error for the card, and passes it on for a file of rows.
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(
        *((HfApi, "hf_hub_download") if refuses == "card" else (datasets, "load_dataset")), refuse
    )
    with pytest.raises(UsageError, match=r"datasets/Idavidrein/gpqa and accept.*hf auth login"):
        measurand.run("gpqa-diamond", lambda _: "A")
