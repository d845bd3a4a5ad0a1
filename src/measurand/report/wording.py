"""Sentences about a result that the terminal and the report share."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from measurand.core.phrases import counted, percent, shortened
from measurand.core.records import LEVELS, Estimate, Finding, Result
from measurand.report import gates


def title_text(result: Result) -> str:
    if "about" in result.details:
        return str(result.details["about"]["title"])
    if result.command == "compare":
        return " against ".join(run["run"] for run in result.details["runs"])
    if "decision" in result.details:
        return gates.title(result.details["protocol"], result.details["stage"])
    setup = result.details["setup"]
    return f"{setup['model']} on {', '.join(setup['tasks'])}"


def subtitle_text(result: Result) -> str:
    if "about" in result.details:
        return str(result.details["about"]["subtitle"])
    if result.command == "compare":
        return f"{result.details['metric']}, paired by item"
    if "decision" in result.details:
        return gates.subtitle(result.details["protocol"])
    repeated = f"A repeat of {result.details['rerun_of']}: " if "rerun_of" in result.details else ""
    return repeated + setup_text(result.details["setup"])


def setup_text(setup: Mapping[str, Any]) -> str:
    if "file" in setup:
        return (
            f"responses from {setup['file']}; their chat mode, system prompt and shots are unknown"
        )
    shots = f"{setup['shots']}-shot"
    if setup["shots"] is None:
        shots = ", ".join(f"{n}-shot on {task}" for task, n in setup["shots_by_task"].items())
    if setup["resample_shots"]:
        shots += ", drawn for each item"
    if short := setup["items_with_fewer_shots"]:
        shots += f" (fewer on {short:,} items)"
    system = "no system prompt given"
    if setup["system"]:
        system = f"system prompt {shortened(setup['system'])!r}"
    elif any(setup["system_by_task"].values()):
        system = "each task's own system prompt"
    parts = ["chat template" if setup["chat"] else "no chat template", system, shots]
    if setup["chain_of_thought"]:
        parts.append("chain of thought")
    if setup["prefill"]:
        parts.append(f"prefill {setup['prefill']!r}")
    if setup["temperature"]:
        drawn = f"temperature {setup['temperature']} and top-p {setup['top_p']}"
        parts.append(f"{setup['repeats']} sampled an item at {drawn}")
    if setup["dtype"]:
        parts.append(f"{setup['dtype']} on {setup['device']}")
    if server := setup.get("server"):
        parts += [f"thinking {server['thinking']}"] if server["thinking"] else []
        parts += [shortened(json.dumps(server["extra_body"]))] if server["extra_body"] else []
        parts.append(f"served at {server['url']}")
    return ", ".join(parts)


def score_lines(result: Result) -> list[str]:
    """Each model's accuracy on each task, by the text readout where there is one."""
    scores: dict[tuple[str, str], Estimate] = {}
    for found in result.estimates:
        if found.name == "accuracy" and len(found.by) == 3 and found.n:
            key = found.by["model"], found.by["task"]
            if key not in scores or found.by["readout"] == "text":
                scores[key] = found
    several = len({model for model, _ in scores}) > 1
    return [
        f"{f'{model} on ' if several else ''}{task}: accuracy {percent(found)} on "
        f"{counted(found.n, 'item')}, by the {found.by['readout']} readout."
        for (model, task), found in scores.items()
    ]


def cost_text(cost: Mapping[str, Any]) -> str:
    variants, readouts = sum(map(len, cost["variants"].values())), ", ".join(cost["readouts"])
    factors = [f"{factor} ({len(names)})" for factor, names in list(cost["variants"].items())[1:]]
    lines = [
        f"Items: {cost['items']:,} of {cost['of_items']:,}. Readouts: {readouts}.",
        f"Variants: {variants}, from {', '.join(['the baseline', *factors])}.",
        *skipped_lines(cost),
        requests_text(cost),
    ]
    if cost["cached"] < cost["requests"]:
        lines[-1] += " --factors and --sample change that."
    return "\n".join(lines)


def requests_text(cost: Mapping[str, Any]) -> str:
    text = f"Cost: {cost['requests']:,} requests, {cost['cached']:,} of them cached."
    if cost["cached"] < cost["requests"]:
        text += (
            f" About {round(cost['tokens_to_read'] + 50, -2):,} tokens to read, and at most "
            f"{cost['most_tokens_to_write']:,} to write."
        )
    if cost["assumed"]:
        text += " The server has not been probed, so every readout is taken to work."
    return text


def usage_lines(result: Result) -> list[str]:
    works = {"": result.details, " to the extractor": result.details.get("extractor", {})}
    sent = {
        whom: own["work"] for whom, own in works.items() if "requests_sent" in own.get("work", ())
    }
    return [_usage_text(work, whom) for whom, work in sent.items()]


def _usage_text(work: Mapping[str, Any], whom: str) -> str:
    retries = sum(work["retries"].values())
    text = f"Sent {counted(work['requests_sent'], 'request')}{whom}"
    text += f", {retries:,} of which had to be repeated" if retries else ""
    if work["prompt_tokens"] is not None:
        cached = f" ({work['cached_tokens']:,} from its cache)" if work["cached_tokens"] else ""
        text += (
            f". The server read {work['prompt_tokens']:,} tokens{cached} and wrote "
            f"{work['completion_tokens'] or 0:,}"
        )
    return f"{text}."


def skipped_lines(cost: Mapping[str, Any]) -> list[str]:
    return [
        f"Not varied: {factor}, which needs {need}." for factor, need in cost["skipped"].items()
    ]


def tally_text(findings: Sequence[Finding]) -> str:
    counts = Counter(finding.level for finding in findings)
    parts = [f"{counts[level]} {level}" for level in reversed(LEVELS) if counts[level]]
    return f"Findings: {', '.join(parts)}." if parts else "No check applies."


def gate_text(gate: Mapping[str, Any]) -> str:
    if gate["failed"]:
        return f"--fail-on: failed, on {', '.join(gate['failed'])}."
    unsure = f", though these did not pass: {', '.join(gate['not_passed'])}"
    return f"--fail-on: nothing failed{unsure if gate['not_passed'] else ''}."
