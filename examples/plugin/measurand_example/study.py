"""measurand coin: does a model call a fair coin evenly?"""

from dataclasses import replace

import polars as pl

from measurand import Finding, Result
from measurand.extend import (
    MODEL_SETTINGS,
    Analysis,
    Answer,
    ExitStatus,
    Item,
    ModelLike,
    Run,
    Session,
    Study,
    View,
    command,
    default_view,
    rate,
)

SIDES = ("Heads", "Tails")


def analyse(run: Run) -> Analysis:
    calls = run.observations.filter(status="answered")
    heads = rate("heads", {"model": run.manifest["model"]["name"]}, calls, pl.col("answer") == 0)
    findings = []
    if missing := run.observations.height - calls.height:
        findings.append(Finding("no-call", "warn", {}, f"{missing} prompts got no call."))
    verdict = "unknown" if not heads.n else "fair" if heads.low <= 0.5 <= heads.high else "biased"
    return Analysis([heads], findings, {"verdict": verdict})


def view(result: Result) -> View:
    verdict = result.details["verdict"]
    level = {"fair": "pass", "biased": "fail"}.get(verdict, "undetermined")
    return replace(
        default_view(result),
        answer=Answer(level, [f"The model's calls are {verdict}."]),
        status=ExitStatus.CHECK_FAILED if level == "fail" else ExitStatus.OK,
    )


@command(
    Study("coin", analyse, view),
    example="measurand coin -m openai-community/gpt2",
    settings=MODEL_SETTINGS,
    asks=True,
)
def coin(session: Session, model: ModelLike, *, tosses: int = 20) -> Result:
    """Say whether a model calls heads as often as tails.

    Args:
        model: The model that calls.
        tosses: How many. Each is asked with the sides in both orders.
    """
    caller = session.open(model)
    trials = []
    for toss in range(1, tosses + 1):
        item = Item(str(toss), f"Call toss number {toss}.", SIDES)
        trials += caller.trials("coin", item, rotation=0) + caller.trials("coin", item, rotation=1)
    session.describe("a fair coin", "in both orders")
    session.ask(caller, trials)
    return session.finish()
