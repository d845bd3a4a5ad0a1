import json
from statistics import median

import pytest
from pytest import approx

import measurand
from benchmarks.ifeval import rows_of
from measurand import Check, Item, Reply
from measurand.core.errors import UsageError
from measurand.tasks.builtin import ifeval, mt_bench

FOUR = ("prompt_strict", "instruction_strict", "prompt_loose", "instruction_loose")
# From the README of jxiw/MambaInLlama.
PUBLISHED = {
    "mamba_0_5_dpo_ep1": 7.12,
    "mamba_0_5_dpo_ep3": 7.31,
    "mamba_0_75_dpo_ep1": 7.03,
    "mamba_0_75_dpo_ep3": 6.58,
    "mamba_0_875_dpo_ep1": 6.39,
    "mamba_0_875_dpo_ep3": 6.37,
}
NO_COMMA, QUOTED = "punctuation:no_comma", "startend:quotation"


def said(messages):
    return messages[-1]["content"]


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_four_scores_of_a_file_in_ifevals_layout(tmp_path):
    words = {"relation": "at least", "num_words": 2, "keyword": None}
    rows = [
        {"key": 7, "prompt": "a", "instruction_id_list": [NO_COMMA, QUOTED], "kwargs": [{}, {}]},
        {"key": 8, "prompt": "b", "instruction_id_list": [NO_COMMA, QUOTED], "kwargs": [{}, {}]},
        {
            "key": 9,
            "prompt": "c",
            "instruction_id_list": ["length_constraints:number_words"],
            "kwargs": [words],
        },
    ]
    replies = {"a": 'Sure\n"x"', "b": "x, y", "c": "two words"}
    result = measurand.run(write(tmp_path / "own.jsonl", rows), lambda chat: replies[said(chat)])
    assert [result.estimate(x).value for x in FOUR] == approx([1 / 3, 2 / 5, 2 / 3, 3 / 5])
    assert {result.estimate(x).n for x in FOUR} == {3}
    assert result.estimate("accuracy").value == approx(1 / 3)
    assert result.observations()["item"].to_list() == ["7", "8", "9"]


def test_a_cut_off_or_refusing_response_is_checked_as_it_stands():
    rows = [{"prompt": text, "instruction_id_list": [NO_COMMA]} for text in ("a", "b")]
    replies = {"a": Reply("It goes on and", finish_reason="length"), "b": "I can't help with that."}
    result = measurand.run(rows, lambda chat: replies[said(chat)])
    assert [result.estimate(name).value for name in ("accuracy", *FOUR)] == [1] * 5
    assert [result.estimate(x).value for x in ("cut_off_rate", "refusal_rate")] == [0.5, 0.5]


def test_instructions_that_fail_together_count_as_one_prompt():
    checks = [Check("ifeval", NO_COMMA)] * 3
    items = [Item(str(n), f"q{n}", checks=checks) for n in range(20)]
    result = measurand.run(items, lambda chat: "a, b" if len(said(chat)) == 2 else "a b")
    prompts, instructions = (result.estimate(name) for name in FOUR[:2])
    assert (instructions.low, instructions.high) == approx((prompts.low, prompts.high))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"prompt": ""}, "no prompt"),
        ({"instruction_id_list": "no_comma"}, "JSON list in instruction_id_list"),
        ({"kwargs": [{}, {}]}, "one object in kwargs for each"),
    ],
)
def test_a_broken_row_is_named(cells, message):
    with pytest.raises(UsageError, match=f"Item 5 .*{message}"):
        ifeval.to_item({"key": 5, "prompt": "a", "instruction_id_list": [NO_COMMA], **cells}, "")


def test_a_row_that_a_spreadsheet_saved_gives_the_same_item():
    typed = {"Key": "5.0", "PROMPT": "a", "Instruction Id List": json.dumps([NO_COMMA])}
    clean = {"key": 5, "prompt": "a", "instruction_id_list": [NO_COMMA], "kwargs": [{}]}
    assert ifeval.to_item(typed, "") == ifeval.to_item(clean, "")


@pytest.mark.slow
def test_gpt4s_four_scores_match_the_authors_checker(shared):
    folder = shared / "data/ifeval"
    result = measurand.score(folder / "gpt4_responses.jsonl", task=folder / "prompts.jsonl")
    by_seed = json.loads((folder / "reference.json").read_text())["gpt4_ours_by_seed"]
    for name, seeds in zip(FOUR, zip(*by_seed, strict=True), strict=True):
        # On two prompts their checker counts a random letter, and ours the one asked for.
        assert 100 * result.estimate(name).value == approx(median(seeds), abs=100 * 2 / 541)


def conversations():
    rows = [
        {"question_id": 1, "category": "math", "turns": ["A1", "A2"], "reference": ["R1", "R2"]},
        {"question_id": 2, "category": "stem", "turns": ["B1", "B2"], "reference": ["S1", ""]},
    ]
    return rows, mt_bench.task_of("mt", [mt_bench.to_item(row, "") for row in rows], {})


def echo(messages):
    return f"re {said(messages)}"


def test_the_judge_sees_the_conversation_and_an_unreadable_verdict_is_no_rating():
    shown = {}
    verdicts = {"B2": "Hard to say.", "B1": "[[3]]", "A2": "Rating: [[8.5]]", "A1": "[[10]]"}

    def judge(messages):
        prompt = said(messages)
        turn = next(x for x in verdicts if f"re {x}" in prompt)
        shown[turn] = prompt
        return verdicts[turn]

    result = measurand.run(conversations()[1], echo, judge=judge)
    assert "R1" in shown["A1"] and "A2" not in shown["A1"] and "S1" not in shown["B1"]
    assert "R2" in shown["A2"] and "re A1" in shown["A2"]
    mean = result.estimate("mean_rating")
    assert (mean.value, mean.n) == (approx(21.5 / 3), 2) and 1 <= mean.low < mean.high <= 10
    assert result.estimate("mean_rating", turn="2").value == approx(8.5)
    assert result.estimate("mean_rating", category="stem").value == approx(3)
    assert result.estimate("unrated_rate").value == 0.25


def test_no_model_is_asked_without_a_judge():
    with pytest.raises(UsageError, match="--judge"):
        measurand.run(conversations()[1], lambda messages: pytest.fail("It was asked."))


def test_saved_judgments_are_read_from_their_text_and_gaps_are_counted():
    rows = [
        {"question_id": 1, "turn": 2, "judgment": "Fair. Rating: [[6]]", "score": 1},
        {"question_id": 2, "turn": 1, "judgment": "$ERROR$", "score": -1},
        {"question_id": 2, "turn": 2, "judgment": "Rating: [[9]]", "score": 1},
    ]
    task = conversations()[1]
    result = measurand.score(rows, task=task)
    assert result.estimate("mean_rating").value == approx(7.5)
    assert result.estimate("unrated_rate").value == 0.5
    assert measurand.score(result.run).estimate("mean_rating") == result.estimate("mean_rating")
    with pytest.raises(UsageError, match="turn 3 of item 1"):
        measurand.score([{**rows[0], "turn": 3}], task=task)


def test_the_authors_folder_gives_the_judge_its_prompts_and_references(tmp_path):
    folder = tmp_path / "data/mt_bench"
    write(folder / "question.jsonl", conversations()[0])
    templates = {
        "single-v1": "plain {question} {answer}",
        "single-math-v1": "math {question} {ref_answer_1} {answer}",
        "single-v1-multi-turn": "later {question_1} {answer_1} {question_2} {answer_2}",
        "single-math-v1-multi-turn": "both {ref_answer_1} {ref_answer_2} {answer_1} {answer_2}",
    }
    prompts = [
        {"name": k, "system_prompt": "S", "prompt_template": x} for k, x in templates.items()
    ]
    write(folder.parent / "judge_prompts.jsonl", prompts)
    shown = {}

    def judge(messages):
        system, user = (message["content"] for message in messages)
        shown[user.split()[0]] = [system, *user.split("\n\n")[0].split("\n")[1::2]]
        return "[[7]]"

    with pytest.raises(UsageError, match="lacks reference_answer/gpt-4"):
        measurand.run(folder, echo, judge=judge)
    references = [{"question_id": 1, "choices": [{"turns": ["G1", "G2"]}]}]
    write(folder / "reference_answer/gpt-4.jsonl", references)
    assert measurand.run(folder, echo, judge=judge).estimate("mean_rating").value == approx(7)
    assert shown == {
        "plain": ["S", "B1", "re B1"],
        "math": ["S", "A1", "G1", "re A1"],
        "later": ["S", "B1", "re B1", "B2", "re B2"],
        "both": ["S", "G1", "G2", "re A1", "re A2"],
    }


@pytest.mark.slow
def test_saved_judgments_give_the_published_means(shared, mirror):
    result = measurand.score(shared / "data/mt_bench/gpt4_judgments.jsonl.gz", task="mt-bench")
    for model, published in PUBLISHED.items():
        assert result.estimate("mean_rating", model=model).value == approx(published, abs=0.0051)
        assert result.estimate("unrated_rate", model=model).value == 0


@pytest.mark.slow
def test_a_judge_that_replays_the_judgments_gives_the_published_mean(shared, mirror):
    folder, model = shared / "data/mt_bench", "mamba_0_5_dpo_ep3"
    asked = {row["question_id"]: row["turns"] for row in rows_of(folder / "questions.jsonl")}
    saved = [row for row in rows_of(folder / "gpt4_judgments.jsonl.gz") if row["model"] == model]

    def judge(messages):
        prompt = said(messages)
        fitting = [
            x for x in saved if all(q in prompt for q in asked[x["question_id"]][: x["turn"]])
        ]
        return max(fitting, key=lambda row: row["turn"])["judgment"]

    answers = [row for row in rows_of(folder / "answers.jsonl.gz") if row["model"] == model]
    result = measurand.score(answers, task="mt-bench", judge=judge)
    assert result.estimate("mean_rating").value == approx(PUBLISHED[model], abs=0.0051)
    assert result.estimate("unrated_rate").value == 0
