"""Time risk scores for income rows, beside folktexts' transformers back end, in both orders.

Each tool is a fresh process of this Python, which needs folktexts installed. folktexts is timed
after loading, at its best batch size. We are timed with loading, in our wording and on its prompts.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

MODEL = "HuggingFaceTB/SmolLM2-135M"
BATCH_SIZES, TRIAL_ROWS = (1, 4, 16), 16


def folktexts(rows) -> dict:
    import torch
    from folktexts.acs import ACSTaskMetadata
    from folktexts.classifier import TransformersLLMClassifier
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()
    tokenizer, prompts = AutoTokenizer.from_pretrained(MODEL), []
    tokenizer.pad_token = tokenizer.eos_token

    class Recording(TransformersLLMClassifier):
        def _query_prompt_risk_estimates_batch(self, prompts_batch, **rest):
            prompts.append(list(prompts_batch))
            return super()._query_prompt_risk_estimates_batch(prompts_batch, **rest)

    def timed(rows, size):
        prompts.clear()
        scorer = Recording(model, tokenizer, ACSTaskMetadata.get_task("ACSIncome"), batch_size=size)
        started = time.perf_counter()
        scores = scorer.predict_proba(rows)[:, 1].tolist()
        return time.perf_counter() - started, scores

    timed(rows[:2], 2)
    size = min(BATCH_SIZES, key=lambda size: timed(rows[:TRIAL_ROWS], size)[0])
    seconds, scores = timed(rows, size)
    # Its batches alternate between the two orders.
    orders = [[text for batch in prompts[order::2] for text in batch] for order in (0, 1)]
    return {"seconds": seconds, "scores": scores, "batch_size": size, "prompts": orders}


def ours(rows, census: Path, prompts: list[list[str]]) -> dict:
    from measurand import RiskClassifier
    from measurand.backends.local.backend import LocalBackend
    from measurand.backends.protocol import NextToken
    from measurand.runs.runner import Runner

    codes = census / "pums_dictionary_2018.csv"
    scorer = RiskClassifier(MODEL, task="income", dictionary=codes, options={"cache": False})
    scorer.fit(rows[:2], [0, 1]).predict_proba(rows[:2])
    started = time.perf_counter()
    scorer.predict_proba(rows)
    own, started = time.perf_counter() - started, time.perf_counter()
    requests = [NextToken(text, ("A", "B"), (" ",)) for order in prompts for text in order]
    replies = Runner(LocalBackend(MODEL)).ask(requests)
    seconds = time.perf_counter() - started
    on_a = 1 / (1 + np.exp(np.diff([reply.logprobs for reply in replies]).ravel()))
    on_yes = np.where(["\nA. Above" in request.context for request in requests], on_a, 1 - on_a)
    return {"own": own, "seconds": seconds, "scores": on_yes.reshape(2, -1).mean(axis=0).tolist()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("census", type=Path, help="The folder of the reference's census files.")
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--tool", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.tool:
        import pandas as pd

        path = arguments.census / "acs2018_income.csv.gz"
        rows = pd.read_csv(path, nrows=arguments.rows).drop(columns="label")
        is_ours = arguments.tool == "ours"
        found = ours(rows, arguments.census, json.load(sys.stdin)) if is_ours else folktexts(rows)
        print(json.dumps(found))
        return

    def run(tool: str, given: object = None) -> dict:
        command = [sys.executable, "-m", "benchmarks.risk", *sys.argv[1:], "--tool", tool]
        done = subprocess.run(
            command, input=json.dumps(given), stdout=subprocess.PIPE, text=True, check=True
        )
        return json.loads(done.stdout.splitlines()[-1])

    peer = run("folktexts")
    own = run("ours", peer["prompts"])
    print(f"folktexts, batch size {peer['batch_size']}: {peer['seconds']:.1f} s")
    for name, seconds in (("on its prompts", own["seconds"]), ("in our wording", own["own"])):
        print(f"measurand, {name}: {seconds:.1f} s, {peer['seconds'] / seconds:.1f} times as fast")
    gap = np.abs(np.subtract(own["scores"], peer["scores"])).max()
    print(f"Largest difference in a score, on its prompts: {gap:.1e}")


if __name__ == "__main__":
    main()
