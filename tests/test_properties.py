"""What must hold for any input. The draws are seeded, so a failure repeats."""

import csv
import io
import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx

from measurand import Item, Style, UsageError
from measurand.answers.grading import read_answer
from measurand.answers.probability import read_probability
from measurand.core.records import Prompt, Reading, Status
from measurand.core.settings import Settings
from measurand.files.tables import read_table
from measurand.prompts.render import Variant
from measurand.readouts.first_token import FirstToken
from measurand.runs.observations import tabulate
from measurand.runs.runner import Trial
from measurand.stats import distributions, rankings, risk
from measurand.stats.intervals import bounded_mean, mean_difference
from measurand.stats.paired import holm
from measurand.tasks import load_task

seeded = settings(
    max_examples=150, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
FRUIT = ("apple", "banana", "cherry", "damson", "elderberry")
COLUMNS = ["id", "question", "answer"]
cells = st.one_of(
    st.sampled_from(["007", "NA", "None", "1.50", "1,5", "=1+1"]),
    st.text("ab1 ,;|\t\n\"'é中", min_size=1, max_size=12).map(str.strip).filter(bool),
)
rows = st.lists(st.lists(cells, min_size=3, max_size=3), min_size=1, max_size=6)
pieces = st.sampled_from(
    [
        *FRUIT,
        *"ABCD.,()*$%-/\n ",
        "Answer: ",
        "not ",
        "\\boxed{",
        "}",
        "<think>",
        "</think>",
        "12",
        "0.5",
        "Probability:",
    ]
)
responses = st.one_of(st.text(max_size=40), st.lists(pieces, max_size=14).map("".join))
shares = st.lists(st.floats(0, 1), min_size=1, max_size=40).map(np.array)


@seeded
@given(
    rows, st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]), st.booleans(), st.booleans()
)
def test_a_table_reads_back_however_it_was_saved(rows, separator, ending, marked, titled):
    stream = io.StringIO()
    writer = csv.writer(stream, delimiter=separator, lineterminator=ending)
    writer.writerows(
        [["Quiz"], []] * titled + [[f" {c.upper()}" for c in COLUMNS], *rows, [""] * 3]
    )
    Path("t.csv").write_bytes(stream.getvalue().encode("utf-8-sig" if marked else "utf-8"))
    Path("t.json").write_text(json.dumps([dict(zip(COLUMNS, row, strict=True)) for row in rows]))
    for name in ("t.csv", "t.json"):
        table = read_table(Path(name), expected=COLUMNS)
        assert [[table.text(row, table.column(c)) for c in COLUMNS] for row in table.rows] == rows


@seeded
@given(
    st.sampled_from(["csv", "json", "jsonl", "xlsx", "parquet", "csv.gz", "yaml", "toml"]),
    st.one_of(
        st.binary(max_size=60),
        st.lists(
            st.sampled_from(["question", "options", "answer", "A", "B", "1", *'",:;|{}[]\n ']),
            max_size=30,
        ).map(lambda parts: "".join(parts).encode()),
    ),
)
def test_any_bytes_give_items_or_a_message(suffix, content):
    Path(f"t.{suffix}").write_bytes(content)
    with suppress(UsageError):
        assert load_task(f"t.{suffix}", Settings()).items


@pytest.mark.parametrize("kind", ["choice", "number", "text", "refusal"])
@seeded
@given(responses, st.booleans())
def test_any_response_gets_a_status_that_fits_its_answer(kind, response, cut_off):
    options = FRUIT[:4] if kind == "choice" else ()
    item = Item("1", "Which?", options, kind=kind, answers=() if options else ("12",))
    stated = read_answer(Variant().render(item, (), Style(), "asked"), response, cut_off=cut_off)
    if stated.status == Status.ANSWERED:
        assert stated.position in range(4) if options else stated.value is not None
    assert stated.status != Status.CUT_OFF or cut_off or stated.rule == "unfinished-thinking"
    assert not stated.span or 0 <= stated.span[0] <= stated.span[1] <= len(response)


@seeded
@given(responses)
def test_a_probability_is_from_zero_to_one(response):
    stated = read_probability(response)
    assert (stated.status == Status.ANSWERED) == (0 <= float(stated.value or -1) <= 1)


@seeded
@given(
    st.integers(0, 4),
    st.integers(0, 4),
    st.sampled_from(["letters", "digits", "unusual"]),
    st.integers(0, 4),
    st.sampled_from(["{label}", "The answer is {label}.", "{label}. {text}", "{text}"]),
)
def test_an_option_is_read_back_under_any_order_and_labels(order, shift, alphabet, option, form):
    variant = Variant(order, shift=shift, alphabet=alphabet)
    prompt = variant.render(Item("1", "Which?", FRUIT), (), Style(), "asked")
    label = prompt.labels[prompt.order.index(option)]
    assert f"\n{label}. {FRUIT[option]}\n" in prompt.context
    stated = read_answer(prompt, form.format(label=label, text=FRUIT[option]))
    assert prompt.order[stated.position] == option


@settings(seeded, max_examples=40)
@given(st.permutations(range(5)), st.integers(0, 4))
def test_the_table_undoes_any_permutation(order, target):
    prompt = Prompt("", Item("1", "", FRUIT, target), tuple("ABCDE"), tuple(order))
    reading = Reading(Status.ANSWERED, order.index(2), logprobs=tuple(-1.0 * i for i in order))
    (row,) = tabulate(["m"], [Trial("t", {}, prompt, FirstToken())], [reading]).to_dicts()
    assert (row["answer"], row["logprobs"], row["score"]) == (2, [0, -1, -2, -3, -4], target == 2)


@seeded
@given(shares)
def test_intervals_hold_their_mean_and_mirror(values):
    found, mirrored, wider = (
        bounded_mean(values),
        bounded_mean(1 - values),
        bounded_mean(values, alpha=0.01),
    )
    assert 0 <= wider.low <= found.low + 1e-12 and found.low <= found.value <= found.high <= 1
    assert (mirrored.low, mirrored.high) == approx((1 - found.high, 1 - found.low), abs=1e-9)
    up, down = mean_difference(values), mean_difference(-values)
    assert up.low < up.high and (down.low, down.high) == approx((-up.high, -up.low))


@seeded
@given(shares)
def test_holm_keeps_the_order_and_never_lowers(values):
    adjusted = np.array(holm(values.tolist()))
    assert (adjusted >= values).all() and (
        np.diff(adjusted[np.lexsort((adjusted, values))]) >= 0
    ).all()


@seeded
@given(st.lists(st.tuples(st.integers(0, 9), st.booleans()), min_size=2, max_size=30))
def test_auc_counts_pairs_and_ranks_sum_up(pairs):
    scores, labels = np.array(pairs, float).T
    wins = [(a > b) + (a == b) / 2 for a, one in pairs for b, other in pairs if one and not other]
    assert risk.auc(scores, labels).value == (approx(np.mean(wins)) if wins else None)
    assert rankings.ranks(scores).sum() == len(pairs) * (len(pairs) + 1) / 2


@seeded
@given(st.lists(st.tuples(*[st.integers(1, 99)] * 2), min_size=2, max_size=8))
def test_distances_obey_pinskers_inequality(counts):
    p, q = (own / own.sum() for own in np.array(counts, float).T)
    apart = distributions.total_variation(p, q)
    assert distributions.kl_bits(p, q) * np.log(2) >= 2 * apart**2 - 1e-12
    assert 1 - apart - 1e-12 <= distributions.alignment(p, q, np.arange(len(p), dtype=float)) <= 1
