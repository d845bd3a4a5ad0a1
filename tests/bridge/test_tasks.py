import polars as pl
import pytest

import measurand
from measurand.bridge.install import using_mirror
from measurand.bridge.tasks import _listed_options
from tests.fakes import Fair

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def one_index(task_manager, monkeypatch):
    monkeypatch.setattr("lm_eval.tasks.TaskManager", lambda: task_manager)


@pytest.mark.parametrize(
    ("task", "chat"), [("mmlu_anatomy", False), ("mmlu_anatomy", True), ("winogrande", False)]
)
def test_lm_evals_numbers_on_its_prompts(task, chat, tiny_llama, mirror, task_manager):
    from lm_eval import simple_evaluate

    result = measurand.run(f"lm-eval:{task}", tiny_llama, chat=chat, shots=1, limit=4, max_tokens=2)
    table = pl.read_parquet(result.run / "observations.parquet").filter(readout="likelihood")
    with using_mirror():
        samples = simple_evaluate(
            "hf",
            {"pretrained": tiny_llama},
            tasks=[task],
            num_fewshot=1,
            limit=4,
            device="cpu",
            apply_chat_template=chat,
            fewshot_as_multiturn=chat,
            task_manager=task_manager,
        )["samples"][task]
    for row, sample in zip(table.iter_rows(named=True), samples, strict=True):
        assert row["logprobs"] == pytest.approx([x for x, _ in sample["filtered_resps"]], abs=1e-3)
        assert row["score"] == sample["acc"]
    (finding,) = [f for f in result.findings if f.code == "readout-mismatch"]
    assert ("not labels" in finding.message) == (task == "winogrande")
    assert any(e.name == "mismatch_rate" for e in result.estimates) == (task != "winogrande")


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("gsm8k", {}, "not multiple choice"),
        ("truthfulqa_mc2", {}, "code of its own"),
        ("piqa", {"readout": "text"}, "not labels"),
        ("hellaswagg", {}, "Did you mean 'hellaswag'"),
    ],
)
def test_what_cannot_run_says_why(task, options, message, mirror):
    with pytest.raises(measurand.UsageError, match=message):
        measurand.run(f"lm-eval:{task}", "never-fetched", **options)


@pytest.mark.parametrize(
    ("question", "choices", "options"),
    [
        ("Is plan A. good?\nA. yes\nB. vitamin A. no\nAnswer:", "AB", ["yes", "vitamin A. no"]),
        ("Pick: (A) red (B) blue\nAnswer:", ["(A)", "(B)"], ["red", "blue"]),
        ("Which letter comes first?", "AB", []),
        ("A. Smith said so.\nTrue?", ["no", "yes"], []),
    ],
)
def test_labels_count_only_where_the_prompt_lists_them(question, choices, options):
    assert _listed_options(question, choices) == options


def test_an_audit_varies_what_it_can_of_lm_evals_prompts(mirror):
    result = measurand.audit("lm-eval:winogrande", Fair(), limit=3, shots=2)
    assert result.details["cost"]["variants"] == {
        "baseline": ["baseline"],
        "format": ["trailing-space", "trailing-newline", "trailing-newline-tab", "no-chat"],
        "shots": ["redrawn-shots-1", "redrawn-shots-2"],
    }
