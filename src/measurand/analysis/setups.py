"""A run's set-up: all but the model that can move its score."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from measurand.analysis.thoughts import THOUGHT
from measurand.core.hashes import digest
from measurand.core.phrases import shortened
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
MOST_CHARACTERS = 60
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
    facts["by_task"] = {
        task["name"]: {name: task[name] for name in TASK_FACTS if task[name] is not None}
        | {name: setup[f"{name}_by_task"].get(task["name"]) for name in ("shots", "system")}
        for task in manifest["tasks"]
    }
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


def facts_on(facts: Mapping[str, Any], tasks: Sequence[str]) -> dict[str, Any]:
    """The facts as they stand on some of a run's tasks, whatever its other tasks had."""
    own = [facts["by_task"][task] for task in tasks if task in facts.get("by_task", ())]
    narrowed = {name: fact for name, fact in facts.items() if name != "by_task"}
    for name in (*TASK_FACTS, "shots", "system") if own else ():
        narrowed.pop(name, None)
        if values := [task[name] for task in own if name in task]:
            narrowed[name] = values[0] if values.count(values[0]) == len(values) else values
    return narrowed


def named_differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    """In the facts that both have. A model whose thinking is off is like one that has none."""
    return [
        f"{name} is {short(fact)} against {short(theirs[name])}"
        for name, fact in ours.items()
        if name in theirs
        and fact != theirs[name]
        and (name != "thinking" or "on" in (fact, theirs[name]))
    ]


def short(fact: object) -> str:
    return shortened(repr(fact), MOST_CHARACTERS)
