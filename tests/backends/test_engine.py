"""The tree and the plain path against one unpadded, uncached forward pass a token."""

from copy import copy
from dataclasses import replace
from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AfmoeConfig, AutoModelForCausalLM

from measurand.backends.local import forks, prefill
from measurand.backends.local import tree as tree_module
from measurand.backends.local.engine import Engine
from measurand.backends.local.jobs import GenerateJob, ScoreJob
from measurand.backends.local.sizes import Sizes
from measurand.core.errors import BackendError
from tests import tiny

ROOMY = Sizes(chunk=64, block=16, slots=8, slot_bytes=2**30)
# Few distinct tokens and common stems give deep sharing, duplicates and prefixes of one another.
pieces = st.lists(st.integers(2, 5), max_size=7).map(tuple)
nonempty = st.lists(st.integers(2, 5), min_size=1, max_size=5).map(tuple)
sizes = st.builds(
    Sizes,
    chunk=st.integers(1, 40),
    block=st.integers(1, 12),
    slots=st.integers(1, 5),
    slot_bytes=st.just(2**30),
    guesses=st.integers(0, 4),
)


@st.composite
def job_lists(draw):
    stems = draw(st.lists(st.tuples(pieces, pieces).map(lambda p: p[0] + p[1]), min_size=1))[:3]
    contexts = st.tuples(st.sampled_from(stems), pieces).map(lambda p: (p[0] + p[1]) or (2,))
    generate = st.builds(
        GenerateJob,
        contexts,
        st.integers(1, 6),
        st.sampled_from([frozenset(), frozenset(range(0, tiny.VOCABULARY, 4))]),
        st.sampled_from([None, lambda tokens: tokens[-1] % 5 == 0]),
    )
    score = st.builds(ScoreJob, contexts, nonempty, pieces)
    return draw(st.lists(score | generate, min_size=1, max_size=12))


@cache
def engine(name, tree):
    return Engine(tiny.model(name), tree=tree)


def outcomes(engine, jobs):
    pairs = [pair for done in engine.run(jobs) for pair in done]
    assert sorted(index for index, _ in pairs) == list(range(len(jobs)))
    return [outcome for _, outcome in sorted(pairs, key=lambda pair: pair[0])]


@torch.inference_mode()
def logprobs_after(model, context, written):
    """One row for the start of `written`, and one after each of its tokens."""
    if model.config.is_encoder_decoder:
        decoder = torch.tensor([[0, *written]])
        logits = model(torch.tensor([context]), decoder_input_ids=decoder).logits[0]
    else:
        logits = model(torch.tensor([[*context, *written]])).logits[0, len(context) - 1 :]
    return logits.log_softmax(-1)


def check(model, job, outcome):
    if isinstance(job, ScoreJob):
        rows = logprobs_after(model, job.context, job.continuation[:-1])
        expected = [row[token].item() for row, token in zip(rows, job.continuation, strict=True)]
        assert outcome.logprobs == pytest.approx(expected, abs=1e-4)
        others = rows[-1, list(job.alternatives)].tolist()
        assert outcome.alternatives == pytest.approx(others, abs=1e-4)
        chosen = outcome.top_tokens
    else:
        chosen = outcome.tokens
        rows = logprobs_after(model, job.context, chosen[:-1])
        ends = [
            token in job.end_tokens or bool(job.stops and job.stops([token])) for token in chosen
        ]
        assert not any(ends[:-1]) and len(chosen) <= job.max_tokens
        assert ends[-1] or len(chosen) == job.max_tokens
        assert (outcome.finish == "length") == (not ends[-1])
    for row, token in zip(rows, chosen, strict=True):
        assert row.max() - row[token] < 1e-4


@pytest.mark.parametrize(
    "name",
    [
        x if x in ("llama", "lfm2") else pytest.param(x, marks=pytest.mark.slow)
        for x in tiny.CONFIGS
    ],
)
@settings(max_examples=20, deadline=None, derandomize=True)
@given(jobs=job_lists(), sizes=sizes, sharing=st.sampled_from([1, 12, 2048]))
def test_both_paths_match_single_passes(name, jobs, sizes, sharing):
    if name == "longrope":
        # Cached decoding across the switch of frequencies differs from a fresh pass by design.
        jobs = [j for j in jobs if isinstance(j, ScoreJob) or not 10 < len(j.context) <= 16]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tree_module, "WORTHWHILE_SHARING", sharing)
        patch.setattr(forks, "WORTHWHILE", sharing)
        results = []
        for tree in (True, False):
            engine(name, tree).sizes = sizes
            results.append(outcomes(engine(name, tree), jobs))
    for job, fast, slow in zip(jobs, *results, strict=True):
        check(tiny.model(name), job, fast)
        check(tiny.model(name), job, slow)
        if isinstance(job, ScoreJob):
            assert fast.logprobs == pytest.approx(slow.logprobs, abs=1e-4)


@pytest.mark.parametrize("name", tiny.CONFIGS)
def test_the_tree_is_taken_wherever_it_is_right(name):
    off_the_tree = dict.fromkeys(("bloom", "t5", "mamba", "lfm2", "qwen3_5"), 0)
    expected = (off_the_tree | {"longrope": 16}).get(name, float("inf"))
    assert engine(name, True).support.longest == expected


def test_the_plain_path_says_why(caplog):
    outcomes(Engine(tiny.model("t5")), [ScoreJob((2, 3), (4,))])
    assert "plain path: it is an encoder-decoder" in caplog.text


def test_a_model_that_mixes_tokens_outside_attention_is_caught():
    model = tiny.build("llama")
    model.model.layers[0].mlp.register_forward_hook(lambda _, __, out: out.cumsum(dim=1))
    assert "disagreed" in Engine(model).support.reason


def test_no_token_is_computed_twice():
    stem = tuple(range(2, 42))
    jobs = [ScoreJob((*stem, last), (7, 8)) for last in (50, 51, 52)]
    jobs += [GenerateJob((*stem, last), 3) for last in (50, 51, 52)]
    fresh = Engine(tiny.model("llama"), sizes=ROOMY)
    outcomes(fresh, jobs)
    # The stem; per branch its own token, the first of the continuation and two generated ones.
    assert fresh.tokens_computed == 40 + 3 * (1 + 1 + 2)


def test_finished_sequences_leave_the_batch():
    jobs = [GenerateJob((2, 3), 20), GenerateJob((4, 5), 2)]
    fresh = Engine(tiny.model("llama"), sizes=ROOMY)
    outcomes(fresh, jobs)
    assert fresh.tokens_computed == 4 + 19 + 1


def limit_memory(model, *, tokens, after=0):
    calls = []

    def hook(_, inputs):
        calls.append(1)
        if len(calls) > after and inputs[0].shape[:2].numel() > tokens:
            raise torch.OutOfMemoryError("pretend")

    model.model.layers[1].mlp.register_forward_pre_hook(hook)


def test_running_out_of_memory_halves_the_work_and_loses_nothing():
    jobs = [ScoreJob(tuple(range(first, 60)), (3, 4)) for first in range(2, 8)]
    jobs += [GenerateJob(tuple(range(first, 30)), 4) for first in range(2, 8)]
    squeezed = Engine(tiny.build("llama"), sizes=ROOMY)
    limit_memory(squeezed.model, tokens=10, after=2)
    for job, outcome in zip(jobs, outcomes(squeezed, jobs), strict=True):
        check(tiny.model("llama"), job, outcome)
    assert squeezed.sizes.chunk == 8


def test_memory_too_small_for_anything_is_an_error():
    squeezed = Engine(tiny.build("llama"), sizes=ROOMY)
    limit_memory(squeezed.model, tokens=0)
    with pytest.raises(BackendError, match="Out of memory"):
        outcomes(squeezed, [ScoreJob((2, 3), (4,))])


def test_a_sequence_that_overflows_does_not_spoil_its_neighbours():
    model = tiny.build("llama")
    spoiled = Engine(model, sizes=ROOMY)
    with torch.no_grad():
        model.model.embed_tokens.weight[9] = torch.nan
    jobs = [GenerateJob((2, first, 4, 4), 3) for first in (3, 9, 20)]
    jobs += [ScoreJob((2, first), (4,)) for first in (3, 20)]
    results = outcomes(spoiled, jobs)
    assert results[1].finish == "invalid"
    for index in (0, 2, 3, 4):
        check(model, jobs[index], results[index])


def test_a_model_that_takes_a_view_of_attentions_output_can_write():
    shape = {**tiny.SHAPE, "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8}
    model = AutoModelForCausalLM.from_config(AfmoeConfig(**shape)).eval()
    jobs = [GenerateJob((2, 3), 3), GenerateJob((4, 5), 3)]
    for job, outcome in zip(jobs, outcomes(Engine(model), jobs), strict=True):
        check(model, job, outcome)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llama", "gemma2", "gpt2"])
@settings(max_examples=15, deadline=None, derandomize=True)
@given(jobs=job_lists(), sizes=sizes, room=st.integers(1, 80), said=nonempty)
def test_later_turns_match_single_passes_whatever_was_kept(name, jobs, sizes, room, said):
    fresh = copy(engine(name, True))
    fresh.sizes = replace(sizes, kept_bytes=room * fresh.support.token_bytes)
    for _ in range(3):
        jobs = [replace(x, goes_on=True) if isinstance(x, GenerateJob) else x for x in jobs]
        done = list(zip(jobs, outcomes(fresh, jobs), strict=True))
        for job, outcome in done:
            check(tiny.model(name), job, outcome)
        jobs = [
            replace(job, context=(*job.context, *getattr(outcome, "tokens", ()), *said))
            for job, outcome in done
        ]


@pytest.mark.parametrize(("room", "computed"), [(100, 6), (20, 27), (0, 46)])
def test_a_later_turn_computes_only_what_is_new_or_found_no_room(room, computed):
    fresh = Engine(tiny.model("llama"), sizes=ROOMY)
    fresh.sizes = replace(ROOMY, kept_bytes=room * fresh.support.token_bytes)
    first = GenerateJob(tuple(range(2, 41)), 3, goes_on=True)
    (reply,) = outcomes(fresh, [first])
    assert fresh.tokens_computed == 39 + 2
    outcomes(fresh, [replace(first, context=(*first.context, *reply.tokens, 7, 8, 9))])
    # The reply's last token, the user's three and two generated ones.
    assert fresh.tokens_computed - 41 == computed


def test_a_walk_that_was_cut_short_keeps_nothing():
    model = tiny.build("llama")
    fresh = Engine(model, sizes=replace(ROOMY, kept_bytes=2**20))
    job = GenerateJob(tuple(range(2, 41)), 3, goes_on=True)
    outcomes(fresh, [replace(job, context=(2, 3))])
    hook = model.model.layers[0].register_forward_hook(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        outcomes(fresh, [job])
    hook.remove()
    check(model, job, *outcomes(fresh, [job]))


@pytest.mark.parametrize("name", ["lfm2", "qwen3_5"])
def test_a_hybrid_model_computes_a_shared_prefix_once(name):
    stem = tuple(range(2, 102))
    jobs = [ScoreJob((*stem, last, 3), (lead,)) for last in (50, 51, 52) for lead in (7, 8)]
    jobs += [GenerateJob((*stem, *[9] * length), 4) for length in (1, 3)]
    fresh = Engine(tiny.model(name), sizes=ROOMY)
    for job, outcome in zip(jobs, outcomes(fresh, jobs), strict=True):
        check(tiny.model(name), job, outcome)
    # The stem; two tokens for each pair of leads; the replies' prompts, and three tokens of each.
    assert fresh.tokens_computed == 100 + 3 * 2 + (1 + 3) + 2 * 3


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_scan_that_starts_afresh_is_caught_however_faint_its_state(dtype):
    assert not Engine(tiny.build("mamba").to(dtype)).support.can_fork


def test_a_recurrent_layer_that_forgets_its_cache_is_caught():
    model = tiny.build("lfm2")

    def forget(_, args, kwargs):
        return args, kwargs | {"cache": None}

    model.model.layers[0].conv.register_forward_pre_hook(forget, with_kwargs=True)
    assert not Engine(model).support.can_fork


@pytest.mark.parametrize("name", ["llama", "gemma2"])
@pytest.mark.parametrize("temperature", [0, 0.15])
def test_guessing_ahead_saves_passes_and_changes_no_reply(name, temperature):
    model, passes, replies = tiny.build(name), [], []
    # So few tokens are likely that the model repeats itself.
    model.lm_head.register_forward_hook(lambda _, __, x: x - 99 * (torch.arange(x.shape[-1]) > 3))
    model.register_forward_hook(lambda *_: passes.append(1))
    jobs = [GenerateJob((9, n, 7), 60, temperature=temperature, seed=str(n)) for n in (4, 5)]
    for guesses in (0, 7):
        fresh = Engine(model, sizes=replace(ROOMY, guesses=guesses))
        passes.clear()
        replies.append((outcomes(fresh, jobs), len(passes)))
    assert replies[0][0] == replies[1][0] and replies[1][1] < replies[0][1] == 60


@settings(max_examples=15, deadline=None, derandomize=True)
@given(jobs=job_lists(), sizes=sizes)
def test_a_gpus_causal_kernel_gives_what_the_mask_gives(jobs, sizes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prefill, "has_causal_kernel", lambda _: True)
        engine("llama", True).sizes = sizes
        for job, outcome in zip(jobs, outcomes(engine("llama", True), jobs), strict=True):
            check(tiny.model("llama"), job, outcome)


def test_one_long_prompt_needs_no_mask_where_there_is_a_causal_kernel(monkeypatch):
    fresh = Engine(tiny.model("llama"), sizes=ROOMY)
    monkeypatch.setattr(prefill, "has_causal_kernel", lambda _: True)
    monkeypatch.delattr(prefill.Block, "mask")
    job = ScoreJob(tuple(range(2, 300)), (3,))
    check(tiny.model("llama"), job, *outcomes(fresh, [job]))
