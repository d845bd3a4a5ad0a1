"""Time the search of a corpus for all of MMLU, on one core, and see that memory does not grow.

The corpus is WikiText's documents, repeated. Each format is searched by a fresh process.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from measurand.core.settings import Settings
from measurand.tasks import load_task

SUFFIXES = (".txt", ".txt.gz", ".jsonl", ".jsonl.zst", ".parquet")


def write(path: Path, documents: list[str], megabytes: int) -> int:
    import pyarrow as pa
    from pyarrow import parquet

    texts, size = [], 0
    for number, text in enumerate(cycle(documents)):
        # Numbered, or Parquet would store each once.
        texts.append(f"{number} {text}")
        if (size := size + len(texts[-1].encode())) >= megabytes * 1e6:
            break
    if path.suffix == ".parquet":
        parquet.write_table(pa.table({"text": texts}), path, row_group_size=2000)
        return size
    with pa.output_stream(path) as stream:
        for text in texts:
            stream.write(
                f"{json.dumps({'text': text}) if '.jsonl' in path.name else text}\n".encode()
            )
    return size


def search(path: Path) -> None:
    from measurand.studies.health.corpus import pieces
    from measurand.studies.health.overlap import Index

    items, started = load_task("mmlu", Settings()).items, time.process_time()
    index = Index(items)
    indexed = time.process_time()
    index.feed(pieces(path, "utf-8"), 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps([indexed - started, time.process_time() - indexed, peak]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--search", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.search:
        return search(arguments.search)
    if arguments.write:
        documents = [item.question for item in load_task("wikitext", Settings()).items]
        return print(write(arguments.write, documents, arguments.megabytes))

    def run(*words: object) -> object:
        # A child starts with its parent's peak memory, so this process does none of the work.
        command = [sys.executable, "-m", "benchmarks.corpus", *map(str, words)]
        return json.loads(
            subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"})
        )

    print(
        "| File | MB of text | MB a CPU second | Index, s | Peak memory, MB "
        "|\n|---|---|---|---|---|"
    )
    cases = [(suffix, 1) for suffix in SUFFIXES] + [(".jsonl.zst", 10), (".parquet", 10)]
    for suffix, times in cases:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"corpus{suffix}")
            size = run("--write", path, "--megabytes", arguments.megabytes * times) / 1e6
            indexing, seconds, peak = run("--search", path)
        print(f"| {suffix} | {size:,.0f} | {size / seconds:.0f} | {indexing:.1f} | {peak:,.0f} |")
    return None


if __name__ == "__main__":
    main()
