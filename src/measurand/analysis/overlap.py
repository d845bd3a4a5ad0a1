"""How closely whole responses resemble their references: exact match, token F1, BLEU and chrF."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from measurand.analysis.estimates import By, clusters_of, estimate, rate
from measurand.answers.languages import UNSPACED
from measurand.answers.thinking import without_thinking
from measurand.answers.words import has_no_spaces, same_tokens, token_f1
from measurand.core.records import Estimate
from measurand.stats.intervals import bootstrap_of_sums


def analyse_overlap(replied: pl.DataFrame, by: By) -> Iterator[Estimate]:
    rows = replied.filter(
        pl.col("kind").is_in(["text", "reference"]), pl.col("answers").list.len() > 0
    )
    if rows.is_empty():
        return
    texts = [without_thinking(response) or "" for response in rows["response"]]
    rows = rows.with_columns(text=pl.Series(texts))
    for name, measure in (("exact_match", same_tokens), ("token_f1", token_f1)):
        values = [float(measure(*pair)) for pair in rows.select("text", "answers").iter_rows()]
        yield rate(name, by, rows.with_columns(v=pl.Series(values)), pl.col("v"))
    if (references := rows.filter(kind="reference")).height:
        yield from _corpus_scores(references, by)


def reference_overlap(rows: pl.DataFrame) -> pl.Series:
    """Each row's token F1, where its item is graded by resemblance to references."""
    values = [
        token_f1(without_thinking(text) or "", answers)
        if kind == "reference" and answers and text is not None
        else None
        for kind, text, answers in rows.select("kind", "response", "answers").iter_rows()
    ]
    return pl.Series(values, dtype=pl.Float64)


def bleu_tokenizer(references: str) -> str:
    """sacrebleu's default, unless the references are in a script with no spaces between words.

    Its tokenizers for Japanese and Korean need MeCab, and it has none for Thai.
    """
    if not has_no_spaces(references):
        return "13a"
    n_han = len(re.findall("[\u3400-\u9fff]", references))
    n_other = len(re.findall(f"[{UNSPACED}]", references)) - n_han
    return "zh" if n_han > 9 * n_other else "char"


def _corpus_scores(rows: pl.DataFrame, by: By) -> Iterator[Estimate]:
    from sacrebleu.metrics import BLEU, CHRF

    streams = list(zip_longest(*rows["answers"].to_list()))
    _, firsts, owners = np.unique(rows["item"].to_numpy(), return_index=True, return_inverse=True)
    clusters = clusters_of(rows[firsts])
    tokenizer = bleu_tokenizer(" ".join(rows["answers"].explode()))
    labels = {"bleu": by if tokenizer == "13a" else {**by, "tokenizer": tokenizer}, "chrf": by}
    for name, metric in (("bleu", BLEU(tokenize=tokenizer)), ("chrf", CHRF())):
        # sacrebleu's own bootstrap draws segments, and repeats of an item are one item.
        counts = np.array(metric._extract_corpus_statistics(rows["text"].to_list(), streams))
        per_item = np.zeros((owners.max() + 1, counts.shape[1]), int)
        np.add.at(per_item, owners, counts)
        interval = bootstrap_of_sums(
            per_item,
            partial(_corpus_score, metric),
            rng=np.random.default_rng(0),
            clusters=clusters,
        )
        yield estimate(name, labels[name], interval)


def _corpus_score(metric: Any, sums: NDArray[Any]) -> float:
    return float(metric._compute_score_from_stats(sums.tolist()).score)
