"""Time each command at a usual size and at ten times that, with a fake model that answers at once.

Each case is a fresh process. Its inputs are made by another, and its imports are not counted.
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import measurand
from measurand.runs.outputs import read_outputs
from measurand.runs.votes import Votes
from measurand.voting.booth import Booth
from tests.fakes import Fair, Noisy, Says, questions
from tests.respondents import Respondent
from tests.studies.gate import scales

RNG = np.random.default_rng(0)


def table(name: str, **columns) -> None:
    pl.DataFrame(columns).write_csv(name)


def prose(count: int) -> list[str]:
    words = [f"w{n}" for n in range(3000)]
    return [" ".join(random.Random(n).choices(words, k=30)) for n in range(count)]


def two_runs(n: int) -> None:
    for name, model in (("a", Fair()), ("b", Noisy())):
        measurand.run(questions(count=n), model, out=name)


def responses(n: int) -> None:
    texts = [f"{text}. So it is {number % 3}." for number, text in enumerate(prose(n))]
    for name in "ab":
        table(
            f"{name}.csv",
            question=prose(n),
            answer="1",
            model=name,
            response=[name + t for t in texts],
        )


def votes(n: int) -> None:
    a = RNG.integers(20, size=n)
    b, winner = (a + RNG.integers(1, 20, n)) % 20, RNG.choice(["model_a", "model_b"], n)
    human = np.where(RNG.random(n) < 0.1, winner, "")
    table(
        "v.csv",
        model_a=[f"m{x}" for x in a],
        model_b=[f"m{x}" for x in b],
        winner=winner,
        human=human,
    )


def inventory(n: int) -> None:
    items, scales = [f"i{x}" for x in range(50)], np.arange(50) % 5
    table("i.csv", item=items, scale=[f"s{x}" for x in scales], key=[1, -1] * 25, text=prose(50))
    answers = 3 + RNG.normal(size=(n, 5))[:, scales] * ([1, -1] * 25) + RNG.normal(size=(n, 50))
    table("a.csv", **dict(zip(items, answers.clip(1, 5).round().T, strict=True)))


def scores(n: int) -> None:
    table(
        "s.csv",
        score=(x := RNG.random(n).round(4)),
        label=RNG.random(n) < x,
        group=RNG.integers(4, size=n),
    )


def board(n: int) -> None:
    own = RNG.normal(size=(n, 1)) + RNG.normal(size=(n, 12))
    table("b.csv", model=[f"m{x}" for x in range(n)], **{f"t{t}": own[:, t] for t in range(12)})


def items(n: int) -> None:
    table("q.csv", question=prose(n), A=prose(n + 1)[1:], B="no", answer=["A", "B"] * (n // 2))


def fake() -> Respondent:
    return Respondent(lambda text, label, place, option: 1 + hash((text, option)) % 5)


def quiz(n: int) -> None:
    questions(count=n)


def finished_run(n: int) -> None:
    measurand.run(questions(count=n), Fair(), out="a")


def panel(n: int) -> list:
    return [scales.ideal(f"m{number}") for number in range(n)]


def voting(n: int) -> None:
    """Each vote with its ballot, and the leaderboard that the page then fetches."""
    outputs = read_outputs([Path("a.csv"), Path("b.csv")], sheet=None, encoding="utf-8")
    booth = Booth(outputs, Votes(Path("v.sqlite"), create=True))
    for number in range(n):
        voter = f"v{number // 50}"
        booth.vote(booth.ballot(voter)["id"], voter, ("model_a", "model_b", "tie")[number % 3])
        booth.leaderboard()


def chats(n: int) -> list[dict]:
    turns = [{"user": "Track order 7.", "expected_calls": "track(order=7)"}, {"user": "Thanks."}]
    tools = [{"name": "track", "parameters": {"type": "object"}, "result": "In Oslo"}]
    return [{"turns": [{"user": f"Hello {x}."}, *turns], "tools": tools} for x in range(n)]


def agent(messages: list[dict], tools: list[dict]) -> object:
    if "Track" in messages[-1]["content"]:
        return measurand.Reply(tool_calls=[{"name": "track", "arguments": {"order": 7}}])
    return "Done."


def three(n: int) -> None:
    measurand.run("questions.csv", {"fair": Fair(), "noisy": Noisy(), "says": Says(lambda _: "A")})


# The usual size and its unit, what makes the input, and the call.
CASES = {
    "run": (1000, "items", quiz, lambda n: measurand.run("questions.csv", Fair())),
    "audit": (100, "items", quiz, lambda n: measurand.audit("questions.csv", Fair(), sample=n)),
    "audit --settle": (
        200,
        "items",
        quiz,
        lambda n: measurand.audit("questions.csv", Noisy(), settle=True, factors="order,format"),
    ),
    "run, conversations": (
        200,
        "of three turns",
        lambda n: None,
        lambda n: measurand.run(chats(n), agent),
    ),
    "run, three models": (300, "items", quiz, three),
    "score": (1000, "responses", responses, lambda n: measurand.score("a.csv")),
    "compare": (1000, "items", two_runs, lambda n: measurand.compare(["a", "b"])),
    "report": (1000, "items", two_runs, lambda n: measurand.write_report(["a", "b"])),
    "rerun": (1000, "items", finished_run, lambda n: measurand.rerun("a", model=Fair())),
    "gate run": (
        2,
        "models",
        lambda n: scales.frozen(*panel(n)),
        lambda n: measurand.gate_run(scales.FILE, backends=panel(n)),
    ),
    "judge": (
        500,
        "pairs",
        responses,
        lambda n: measurand.judge(
            ["a.csv", "b.csv"], Says(lambda _: "Verdict: A"), mode="pairwise"
        ),
    ),
    "arena serve": (500, "votes", lambda n: responses(500), voting),
    "arena rate": (30_000, "votes", votes, lambda n: measurand.arena_rate("v.csv")),
    "debias": (
        3000,
        "rows",
        votes,
        lambda n: measurand.debias("v.csv", judge="winner", human="human"),
    ),
    "survey": (25, "questions", quiz, lambda n: measurand.survey("questions.csv", fake())),
    "personality -m": (
        25,
        "personas",
        inventory,
        lambda n: measurand.personality("i.csv", fake(), personas=n),
    ),
    "personality --answers": (
        1400,
        "sheets",
        inventory,
        lambda n: measurand.personality("i.csv", answers="a.csv"),
    ),
    "risk": (
        1000,
        "rows",
        scores,
        lambda n: measurand.risk("s.csv", fake(), question="Well?", sample=n),
    ),
    "calibration": (10_000, "rows", scores, lambda n: measurand.calibration("s.csv", by="group")),
    "rank": (100, "models", board, lambda n: measurand.rank("b.csv")),
    "rank --ordinal": (100, "models", board, lambda n: measurand.rank("b.csv", ordinal=True)),
    "health": (3000, "items", items, lambda n: measurand.health("q.csv")),
}


def measure(name: str, n: int) -> None:
    for public in measurand.__all__:
        getattr(measurand, public)
    before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    CASES[name][3](n)
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    print(json.dumps([time.perf_counter() - started, grown / 1024]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--make", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--measure", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.make or arguments.measure:
        (name,) = arguments.cases
        return (
            CASES[name][2](arguments.make) if arguments.make else measure(name, arguments.measure)
        )
    print(
        "| Command | Usual input | Seconds | At ten times | Added MB | At ten times "
        "|\n|---|---|---|---|---|---|"
    )
    for name in arguments.cases:
        (size, unit, *_), found = CASES[name], []
        for n in (size, 10 * size):
            with tempfile.TemporaryDirectory() as folder:
                own = {"MEASURAND_CACHE": folder, "PYTHONPATH": str(Path(__file__).parents[1])}
                for step in ("--make", "--measure"):
                    command = [sys.executable, "-m", "benchmarks.growth", name, step, str(n)]
                    printed = subprocess.check_output(command, cwd=folder, env=os.environ | own)
            found.append(json.loads(printed))
        (seconds, memory), (later, more) = found
        print(
            f"| `{name}` | {size:,} {unit} | {seconds:.1f} | {later:.1f} | {memory:.0f} | "
            f"{more:.0f} |",
            flush=True,
        )
    return None


if __name__ == "__main__":
    main()
