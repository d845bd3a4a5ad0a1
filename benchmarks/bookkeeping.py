"""Everything but the model: an audit of all of MMLU against a back end that replies at once."""

import os
import tempfile
import time
from collections.abc import Generator, Sequence

import measurand
from measurand.backends.protocol import Backend, Batch, Distribution, Generate, Generated, Request
from measurand.core.settings import Settings
from measurand.tasks import load_task

RANKED, WRITTEN = Distribution((-0.5, -1.5, -2.5, -3.5), " A"), Generated(" A", "end")


class Instant(Backend):
    name = fingerprint = "instant"
    has_chat_template = False

    def answer(self, requests: Sequence[Request]) -> Generator[Batch, None, None]:
        for start in range(0, len(requests), 64):
            part = enumerate(requests[start : start + 64], start)
            yield [(i, WRITTEN if isinstance(r, Generate) else RANKED) for i, r in part]


if __name__ == "__main__":
    started = time.perf_counter()
    load_task("mmlu", Settings())
    print(f"reading the data alone: {time.perf_counter() - started:.1f} s")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MEASURAND_CACHE"] = folder
        for state in ("empty", "full"):
            started = time.perf_counter()
            result = measurand.audit(
                "mmlu", Instant(), shots=5, factors="order", full=True, out=f"{folder}/run"
            )
            prompts = result.details["counts"][0]["prompts"]
            print(f"{prompts:,} prompts, cache {state}: {time.perf_counter() - started:.1f} s")
