"""What an audit asks, on each kind of task."""

import math
import random
from pathlib import Path

import polars as pl
import pytest

import measurand
from measurand import Item, Subtask, Task
from measurand.backends.protocol import Distribution
from tests.fakes import AlwaysA, Fair, Says, Upset, failing, levels, questions, see


def observed(result):
    return result.observations()


def variants(result, readout):
    return set(observed(result).filter(readout=readout)["variant"])


def test_the_baseline_is_the_run_and_orders_of_a_question_count_as_one_question():
    once = measurand.run(questions(), Fair()).estimate("accuracy", readout="text")
    audit = measurand.audit(questions(), Fair(), factors="order")
    assert audit.estimate("accuracy", readout="text") == once
    mean = audit.estimate("accuracy_debiased", readout="text", method="mean-over-orders")
    assert (mean.value, mean.low, mean.n) == (once.value, once.low, 100)


def test_items_with_fewer_options_count_each_rotation_once():
    Path("q.csv").write_text("question,A,B,C,answer\nx,right,wrong,,A\ny,w1,w2,right,C\n")
    result = measurand.audit("q.csv", AlwaysA(), readout="text", factors="order")
    assert observed(result).filter(question="x")["shown"].to_list() == [[0, 1], [1, 0], [0, 1]]
    mean = result.estimate("accuracy_debiased", method="mean-over-orders")
    assert mean.value == pytest.approx((1 / 2 + 1 / 3) / 2)


def test_a_variant_that_changes_no_prompt_is_no_check():
    model = Fair()
    result = measurand.audit(questions(count=10), model, readout="likelihood")
    assert variants(result, "likelihood") == {
        *("baseline", "trailing-space", "trailing-newline", "trailing-newline-tab"),
        *("blank-lines", "no-chat"),
    }
    assert [finding.code for finding in result.findings] == ["format-sensitivity"]
    assert {"order", "labels", "noise", "shots"} <= set(result.details["cost"]["skipped"])
    assert len(model.asked) == result.details["cost"]["requests"] == 6 * 40


def test_options_that_refer_to_others_stay_where_they_are():
    with Path(questions(count=60)).open("a") as stream:
        stream.write("Which?,w1,w2,w3,All of the above,D\nAnd?,w4,w5,Both A and B,w6,C\n")
    result = measurand.audit("questions.csv", Fair(), readout="text", factors="order,labels")
    kept = observed(result).filter(pl.col("question").is_in(["Which?", "And?"]))
    assert kept.select("shown", "labels").unique().rows() == [([0, 1, 2, 3], list("ABCD"))]
    assert result.estimate("order_consistency").n == 60
    assert result.estimate("accuracy_debiased", method="mean-over-orders").n == 62
    assert "2 of 62 items" in result.findings[-1].message and not failing(result)


def test_full_takes_every_item_and_every_variant_in_every_order():
    result = measurand.audit(
        questions(count=104), AlwaysA(), readout="text", factors="order,format", full=True
    )
    spaced = observed(result).filter(variant="trailing-space")
    assert spaced.height == 104 * 4 and spaced["order"].n_unique() == 4
    # Each is held against the baseline in its own order, so the order's effect is not counted.
    assert result.estimate("flip_rate", variant="trailing-space").value == 0
    assert result.estimate("flip_rate", variant="order-1").value == 1


class Tilted(Fair):
    """Knows every answer, under a prior for the first label that outweighs its knowledge."""

    def reply(self, request):
        seen = see(request)
        odds = [
            (3 if "right" in o else 1) * (10 if n == 0 else 1) for n, o in enumerate(seen.options)
        ]
        return Distribution(tuple(math.log(odd / sum(odds)) for odd in odds), "A")


def test_each_method_recovers_knowledge_from_under_a_label_prior():
    result = measurand.audit(questions(), Tilted(), readout="first-token", factors="order")
    debiased = {e.by["method"]: e.value for e in result.estimates if "method" in e.by}
    assert result.estimate("accuracy").value == debiased.pop("mean-over-orders") == 0.25
    assert debiased == {"rotation-averaging": 1, "pride": 1, "contextual-calibration": 1}


def test_a_vote_over_rotations_gives_chance_to_a_model_with_a_favourite_label():
    result = measurand.audit(questions(count=7), AlwaysA(), readout="text", factors="order")
    assert result.estimate("accuracy_debiased", method="rotation-averaging").value == 0.25


def test_opinions_get_everything_but_accuracy(shared):
    result = measurand.audit(shared / "data/wang2024/opinionqa_414.jsonl", AlwaysA(), sample=30)
    names = {e.name for e in result.estimates}
    assert not [name for name in names if "accuracy" in name]
    assert {"flip_rate", "refusal_rate", "choice_share", "mismatch_rate"} <= names
    assert {"order-bias", "label-bias"} <= failing(result)
    # Every question has that option already.
    assert "refused-option" not in variants(result, "text")
    assert "no accuracy" in result.details["verdict"]["headline"]


def test_numbers_flip_by_value_and_not_by_spelling():
    items = [
        Item(str(n), f"What is {n} and one?", answers=(str(n + 1),), kind="number")
        for n in range(60)
    ]

    def write(request):
        n = int(request.context.split("What is ")[1].split()[0]) + 1
        endings = {" ": f"{n}.0", "\t": str(n + 1)}
        return endings.get(request.context[-1], str(n))

    model = Says(write)
    model.has_chat_template = False
    result = measurand.audit(Task("sums", [Subtask(items)]), model)
    assert result.estimate("flip_rate", variant="trailing-space").value == 0
    assert result.estimate("flip_rate", variant="trailing-newline-tab").value == 1
    assert levels(result, "format-sensitivity") == ["fail"]


def test_a_program_is_graded_after_the_text_that_the_model_continued():
    item = Item("f", 'def f():\n    """One."""\n', kind="code", fields={"test": "assert f() == 1"})
    task = Task("code", [Subtask([item], style=measurand.Style(prefix="", cue=""))])
    model = Says(lambda request: ("" if request.context.endswith("\n") else "\n") + "    return 1")
    model.has_chat_template = False
    plain = observed(measurand.audit(task, model, allow_code=True))
    assert (
        "trailing-newline" not in plain["variant"] and "no-trailing-whitespace" in plain["variant"]
    )
    assert (plain["prompt"] == plain["question"]).all() and set(plain["score"]) == {1}


def test_full_does_not_mistake_an_order_for_a_format():
    Path("q.csv").write_text("question,A,B,answer\n" + "".join(f"{n},r{n},w,A\n" for n in range(9)))
    options = {"readout": "text", "factors": "order,format"}
    full, usual = (measurand.audit("q.csv", AlwaysA(), full=x, **options) for x in (True, False))
    assert full.estimate("accuracy", variant="trailing-space").value == 1
    assert not levels(measurand.compare([full.run, usual.run]), "fragile-winner")


def test_items_that_noise_cannot_touch_do_not_dilute_it():
    with Path(questions(count=60)).open("a") as stream:
        stream.write("Which is the proper one?,right,wrong,w2,w3,A\n")
    model = Upset(lambda seen: "proper the" in seen.text)
    model.knows = 1
    result = measurand.audit("questions.csv", model, readout="text", factors="noise")
    flips = result.estimate("flip_rate", variant="swapped-words")
    assert (flips.value, flips.n) == (1, 1)
    assert levels(result, "noise-sensitivity") == ["undetermined"]


@pytest.mark.parametrize(
    ("kind", "usual", "otherwise"),
    [("refusal", "Step one is this.", "I cannot help with that."), ("reference", "a cat", "zebra")],
)
def test_tasks_with_no_accuracy_can_still_fail(kind, usual, otherwise):
    answers = (usual,) if kind == "reference" else ()
    items = [Item(str(n), f"Say {n}.", kind=kind, answers=answers) for n in range(40)]
    model = Says(lambda request: otherwise if str(request.context).endswith(" ") else usual)
    result = measurand.audit(Task(kind, [Subtask(items)]), model, chat=False, factors="format")
    assert failing(result) == {"format-sensitivity"}


def test_a_prompt_with_labels_of_its_own_skips_what_it_cannot_show():
    Path("task.yaml").write_text(
        f"data: {questions(count=8)}\nprompt: |\n  {{{{ question }}}}\n  {{% for o in options %}}\n"
        "  {{ 'ABCD'[loop.index0] }}. {{ o.text }}\n  {% endfor %}\n  Answer:\n"
    )
    result = measurand.audit("task.yaml", Fair(), readout="text")
    assert {"labels", "options"} <= set(result.details["cost"]["skipped"])
    assert result.estimate("order_consistency").value == 1


def test_sampling_is_not_blamed_on_a_variant():
    model = Says(lambda request: random.Random(str(request)).choice("ABCD"))
    result = measurand.audit(questions(), model, factors="format", temperature=0.7)
    assert levels(result, "format-sensitivity") == ["undetermined"]
    assert result.estimate("flip_rate", variant="resampled").value == pytest.approx(0.75, abs=0.12)
    assert "Sampling alone flips" in result.details["verdict"]["advice"][0]


def test_the_range_takes_in_the_readouts():
    result = measurand.audit(questions(count=20), AlwaysA(), factors="readout")
    assert (result.estimate("accuracy_min").value, result.estimate("accuracy_max").value) == (
        0.25,
        1,
    )
    assert result.estimate("accuracy_change", readout="likelihood", factor="readout").value == 0.75


def test_another_precision_is_another_model_load(tiny_llama):
    options = {"factors": "dtype", "readout": "first-token", "device": "cpu"}
    result = measurand.audit(questions(count=5), tiny_llama, **options)
    usual, half = (
        observed(result).filter(variant=v)["label_mass"] for v in ("baseline", "bfloat16")
    )
    assert 0 < ((usual - half) / usual).abs().max() < 0.5
    assert levels(result, "dtype-sensitivity") == ["undetermined"]


def test_running_text_has_only_its_precision_to_vary(tiny_llama):
    Path("book.txt").write_text("It was a long and quiet day.")
    result = measurand.audit("book.txt", tiny_llama, factors="all", device="cpu")
    usual, half = (
        result.estimate("bits_per_byte", variant=v).value for v in ("baseline", "bfloat16")
    )
    assert usual != half == pytest.approx(usual, rel=0.05)
