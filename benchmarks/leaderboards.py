"""Rank twelve real leaderboards beside benchbench, which this Python needs installed."""

import argparse
import io
import json
import signal
import time
from contextlib import redirect_stdout
from pathlib import Path

import pandas as pd
from benchbench.measures import cardinal, ordinal

import measurand

MOST_SECONDS = 10


def peer(path: Path, kind: str) -> tuple[float, float, float] | None:
    """Its two values and its seconds, if it ends in time."""
    table, started = pd.read_csv(path), time.perf_counter()
    signal.alarm(MOST_SECONDS)
    try:
        with redirect_stdout(io.StringIO()):
            module = cardinal if kind == "cardinal" else ordinal
            return *module.get_sensitivity(
                table, list(table.columns[1:])
            ), time.perf_counter() - started
    except KeyboardInterrupt:
        return None
    finally:
        signal.alarm(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="The tables, and their reference.json.")
    folder = parser.parse_args().folder
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    tables = json.loads((folder / "reference.json").read_text())["tables"]
    measurand.rank(folder / "vtab.csv")
    print(
        "| Table | Diversity | Sensitivity | Largest rank change | Seconds |\n|---|---|---|---|---|"
    )
    for name, known in tables.items():
        started = time.perf_counter()
        result = measurand.rank(folder / name, ordinal=known["kind"] == "ordinal")
        seconds, witnesses = time.perf_counter() - started, result.details["tables"][0]["witnesses"]
        theirs = [f"{known['published'][f'sensitivity_{x}']:.2f}*" for x in ("tau", "mrc")] + [
            f"over {MOST_SECONDS}"
        ]
        if found := peer(folder / name, known["kind"]):
            theirs = [f"{found[0]:.3f}", f"{found[1]:.3f}", f"{found[2]:.1f}"]
        ours = [
            f"{result.estimate(x).value:.3f}{' exact' * witnesses[x]['exact']}"
            for x in ("sensitivity", "max_rank_change")
        ]
        pairs = " | ".join(map("{} / {}".format, [*ours, f"{seconds:.2f}"], theirs))
        print(
            f"| {Path(name).stem} | {result.estimate('diversity').value:.3f} | {pairs} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
