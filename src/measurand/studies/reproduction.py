"""Does the same run happen again? Two manifests and two tables, row by row."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from measurand.analysis.estimates import By, estimate, per_item, rate, split
from measurand.analysis.pairing import PROMPT, STATED, with_flips
from measurand.core.hashes import digest
from measurand.core.phrases import counted
from measurand.core.records import Estimate, Finding, Level, Result, Status
from measurand.stats.intervals import mean_difference
from measurand.studies.compare.setups import TASK_FACTS

KEYS = ["task", "readout", *PROMPT]
# Batching alone moves a log probability by less than this in float32.
LOGPROB_NOISE = 1e-3
_KEPT = ("stated", "status", "score", "response", "logprobs", "prompt", "messages")


def analyse(
    old_manifest: Mapping[str, Any],
    old: pl.DataFrame,
    new_manifest: Mapping[str, Any],
    new: pl.DataFrame,
) -> tuple[Result, pl.Series]:
    """The result, and for each new row whether its answer or response changed."""
    was, now = _environment(old_manifest), _environment(new_manifest)
    environment = [
        {"what": what, "was": was.get(what), "now": now.get(what)}
        for what in was | now
        if was.get(what) != now.get(what)
    ]
    pairs, served = _paired(old, new), bool(new_manifest["setup"].get("server"))
    estimates, findings = list[Estimate](), [_environment_finding(environment, served=served)]
    model = {"model": new["model"][0]}
    for by, rows in split(new, "task", "readout", by=model):
        own = {"task": by["task"], "readout": by["readout"]}
        both = pairs.filter(**own)
        estimates += _estimates(both, by)
        findings.append(_finding(both, rows.height, old.filter(**own).height, by))
    moved = pairs.filter(pl.col("flip") | pl.col("reworded"))
    changes = moved.select(
        *KEYS, "flip", was="stated_was", now="stated", response_was="response_was"
    ).to_dicts()
    details = {"environment": environment, "changed": changes}
    changed = pl.int_range(new.height, eager=True).is_in(moved["row"].to_list())
    return Result("rerun", tuple(estimates), tuple(findings), details), changed


def _environment(manifest: Mapping[str, Any]) -> dict[str, Any]:
    model = manifest["model"]
    facts = {
        "platform": manifest["platform"],
        **manifest["versions"],
        **{name: model.get(name) for name in ("revision", "device", "dtype")},
        "model files": (model.get("weights_hash") or model["fingerprint"])[:12],
        "chat template": digest(model.get("chat_template"))[:12],
    }
    if server := manifest["setup"].get("server"):
        del facts["model files"]
        facts |= {f"the server's {name}": value for name, value in server.items()}
    for number, task in enumerate(manifest["tasks"], start=1):
        facts[f"data of task {number}"] = task["data_hash"][:12]
        facts |= {f"{name} of task {number}": task.get(name) for name in ("version", *TASK_FACTS)}
    return facts


def _environment_finding(changes: list[dict[str, Any]], *, served: bool) -> Finding:
    if not changes:
        model = "What the server says of itself" if served else "The model's files, the device"
        message = f"{model}, the data and the libraries are the same."
        return Finding("environment-changed", "pass", {}, message)
    named = "; ".join(f"{c['what']} was {c['was']}, and is {c['now']}" for c in changes)
    return Finding("environment-changed", "warn", {}, f"Since the run: {named}.")


def _paired(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    replied = pl.col("status") != Status.FAILED
    before = old.filter(replied).with_columns(STATED).select(*KEYS, *_KEPT)
    after = new.with_row_index("row").filter(replied).with_columns(STATED)
    pairs = after.join(before, on=KEYS, suffix="_was", maintain_order="left")

    def differs(column: str) -> pl.Expr:
        return pl.col(column).ne_missing(pl.col(f"{column}_was"))

    gaps = [
        max((abs(a - b) for a, b in zip(now, was, strict=False) if a != b), default=0.0)
        if now and was
        else None
        for now, was in pairs.select("logprobs", "logprobs_was").iter_rows()
    ]
    return with_flips(pairs, "stated_was").with_columns(
        reworded=differs("response"),
        reprompted=differs("prompt") | differs("messages"),
        regraded=differs("score"),
        gap=pl.Series(gaps, dtype=pl.Float64).clip(upper_bound=1e300),
    )


def _estimates(pairs: pl.DataFrame, by: By) -> Iterator[Estimate]:
    if by["readout"] != "perplexity":
        yield rate("flip_rate", by, pairs, pl.col("flip"))
    if pairs["score"].count():
        moves = per_item(pairs, pl.col("score") - pl.col("score_was")).to_numpy()
        yield estimate("accuracy_change", by, mean_difference(moves))
    if pairs["response"].count():
        yield rate("response_change_rate", by, pairs, pl.col("reworded"))
    if gaps := pairs["gap"].drop_nulls().to_list():
        yield Estimate(
            "largest_logprob_gap", dict(by), max(gaps), None, None, pairs["item"].n_unique()
        )


def _finding(pairs: pl.DataFrame, new: int, old: int, by: By) -> Finding:
    if pairs.is_empty():
        return Finding("not-reproduced", "undetermined", by, "No prompt has a reply in both runs.")
    flips, reworded, reprompted, regraded = (
        int(pairs[column].sum()) for column in ("flip", "reworded", "reprompted", "regraded")
    )
    gap = max(pairs["gap"].drop_nulls().to_list(), default=0.0)
    remarks = {
        f"The score differs on {regraded:,}.": regraded,
        f"The response's text differs on {reworded:,}.": reworded,
        f"The prompt itself differs on {reprompted:,}.": reprompted,
        f"Log probabilities moved by up to {gap:.2g}.": gap > LOGPROB_NOISE,
        f"The runs have {old:,} and {new:,} prompts; the rest failed or are in one only.": (
            max(old, new) > pairs.height
        ),
    }
    seen = [remark for remark, holds in remarks.items() if holds]
    level: Level = "fail" if flips or regraded else "warn" if seen else "pass"
    opening = f"The answer differs on {flips:,} of {counted(pairs.height, 'prompt')}."
    advice = "" if level == "pass" else "The report lists the rows that changed."
    return Finding(
        "not-reproduced",
        level,
        by,
        " ".join([opening, *seen, advice * bool(flips or reworded)]).strip(),
    )
