"""A run's set-up: all but the model that can move its score."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from measurand.analysis.thoughts import THOUGHT
from measurand.core.hashes import digest
from measurand.core.records import BASELINE, Run
from measurand.runs.thoughts import THOUGHT_BUDGET

# What a manifest says of each task that can move its score.
TASK_FACTS = ("kinds", "max_tokens", "stop", "own_grader")
# A comparison that cannot see these says so.
ESSENTIAL = ("chat", "system", "shots", "dtype")
_STATED = (
    *(*ESSENTIAL, "device", "resample_shots", "prefill", "chain_of_thought"),
    *("temperature", "top_p", "repeats"),
)
_SETTINGS = ("seed", "window", "engine", "extractor")
_HELPERS = ("extractor", "matcher")
_OF_A_FILE = ("grading", "tokens_column")


def with_observed(setup: Mapping[str, Any], observations: pl.DataFrame) -> dict[str, Any]:
    if "file" in setup:
        return dict(setup)
    baseline = observations.filter(variant=BASELINE)
    fewer = pl.col("shots") < pl.col("task").replace_strict(setup["shots_by_task"], default=0)
    with_fewer = baseline.filter(fewer, pl.col("role") != "document")
    observed: dict[str, Any] = {
        "chat": baseline["chat"].any(),
        "items_with_fewer_shots": with_fewer.select("task", "item").n_unique(),
    }
    # The replies say more than a template or a probe.
    telling = baseline.filter(pl.col("response").is_not_null(), role="response")
    if not setup.get("server"):
        # A local model's thought comes with every readout.
        telling = baseline.filter(pl.col("status") != "failed")
    if telling.select(THOUGHT.any()).item():
        observed["thinking"] = "on"
    elif telling.height and setup.get("thinking") == "on":
        observed["thinking"] = "off"
    if server := setup.get("server"):
        observed["server"] = server | {
            "models": baseline["served_model"].drop_nulls().unique().sort().to_list(),
            "fingerprints": baseline["server_fingerprint"].drop_nulls().unique().sort().to_list(),
        }
    return {**setup, **observed}


def is_before_thinking(setup: Mapping[str, Any]) -> bool:
    """Whether it is the first release's, which gave no budget to a thought and missed some."""
    return "template_arg" not in setup


def facts_of(run: Run) -> dict[str, Any]:
    manifest = run.manifest
    facts: dict[str, Any] = {"grading": "measurand's rules"}
    helpers = {x: name for x in _HELPERS if (name := manifest.get("scored_with", {}).get(x))}
    if "settings" not in manifest:
        return (
            facts
            | helpers
            | {name: x for name, x in manifest["setup"].items() if name in _OF_A_FILE}
        )
    setup = manifest["setup"]
    facts |= {name: setup[name] for name in _STATED} | manifest["versions"]
    facts |= {name: manifest["settings"][name] for name in _SETTINGS}
    for name in TASK_FACTS:
        values = [task[name] for task in manifest["tasks"] if task[name] is not None]
        if values:
            facts[name] = values[0] if values.count(values[0]) == len(values) else values
    if manifest["study"] == "audit":
        facts["instruction"] = manifest["settings"]["instruction"]
    for name in ("shots", "system"):
        if len(set(setup[f"{name}_by_task"].values())) > 1:
            facts[name] = setup[f"{name}_by_task"]
    if matcher := manifest["settings"].get("matcher"):
        facts["matcher"] = matcher
    facts |= helpers
    if "tool_mode" in setup:
        facts |= {"tool_mode": setup["tool_mode"], "max_steps": manifest["settings"]["max_steps"]}
    # A folder of the first release does not say, but its replies do.
    observed = setup if "thinking" in setup else with_observed(setup, run.observations)
    thinking = observed.get("thinking")
    facts |= {"thinking": thinking, **{x: setup.get(x) for x in ("effort", "template_arg")}}
    if thinking == "on":
        default = 0 if is_before_thinking(setup) else THOUGHT_BUDGET
        facts["the budget for a thought"] = manifest["settings"]["max_tokens"] or default
    if server := setup.get("server"):
        # A server shows neither these nor its template.
        del facts["dtype"], facts["device"]
        facts |= {
            "thinking": thinking or server["thinking"],
            "extra_body": server["extra_body"],
        }
    elif setup["chat"]:
        facts["chat template"] = digest(manifest["model"].get("chat_template"))[:12]
    return facts
