import csv
from pathlib import Path

import numpy as np

NAMES = [
    *("[a]b", "*star*", "a_b & 50% #1 $x$ {y} ~z^2", r"\input{x}\\", "a|b `c` <b>d</b>", '"q"--x'),
    *("Müller", "Muller", "Łódź ñ", "通义千问", "文心一言", "\U0001f999", "\U0001f600", "Гига"),
    *("\u0391", "A", "\u03bc", "\u00b5", "=SUM(1)", "1. one", "_x_ @me www.a.org", "&amp;"),
    *(f"/home/lab/experiments/{x}/a-very-long-name-that-goes-on-and-on/merged" for x in "ab"),
]


def score_table(path, shares, *, tasks=("quiz",), count=40):
    """A file for each task. By its name, a model is right on the first `share` of the items."""
    Path(path).mkdir(exist_ok=True)
    files = [Path(path, f"{task}.csv") for task in tasks]
    for number, file in enumerate(files):
        rights = np.arange(count)[:, None] < np.array(list(shares.values())) * count - number % 3
        with file.open("w", newline="", encoding="utf-8") as stream:
            rows = ([f"t{number}q{n}", *map(int, row)] for n, row in enumerate(rights))
            csv.writer(stream).writerows([["id", *shares], *rows])
    return files


def oddly_named(tasks=("quiz",)):
    return score_table("odd", {x: 0.9 - n / 40 for n, x in enumerate(NAMES)}, tasks=tasks)
