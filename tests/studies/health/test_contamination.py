import json
import lzma
import random
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import torch
from pytest import approx
from scipy import stats

import measurand
from measurand import Item, Subtask, Task, UsageError
from measurand.studies.health import overlap
from measurand.studies.health.corpus import pieces
from measurand.studies.health.probes import permutation_p_value
from tests import tiny
from tests.fakes import Fair, levels


def words(rng, count):
    return " ".join(
        "".join(rng.choices("abcdefghijklmnop", k=rng.randint(3, 7))) for _ in range(count)
    )


def benchmark(count=40, seed=0, length=14):
    rng = random.Random(seed)
    items = [
        Item(f"i{n}", f"{words(rng, length)}?", tuple(words(rng, 1) for _ in range(3)), n % 3)
        for n in range(count)
    ]
    return Task("made", [Subtask(items)])


def documents(planted, rng):
    dressed = [
        "\u201c"
        + "".join(
            w.upper().replace("E", "\u00c9") + rng.choice([", ", "\n", " \u2014 "])
            for w in i.question.split()
        )
        for i in planted
    ]
    return [f"{words(rng, rng.randint(1, 99))} {text} {words(rng, 9)}" for text in dressed]


def write(name, texts):
    if name.endswith(".parquet"):
        pl.DataFrame(
            {"n": range(len(texts)), "turns": [[{"said": t}] for t in texts]}
        ).write_parquet(name)
        return name
    with lzma.open(name, "wb") if name.endswith(".xz") else pa.output_stream(name) as stream:
        lines = [json.dumps({"id": 1, "text": t}) if ".json" in name else t for t in texts]
        stream.write("\n".join(lines).encode())
    return name


@pytest.mark.parametrize(
    "name", ["c.txt", "c.txt.xz", "c.jsonl", "c.json.gz", "c.jsonl.zst", "c.md.bz2", "c.parquet"]
)
def test_planted_items_are_found_despite_case_accents_and_punctuation(name, monkeypatch):
    # Small blocks put items across their borders.
    monkeypatch.setattr(overlap, "BLOCK", 50)
    monkeypatch.setattr("measurand.studies.health.corpus.PIECE", 37)
    task = benchmark()
    result = measurand.health(
        task, corpus=write(name, documents(task.items[::2], random.Random(1)))
    )
    found = result.details["items"]["corpus-overlap"]
    assert [entry["item"] for entry in found] == [item.id for item in task.items[::2]]
    assert result.estimate("overlap_rate").value == 0.5 and found[0]["file"] == name


def test_the_index_matches_a_plain_search_at_every_offset():
    rng = random.Random(0)
    items = [Item(str(n), words(rng, 30).replace(" ", "")[: 36 + n]) for n in range(40)]
    for offset in range(overlap.STRIDE):
        text = "z" * offset + "z".join(item.question for item in items[::3]) + words(rng, 999)
        (index := overlap.Index(items)).feed([text], 0)
        expected = [float(i.question in text) if len(i.question) >= 39 else np.nan for i in items]
        assert index.shares() == approx(expected, nan_ok=True)


def test_a_template_or_half_a_question_is_no_overlap():
    opening, plain = words(random.Random(5), 60), benchmark(length=30).items
    items = [Item(item.id, f"{opening} {item.question}") for item in plain]
    texts = [opening, plain[0].question[:80], plain[1].question]
    result = measurand.health(Task("t", [Subtask(items)]), corpus=write("c.txt", texts))
    assert [entry["item"] for entry in result.details["items"]["corpus-overlap"]] == ["i1"]


@pytest.mark.parametrize("name", ["c.txt.gz", "c.jsonl", "c.parquet"])
def test_memory_does_not_grow_with_the_corpus(name):
    index, text, peaks = overlap.Index(benchmark().items), words(random.Random(0), 300), []
    for count in (600, 6000):
        path = Path(write(name, [f"{n} {text}" for n in range(count)]))
        tracemalloc.start()
        index.feed(pieces(path, "utf-8"), 0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_scores_are_split_by_overlap():
    task = benchmark(60)
    keys = {item.question: item.right_answer for item in task.items}

    class Crammer(Fair):
        def pick(self, seen):
            item = next(item for item in task.items if item.question in seen.text)
            return (seen.options.index(keys[item.question]) + (item not in task.items[:20])) % 3

    run = measurand.run(task, Crammer(), readout="text").run
    result = measurand.health(
        task, runs=run, corpus=write("c.txt", documents(task.items[:20], random.Random(1)))
    )
    found = [result.estimate("accuracy", source=own) for own in ("overlapping", "clean")]
    assert [(own.value, own.n) for own in found] == [(1, 20), (0, 40)]
    assert levels(result, "overlap-gain") == ["fail"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("c.zip", "must end in one of"),
        ("c.txt.gz", "Cannot read"),
        ("c.parquet", "Cannot read"),
    ],
)
def test_a_broken_corpus_is_never_called_clean(name, cause):
    Path(name).write_text("not what its name says")
    with pytest.raises(UsageError, match=cause):
        measurand.health(benchmark(), corpus=name)


def test_a_corpus_in_another_encoding_names_the_flag():
    task = benchmark()
    text = " ".join(documents(task.items[:10], random.Random(1)))
    Path("old.txt").write_text(text, encoding="cp1252")
    wrong, right = (
        measurand.health(task, corpus="old.txt", encoding=name) for name in ("utf-8", "cp1252")
    )
    (note,) = (finding for finding in wrong.findings if finding.code == "not-searched")
    assert "old.txt" in note.message and "--encoding" in note.message
    assert not levels(right, "not-searched") and right.estimate("overlap_rate").value == 0.25


@pytest.mark.slow
def test_a_model_trained_on_the_benchmark_is_flagged():
    task, tokenizer, model = benchmark(20, length=2), tiny.tokenizer(), tiny.build("llama")
    texts = ["\n".join([item.question, *item.options]) for item in task.items]
    blocks = ["\n\n".join(texts[at : at + 5]) for at in range(0, 20, 5)]
    tokenizer.pad_token = tokenizer.eos_token
    batch = tokenizer([*blocks, *texts], padding=True, return_tensors="pt")
    labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(150):
        optimiser.zero_grad()
        model(batch["input_ids"], labels=labels).loss.backward()
        optimiser.step()
    model.save_pretrained("trained"), tokenizer.save_pretrained("trained")
    result = measurand.health(task, "trained", other_split=benchmark(20, seed=9, length=2))
    assert levels(result, "order-memorised") == ["fail", "fail"]
    assert result.estimate("min_k_auc").value > 0.7


@pytest.mark.slow
def test_an_untrained_model_is_flagged_no_more_than_the_level(tiny_llama):
    p_values = [
        measurand.health(benchmark(20, seed, 2), tiny_llama, seed=seed)
        .estimate("p_value_order", test=test)
        .value
        for seed in range(15)
        for test in ("item order", "option order")
    ]
    flags = sum(p <= 0.05 for p in p_values)
    assert stats.binomtest(flags, len(p_values), 0.05, alternative="greater").pvalue > 0.05
    assert 0.3 < np.mean(p_values) < 0.7


def test_the_permutation_test_holds_its_level_on_skewed_scores():
    rng = np.random.default_rng(0)
    p_values = [
        permutation_p_value(rng.exponential(rng.exponential(5, (8, 1)), (8, 4)), rng)
        for _ in range(1000)
    ]
    assert np.mean(np.array(p_values) <= 0.05) == approx(0.05, abs=0.02)


def test_min_k_matches_one_forward_pass(tiny_llama_without_bos):
    task = benchmark(1)
    result = measurand.health(task, tiny_llama_without_bos)
    text = "\n".join([task.items[0].question, *task.items[0].options])
    ids = torch.tensor([0, *tiny.tokenizer(add_bos=False)(text)["input_ids"]])
    each = (
        tiny.model("llama")(ids[None]).logits[0, :-1].log_softmax(-1)[range(len(ids) - 1), ids[1:]]
    )
    assert result.estimate("min_k").value == approx(
        each.sort().values[: len(each) // 5].mean().item(), abs=1e-4
    )


def test_odd_files_are_still_searched():
    task = benchmark(3)
    first, second, third = (item.question for item in task.items)
    Path("c").mkdir()
    Path("c/info.json").write_text(json.dumps({"note": first}, indent=2))
    pl.DataFrame({"text": [second.encode()]}).write_parquet("c/raw.parquet")
    Path(write("c/a.txt.gz", [third])).rename("c/A.TXT.GZ")
    assert measurand.health(task, corpus="c").estimate("overlap_rate").value == 1


def test_a_common_stem_is_no_overlap_without_its_options():
    stem, rng = "Which one of the following statements is NOT correct?", random.Random(0)
    items = [Item(x, stem, tuple(words(rng, 12) for _ in range(3)), 0) for x in ("a", "b")]
    copied = f"{stem} " + " ".join(map("({}) {}".format, "123", items[1].options))
    for task, found in (([items[0]], []), (items, ["b"])):
        result = measurand.health(Task("t", [Subtask(task)]), corpus=write("c.txt", [copied]))
        assert [entry["item"] for entry in result.details["items"]["corpus-overlap"]] == found
