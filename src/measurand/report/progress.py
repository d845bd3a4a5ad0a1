"""A progress bar with the time left, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from measurand.report.text import inert

LOG_EVERY_SECONDS = 30


def announce(message: str) -> None:
    Console(stderr=True).print(inert(message))


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """Nothing shows until the first call. A log file gets a line now and then, and no bar."""
    console = Console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("requests, time left"),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        # Redrawing takes the interpreter from the model, and replies come in bursts.
        refresh_per_second=2,
        speed_estimate_period=300,
        disable=not (console.is_terminal or console.is_jupyter),
    )
    task = bar.add_task("")
    logged = time.monotonic()

    def report(done: int, total: int) -> None:
        nonlocal logged
        description = "Asking the model" if done else "Loading the model"
        bar.update(task, completed=done, total=total, description=description)
        bar.start()
        if bar.disable and time.monotonic() - logged > LOG_EVERY_SECONDS:
            logged, left = time.monotonic(), bar.tasks[0].time_remaining
            estimate = f", about {left:,.0f} s left" if left else ""
            console.print(f"{done:,} of {total:,} requests{estimate}", highlight=False)

    try:
        yield report
    finally:
        if not bar.disable:
            bar.stop()
