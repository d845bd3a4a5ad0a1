"""How long a report of 50,000 observations takes to open, and to search, in headless Chromium."""

import random
import shutil
import statistics
import tempfile
import time

from playwright.sync_api import sync_playwright

import measurand
from benchmarks.bookkeeping import Instant
from measurand.backends.protocol import Generate, Generated

# With every default factor and readout, this many items of MMLU give just over 50,000 rows.
ITEMS, TRIES = 520, 5
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


class Wordy(Instant):
    """Follows each answer with sixty words of its own, so that responses do not repeat."""

    def answer(self, requests):
        rng = random.Random(0)
        words = ["".join(rng.choices("etaoinshrdlu", k=5)) for _ in range(5000)]
        for batch in super().answer(requests):
            yield [
                (index, Generated(f"{reply.text}. {' '.join(rng.choices(words, k=60))}", "end"))
                if isinstance(requests[index], Generate)
                else (index, reply)
                for index, reply in batch
            ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        options = {"shots": 5, "sample": ITEMS, "cache": False, "out": folder}
        report = measurand.audit("mmlu", Wordy(), **options).run / "report.html"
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
    main()
