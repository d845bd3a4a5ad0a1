"""How long a report takes to open and search, with 50,000 observations or 5,000 long thoughts."""

import random
import shutil
import statistics
import sys
import tempfile
import time

from playwright.sync_api import sync_playwright

import measurand
from measurand.backends.protocol import (
    Backend,
    Distribution,
    Generate,
    Generated,
    NextToken,
    Scored,
)

# With every default factor and readout, this many items of MMLU give just over 50,000 rows.
ITEMS, TRIES = 520, 5
WORDS = ["".join(random.Random(n).choices("etaoinshrdlu", k=5)) for n in range(5000)]
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


class Wordy(Backend):
    """Follows each answer with sixty words of its own, so that responses do not repeat."""

    name = fingerprint = "wordy"
    has_chat_template = True

    def answer(self, requests):
        rng = random.Random(0)
        for index, request in enumerate(requests):
            if isinstance(request, NextToken):
                reply = Distribution(tuple(-2 - rng.random() for _ in request.labels), "A")
            elif isinstance(request, Generate):
                text = f"{rng.choice('ABCD')}. {' '.join(rng.choices(WORDS, k=60))}"
                reply = Generated(rng.choice(request.allowed or [text]), "end")
            else:
                reply = Scored(-20 * rng.random(), 4, False)
            yield [(index, reply)]


def thinker(prompt: str) -> str:
    rng = random.Random(str(prompt))
    return f"<think>{' '.join(rng.choices(WORDS, k=5000))}</think>The answer is A."


def main(case: str) -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        options = {"shots": 5, "sample": ITEMS, "cache": False, "out": folder}
        if case == "thoughts":
            result = measurand.run("mmlu", thinker, **options | {"shots": 0, "sample": 5000})
        else:
            result = measurand.audit("mmlu", Wordy(), **options)
        report = result.run / "report.html"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        opening, searching = [], []
        for _ in range(TRIES):
            page = browser.new_page()
            started = time.perf_counter()
            page.goto(report.as_uri())
            page.wait_for_selector(".row")
            opening.append(time.perf_counter() - started)
            count, started = page.inner_text("#count"), time.perf_counter()
            page.fill("#search", "following")
            assert page.inner_text("#count") != count
            searching.append(time.perf_counter() - started)
            page.close()
        print(f"{count.split(' of ')[1]}, {report.stat().st_size / 1e6:.1f} MB")
        for name, times in (("open", opening), ("search", searching)):
            print(f"{name}: median {statistics.median(times):.2f} s, most {max(times):.2f} s")


if __name__ == "__main__":
    for case in sys.argv[1:] or ("audit", "thoughts"):
        main(case)
