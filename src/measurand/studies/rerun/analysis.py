"""Does the same run happen again? Two manifests and two tables, row by row."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from measurand.analysis.doubt import IS_TIMED_OUT
from measurand.analysis.estimates import By, estimate, per_item, rate, split
from measurand.analysis.pairing import PROMPT, STATED, with_flips
from measurand.analysis.setups import TASK_FACTS
from measurand.core.hashes import digest
from measurand.core.phrases import counted
from measurand.core.records import Analysis, Estimate, Finding, Level, Role, Run, Status
from measurand.session.study import Study
from measurand.stats.intervals import mean_difference

KEYS = ["model", "task", "readout", *PROMPT]
# Batching alone moves a log probability by less than this in float32.
LOGPROB_NOISE = 1e-3
_KEPT = ("stated", "status", "score", "response", "logprobs", "prompt", "messages")


def analyse(study: Study, before: Run, run: Run) -> Analysis:
    """`study` is that of the repeated command, whose analysis may add the columns to compare."""
    repeated = study.analyse(run)
    manifest = {**run.manifest, **repeated.facts}
    table = run.observations if repeated.observations is None else repeated.observations
    was, now = _environment(before.manifest), _environment(manifest)
    if "model" not in before.manifest:
        # A gate's record of 78af239 says less. Its frozen protocol vouches for the models' files.
        was = {what: value for what, value in was.items() if "chat template" not in what}
        now = {what: now.get(what) for what in was}
    environment = [
        {"what": what, "was": was.get(what), "now": now.get(what)}
        for what in was | now
        if was.get(what) != now.get(what)
    ]
    old = _under_new_names(before, table)
    keys = list(
        dict.fromkeys([*KEYS, *(x for x in manifest["factors"] if x in old and x != "chat")])
    )
    pairs = _paired(old, table, keys)
    estimates = list[Estimate]()
    findings = [_environment_finding(environment, manifest.get("model", {}))]
    for by, rows in split(table, "model", "task", "readout"):
        both = pairs.filter(**by)
        estimates += _estimates(both, by, rows["role"][0])
        findings.append(_finding(both, rows.height, old.filter(**by).height, by))
    findings += (finding for finding in repeated.findings if finding.code == "incomplete")
    moved = pairs.filter(pl.col("flip") | pl.col("reworded"))
    changes = moved.select(*keys, "flip", "response_was", was="stated_was", now="stated").to_dicts()
    details = {
        name: repeated.details[name] for name in ("setup", "counts") if name in repeated.details
    }
    changed = pl.int_range(table.height, eager=True).is_in(moved["row"].to_list())
    return replace(
        repeated,
        estimates=estimates,
        findings=findings,
        details=details | {"environment": environment, "changed": changes},
        observations=table.with_columns(changed=changed),
    )


def _under_new_names(before: Run, new: pl.DataFrame) -> pl.DataFrame:
    """A model or a file that has moved may go by another name."""
    old = before.observations
    for column in ("model", "task"):
        was, now = (x.sort("trial")[column].unique(maintain_order=True) for x in (old, new))
        if len(was) == len(now):
            old = old.with_columns(pl.col(column).replace(was, now))
    return old


def _environment(manifest: Mapping[str, Any]) -> dict[str, Any]:
    facts = {"platform": manifest["platform"], **manifest["versions"]}
    models = manifest.get("models", {})
    if len(models) < 2 and "join" not in manifest:
        models = {"": manifest.get("model") or next(iter(models.values()))}
    for name, model in models.items():
        described = {x: model.get(x) for x in ("revision", "device", "dtype")}
        described["routing headers and query"] = model.get("routing", "")[:12] or None
        described["endpoint file"] = model.get("endpoint_hash", "")[:12] or None
        described["chat template"] = digest(model.get("chat_template"))[:12]
        files = model.get("weights_hash") or model.get("fingerprint")
        if model.get("in_memory"):
            described["model version"] = model.get("version")
        elif files and "base_url" not in model:
            described["model files"] = files[:12]
        facts |= {f"{x} of {name}" if name else x: value for x, value in described.items()}
    server = manifest.get("setup", {}).get("server") or {}
    facts |= {f"the server's {name}": value for name, value in server.items()}
    for number, task in enumerate(manifest.get("tasks", ()), start=1):
        facts[f"data of task {number}"] = task["data_hash"][:12]
        facts |= {f"{name} of task {number}": task.get(name) for name in ("version", *TASK_FACTS)}
    for number, content in enumerate(manifest.get("files", {}).values(), start=1):
        facts[f"input file {number}"] = content[:12]
    return facts


def _environment_finding(changes: list[dict[str, Any]], model: Mapping[str, Any]) -> Finding:
    if not changes:
        served = "base_url" in model
        seen = "What the server says of itself" if served else "The model's files, the device"
        message = f"{seen}, the data and the libraries are the same."
        if not model:
            message = "The saved responses, the data and the libraries are the same."
        elif model.get("in_memory"):
            message = "The data and the libraries are the same. A model in memory may not be."
        return Finding("environment-changed", "pass", {}, message)
    named = "; ".join(f"{c['what']} was {c['was']}, and is {c['now']}" for c in changes)
    return Finding("environment-changed", "warn", {}, f"Since the run: {named}.")


def _paired(old: pl.DataFrame, new: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    # A study that asks one prompt several times has its rows paired in the order of asking.
    added = (
        STATED,
        pl.col("trial").rank("ordinal").over(keys).alias("occurrence"),
        IS_TIMED_OUT.alias("timed_out"),
    )
    replied, on = pl.col("status") != Status.FAILED, [*keys, "occurrence"]
    before = old.with_columns(added).filter(replied).select(*on, *_KEPT, "timed_out")
    after = new.with_row_index("row").with_columns(added).filter(replied)
    pairs = after.join(before, on=on, suffix="_was", nulls_equal=True, maintain_order="left")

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
        # A comparison that timed out in either run has no score to differ.
        regraded=differs("score") & ~pl.col("timed_out") & ~pl.col("timed_out_was"),
        gap=pl.Series(gaps, dtype=pl.Float64).clip(upper_bound=1e300),
    )


def _estimates(pairs: pl.DataFrame, by: By, role: Role) -> Iterator[Estimate]:
    if role not in ("document", "state"):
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
    if flips or reworded:
        seen.append("The report lists the rows that changed.")
    return Finding("not-reproduced", level, by, " ".join([opening, *seen]))
