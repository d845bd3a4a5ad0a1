"""The value of one expression, worked out once, in a process that can be given up on.

An expression with variables has a value at each of five fixed points. Two that agree at all five,
to 50 significant digits, are taken to be the same.
"""

import atexit
import json
import os
import re
import subprocess
import sys
import threading
from dataclasses import dataclass
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, InvalidOperation
from fractions import Fraction
from functools import lru_cache
from typing import Any

SECONDS = 5.0
WORKING = Context(prec=80, Emax=MAX_EMAX, Emin=MIN_EMIN)
COMPARED = Context(prec=50, Emax=MAX_EMAX, Emin=MIN_EMIN)
# The points at which every variable is positive come first.
POSITIVE_POINTS = 3
_RATIONAL = re.compile(
    r"(?P<sign>[-+]?)(?:(?P<decimal>\d{0,99}\.?\d{1,99})"
    r"|(?:\\frac\{)?(?P<top>-?\d{1,99})(?:/|\}\{)(?P<bottom>[1-9]\d{0,99})\}?)"
)


class TimedOut(Exception):
    """An expression took too much time or memory."""


@dataclass(frozen=True, slots=True)
class Value:
    """`parts` has the real and the imaginary part at each point: one point, for a constant."""

    parts: tuple[Decimal, ...]
    ratio: tuple[int, int] | None = None

    @property
    def rounded(self) -> tuple[Decimal, ...]:
        return tuple(map(COMPARED.plus, self.parts))

    @property
    def real(self) -> Decimal | None:
        """None unless it is a real constant."""
        return self.parts[0] if self.parts[1:] == (Decimal(0),) else None


def value_of(latex: str) -> Value | None:
    """None if it cannot be parsed or has no finite value. Raises `TimedOut`."""
    if plain := _RATIONAL.fullmatch(latex):
        number = Fraction(plain["decimal"] or f"{plain['top']}/{plain['bottom']}")
        top, bottom = (-number if plain["sign"] == "-" else number).as_integer_ratio()
        return Value((WORKING.divide(top, bottom), Decimal(0)), (top, bottom))
    with _lock:
        reply = _evaluated(latex)
    if reply is None:
        raise TimedOut
    try:
        points = [tuple(map(Decimal, parts)) for parts in reply["parts"]]
    except InvalidOperation:  # An exponent of more than 18 digits.
        return None
    if len({Value(point).rounded for point in points}) == 1:
        del points[1:]
    ratio = reply["ratio"] and (int(reply["ratio"][0], 16), int(reply["ratio"][1], 16))
    return Value(sum(points, ()), ratio) if points else None


_lock = threading.Lock()
# By the id of the process that started it, so that a fork does not share its parent's.
_workers: dict[int, subprocess.Popen[bytes]] = {}


@lru_cache(maxsize=2**16)
def _evaluated(latex: str) -> Any:
    reply = b""
    try:
        worker = _workers.get(os.getpid()) or _start()
        assert worker.stdin and worker.stdout
        worker.stdin.write(json.dumps(latex).encode() + b"\n")
        worker.stdin.flush()
        reply = worker.stdout.readline()
    finally:
        # After an interrupt too, or this reply would be taken for the next expression's.
        if not reply:
            _stop()
    return json.loads(reply) if reply else None


def _start() -> subprocess.Popen[bytes]:
    # Not multiprocessing, which would run a script with no __main__ guard again.
    command = [sys.executable, "-P", "-m", "measurand.answers.math_worker", str(SECONDS)]
    worker = _workers[os.getpid()] = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))},
        # Interrupting a notebook signals its whole process group.
        start_new_session=True,
    )
    assert worker.stdout
    if worker.stdout.readline().strip() != b"ready":
        raise RuntimeError(f"Cannot compare expressions. To see why, run: {' '.join(command)}")
    return worker


@atexit.register
def _stop() -> None:
    if worker := _workers.pop(os.getpid(), None):
        worker.kill()
        worker.communicate()
