"""Sampling, constraints, prefills and perplexity, on a tiny model."""

import math
from collections import Counter
from itertools import combinations
from pathlib import Path

import polars as pl
import pytest
import torch
from scipy import stats

import measurand
from measurand.backends.local.choosing import Draft, extend
from measurand.backends.local.jobs import GenerateJob
from measurand.backends.local.windows import rolling_jobs
from measurand.stats.sampling import pass_at_k
from tests import tiny
from tests.fakes import Fair, Says, questions


def observed(*arguments, **options):
    return pl.read_parquet(measurand.run(*arguments, **options).run / "observations.parquet")


def drawn(logits, count=3000, **options):
    drafts = [Draft(0, GenerateJob((1,), 1, seed=str(n), **options)) for n in range(count)]
    extend(drafts, torch.tensor(logits).repeat(count, 1))
    return Counter(draft.tokens[0] for draft in drafts)


def test_samples_follow_the_tempered_distribution_and_its_nucleus():
    logits = [0.0, 2.0, -math.inf, 1.0]
    counts, weights = drawn(logits, temperature=2.0), [1, math.e, math.e**0.5]
    expected = [3000 * weight / sum(weights) for weight in weights]
    assert stats.chisquare([counts[0], counts[1], counts[3]], expected).pvalue > 0.01
    # The probabilities are 0.09, 0.67, 0 and 0.24.
    assert set(drawn(logits, 300, temperature=1.0, top_p=0.7)) == {1, 3}
    assert set(drawn(logits, 300, temperature=1.0, top_p=0.6)) == {1}


def test_samples_depend_on_the_seed_and_not_on_the_batch_or_the_path(tiny_llama):
    def texts(**options):
        shared = {"temperature": 1.0, "repeats": 3, "max_tokens": 6, "cache": False}
        return observed(questions(count=3), tiny_llama, **shared, **options)["response"].to_list()

    first = texts()
    assert len(set(first)) == 9 and first == texts(engine="plain")
    assert first[:3] == texts(limit=1) and first != texts(seed=1)


def test_pass_at_k_is_the_mean_over_all_draws():
    for right, k in ((0, 2), (1, 1), (2, 3), (5, 4)):
        draws = list(combinations([True] * right + [False] * (6 - right), k))
        assert pass_at_k(6, right, k) == pytest.approx(sum(map(any, draws)) / len(draws))


@pytest.mark.parametrize("engine", ["tree", "plain"])
def test_constrained_writes_the_likeliest_label_and_nothing_else(tiny_llama, engine):
    options = {"readout": "first-token,constrained", "chat": False, "engine": engine}
    table = observed(questions(count=8), tiny_llama, **options)
    ranked, written = (table.filter(readout=name) for name in ("first-token", "constrained"))
    assert written["response"].to_list() == [f" {label}" for label in ranked["label"]]


def test_a_constrained_reply_may_begin_a_longer_one():
    draft = Draft(0, GenerateJob((1,), 9, frozenset({0}), allowed=((2,), (2, 3), (4,))))
    for row in ([9.0, 9, 1, 9, 0], [1.0, 9, 9, 2, 9]):
        extend([draft], torch.tensor([row]))
    assert (draft.outcome.tokens, draft.outcome.finish) == ([2, 3], "stop")


def test_a_prefill_opens_every_reply():
    measurand.run(
        questions(count=2),
        model := Says(lambda _: "A)"),
        readout="text",
        shots=1,
        prefill="It is (",
    )
    assert [m.content for m in model.asked[0].context if m.role == "assistant"] == [
        "It is (B",
        "It is (",
    ]


def test_chain_of_thought_reads_the_conclusion():
    model = Says(lambda _: " A seems close.\n\nBut no.\nAnswer: B")
    result = measurand.run(questions(count=4), model, chain_of_thought=True, chat=False)
    assert model.asked[0].context.endswith("Answer: Let's think step by step.")
    assert "\n\n" not in model.asked[0].stop
    assert result.estimate("accuracy").value == 0.25


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeats": 3}, "--temperature"),
        ({"stride": 3}, "--stride needs --readout perplexity"),
        ({"unconditional": True}, "needs --readout likelihood"),
        ({"chain_of_thought": True, "readout": "first-token"}, "after the reasoning"),
        ({"chain_of_thought": True, "shots": 1}, "worked solutions"),
        ({"readout": "perplexity", "chat": True}, "Leave --chat out"),
        ({"kind": "text", "readout": "first-token"}, "Use --readout text"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(options, message):
    with pytest.raises(measurand.UsageError, match=message):
        measurand.run(questions(), Fair(), **options)


def test_each_normalisation_ranks_by_its_own_length():
    from measurand.backends.protocol import Scored

    # Per option: the log probability, its tokens, and the log probability with no context.
    table = {"a": (-3, 1, -3), "bbbbbbbb": (-8, 1, -8), "日本語語": (-9, 1, -9)}
    table |= {"dd": (-10, 9, -10), "e": (-11, 1, -30)}
    model = Fair()
    model.reply = lambda r: Scored(
        table[r.continuation.strip()][0 if r.context else 2],
        table[r.continuation.strip()][1],
        False,
    )
    items = [measurand.Item(str(n), "?", tuple(table), n) for n in range(5)]
    task = measurand.Task("t", [measurand.Subtask(items)])
    found = observed(task, model, readout="likelihood", unconditional=True)
    names = ["score", "score_norm", "score_bytes", "score_tokens", "score_unconditional"]
    assert [found[name].arg_max() for name in names] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("length", "window", "stride"), [(10, 4, 4), (10, 4, 1), (3, 8, 5), (23, 7, 3)]
)
def test_windows_are_lm_evals(length, window, stride):
    from lm_eval.utils import get_rolling_token_windows

    tokens = tuple(range(1, length + 1))
    expected = get_rolling_token_windows(list(tokens), 0, window, window - stride + 1)
    jobs = rolling_jobs(0, tokens, window=window, stride=stride)
    assert [(list(job.fed), list(job.continuation)) for job in jobs] == list(expected)


def test_perplexity_of_a_text_file_is_the_models_own_loss(tiny_llama):
    text = "Which number, my café friend, comes next?"
    Path("book.txt").write_text(text, encoding="utf-8")
    tokens = torch.tensor([tiny.tokenizer().encode(text)])
    loss = tiny.model("llama")(tokens, labels=tokens).loss.item()
    total = loss * (tokens.shape[1] - 1)
    result = measurand.run("book.txt", tiny_llama)
    assert {found.name: found.value for found in result.estimates} == pytest.approx(
        {
            "word_perplexity": math.exp(total / 7),
            "byte_perplexity": math.exp(total / 42),
            "token_perplexity": math.exp(loss),
            "bits_per_byte": total / 42 / math.log(2),
        },
        rel=1e-3,
    )
    assert [finding.code for finding in result.findings] == ["perplexity-units", "chat-model"]
    (extent,) = measurand.run("book.txt", tiny_llama, window=8, stride=2).details["perplexity"]
    assert (extent["window"], extent["stride"], extent["tokens"]) == (8, 2, tokens.shape[1] - 1)
    with pytest.raises(measurand.UsageError, match="would skip text"):
        measurand.run("book.txt", tiny_llama, window=8, stride=9)
