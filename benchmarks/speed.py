"""Time measurand beside lm-eval on the same prompts, and check that their outputs agree.

Each measurement is a fresh process. Where a row has a target, we run before and after lm-eval and
take the mean, so that a machine that drifts favours neither.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.rows import MODEL, ROWS, SAMPLED

HEADER = """\
| Row | After loading, s | Ratio | Target | Process, s | Peak MB | Tokens | Batch | Agreement |
|---|---|---|---|---|---|---|---|---|"""
LOGPROB_TOLERANCE = 1e-3
# A document's log probability is a float32 sum of thousands of terms.
RELATIVE_TOLERANCE = 1e-6
Measured = dict[str, Any]


def measure(spec: dict[str, Any]) -> Measured:
    with tempfile.TemporaryDirectory() as folder:
        report, log = Path(folder, "report.json"), Path(folder, "log")
        spec = {**spec, "report": str(report), "out": str(Path(folder, "run"))}
        started = time.perf_counter()
        with log.open("wb") as stream:
            process = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.worker", json.dumps(spec)],
                env={**os.environ, "MEASURAND_CACHE": folder},
                stdout=stream,
                stderr=stream,
            )
            _, process.returncode, usage = os.wait4(process.pid, 0)
        whole = time.perf_counter() - started
        if process.returncode:
            sys.exit(f"{spec['tool']} failed on {spec['row']}:\n{log.read_text()[-3000:]}")
        peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        measured: Measured = json.loads(report.read_bytes())
    batch = f" at batch size {spec['batch_size']}" if spec["tool"] == "lm-eval" else ""
    took = f"{measured['seconds']:.1f} s, {peak:,.0f} MB"
    print(f"{spec['row']}: {spec['tool']}{batch}: {took}", file=sys.stderr)
    return measured | {"whole": whole, "peak": peak, "batch_size": spec["batch_size"]}


def agreement(ours: Measured, theirs: Measured, *, sampled: bool) -> tuple[bool, str]:
    if ours["outputs"].keys() != theirs["outputs"].keys():
        return False, "the prompts differ"
    pairs = [
        pair
        for prompt, replies in theirs["outputs"].items()
        for pair in zip(ours["outputs"][prompt], replies, strict=True)
    ]
    if sampled:
        written = (sum(map(len, texts)) for texts in zip(*pairs, strict=True))
        return True, "{:,} / {:,} characters".format(*written)
    if isinstance(pairs[0][0], str):
        same = sum(a == b for a, b in pairs)
        return same == len(pairs), f"{same} of {len(pairs)} texts"
    close = all(abs(a - b) <= LOGPROB_TOLERANCE + RELATIVE_TOLERANCE * abs(b) for a, b in pairs)
    return close, f"within {max(abs(a - b) for a, b in pairs):.1e}"


def compare(name: str, arguments: argparse.Namespace, earlier: dict[str, Measured]) -> bool:
    row = ROWS[name]
    spec = {key: getattr(arguments, key) for key in ("model", "dtype", "device")}
    spec |= {"row": name, "limit": arguments.limit or row.limit, "batch_size": 1}
    runs = [measure(spec | {"tool": "measurand"})]
    # The audit is held against the single score that an earlier row has just timed.
    work = repr((row.task, row.shots, row.fixed_shots, row.limit, row.hybrid))
    if work not in earlier:
        sizes = arguments.batch_sizes or [row.batch_size]
        tried = [measure(spec | {"tool": "lm-eval", "batch_size": size}) for size in sizes]
        earlier[work] = min(tried, key=lambda measured: measured["seconds"])
        if row.target and not arguments.once:
            runs.append(measure(spec | {"tool": "measurand"}))
    theirs = earlier[work]
    ours = {key: fmean(run[key] for run in runs) for key in ("seconds", "whole", "peak", "tokens")}
    timed = "whole" if row.whole_process else "seconds"
    agrees, how = agreement(runs[0], theirs, sampled=row.options is SAMPLED)
    both = {
        key: f"{ours[key]:,.{digits}f} / {theirs[key]:,.{digits}f}"
        for key, digits in (("seconds", 1), ("whole", 1), ("peak", 0), ("tokens", 0))
    }
    ratio = f"{theirs[timed] / ours[timed]:.2f}x" + (" (process)" if row.whole_process else "")
    cells = [name, both["seconds"], ratio, f"{row.target}x" if row.target else "none"]
    cells += [both["whole"], both["peak"], both["tokens"], str(theirs["batch_size"]), how]
    print(f"| {' | '.join(cells)} |", flush=True)
    return agrees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"Default: all of {', '.join(ROWS)}")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--limit", type=int, help="Items a task, in place of the row's")
    parser.add_argument(
        "--batch-sizes", type=int, nargs="+", help="Try lm-eval at each, and keep the fastest"
    )
    parser.add_argument("--once", action="store_true", help="Do not run ours again afterwards")
    arguments = parser.parse_args()
    if strange := set(arguments.rows) - set(ROWS):
        parser.error(f"no row {strange.pop()}; choose from {', '.join(ROWS)}")
    print(f"{arguments.model}, {arguments.dtype} on {arguments.device}; measurand / lm-eval\n")
    print(HEADER, flush=True)
    earlier: dict[str, Measured] = {}
    differing = [name for name in arguments.rows or ROWS if not compare(name, arguments, earlier)]
    # In half precision lm-eval's own outputs move with its batch size.
    if differing and arguments.dtype == "float32":
        sys.exit(f"The outputs differ on: {', '.join(differing)}")


if __name__ == "__main__":
    main()
