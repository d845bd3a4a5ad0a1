"""Hold `health`'s list of likely wrong keys against the errors that people found in MMLU-Redux."""

import argparse
import tempfile
from pathlib import Path

import polars as pl

import measurand
from measurand.core.phrases import percent
from measurand.stats.intervals import bounded_mean

MODELS = [f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B")]
# Short questions, and enough errors to measure a precision on.
SUBJECTS = ["virology", "logical_fallacies", "human_sexuality"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("redux", type=Path, help="MMLU-Redux's test.jsonl.gz.")
    rows = pl.read_ndjson(parser.parse_args().redux).filter(pl.col("subject").is_in(SUBJECTS))
    rows = rows.with_row_index("id").with_columns(pl.col("id").cast(pl.String))
    with tempfile.TemporaryDirectory() as folder:
        task = Path(folder, "redux.jsonl")
        rows.select("id", "question", "choices", "answer").write_ndjson(task)
        given = {"answer_format": "from-0"}
        runs = [
            measurand.run(task, model, readout="first-token", out=f"{folder}/{n}", **given)
            for n, model in enumerate(MODELS)
        ]
        result = measurand.health(task, runs=[run.run for run in runs], **given)
    for model, run in zip(MODELS, runs, strict=True):
        print(f"{model}: accuracy {percent(run.estimate('accuracy'))}")
    errors = dict(rows.select("id", "error_type").iter_rows())
    ranked = [errors[entry["item"]] for entry in result.details["items"]["likely wrong keys"]]
    print("| Items | Any error | A wrong key |\n|---|---|---|")
    parts = {f"The first {n}": ranked[:n] for n in (10, 30, 60)} | {"All": list(errors.values())}
    for name, own in parts.items():
        shares = [e != "ok" for e in own], [e == "wrong_groundtruth" for e in own]
        print(
            f"| {name} (n = {len(own)}) |",
            " | ".join(percent(bounded_mean(s)) for s in shares),
            "|",
        )


if __name__ == "__main__":
    main()
