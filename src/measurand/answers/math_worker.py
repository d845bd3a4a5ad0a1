"""The process that evaluates LaTeX. It reads a line of JSON, and writes one in reply.

It ends when its input closes, or by itself when an expression takes too long, so it outlives its
parent by seconds at most.
"""

import faulthandler
import json
import random
import sys
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy
from sympy.core.function import AppliedUndef

MEMORY_BYTES = 2**30
DIGITS = 80
# The range of every variable at each point. Only the last two points have negative values.
_RANGES = ((0.1, 0.9), (1, 3), (4, 12), (-3, -0.1), (-9, 9))


def evaluate(latex: str) -> dict[str, Any]:
    """The real and imaginary part at each point, and the exact value if that is rational."""
    config = ConversionConfig(lowercase_symbols=False)
    parsed = latex2sympy(latex, normalization_config=None, conversion_config=config)
    exact = {x: sympy.Rational(str(x)) for x in parsed.atoms(sympy.Float)}
    constants = {sympy.Symbol("i"): sympy.I, sympy.Symbol("e"): sympy.E}
    if parsed.has(sympy.Sum, sympy.Product):
        constants = {}
    expression = parsed.xreplace(exact | constants).replace(_is_odd_root, _real_root).doit()
    expression = expression.replace(lambda x: isinstance(x, AppliedUndef), _some_function)
    points = range(len(_RANGES) if expression.free_symbols else 1)
    return {
        "parts": [_parts(expression, point) for point in points],
        # In hexadecimal, since Python refuses to write a long integer in decimal.
        "ratio": [hex(expression.p), hex(expression.q)] if expression.is_Rational else None,
    }


def _is_odd_root(x: Any) -> bool:
    return bool(
        x.is_Pow and x.exp.is_Rational and x.exp.q % 2 and x.exp.q > 1 and x.base.is_negative
    )


def _real_root(root: Any) -> Any:
    """The cube root of -8 is -2 at school, and complex to SymPy."""
    return sympy.Integer(-1) ** root.exp.p * (-root.base) ** root.exp


def _some_function(call: Any) -> Any:
    """A stand-in for f or g with no symmetry, so that f(2x) is not 2f(x)."""
    terms = (sympy.atan(x + n) for n, x in enumerate(call.args, start=1))
    return sympy.Symbol(f"{call.name}()") + sum(n * x for n, x in enumerate(terms, start=1))


def _parts(expression: Any, point: int) -> list[str]:
    """A part that changes with the precision is what rounding left of a zero."""
    rough, fine = (_at(expression, point, digits) for digits in (2 * DIGITS, 3 * DIGITS))
    return [
        str(b.evalf(DIGITS)) if abs(a - b) * 10**DIGITS < abs(b) else "0"
        for a, b in zip(rough, fine, strict=True)
    ]


def _at(expression: Any, point: int, digits: int) -> Any:
    # For small values, n/50 and n/100 round down alike.
    low, high = (
        x * 1000 if expression.has(sympy.floor, sympy.ceiling) else x for x in _RANGES[point]
    )
    values = {
        x: sympy.Float(random.Random(f"{x.name} {point}").uniform(low, high), digits)
        for x in expression.free_symbols
    }
    parts = expression.xreplace(values).evalf(digits).as_real_imag()
    if not all(part.is_Number and part.is_finite for part in parts):
        raise ValueError("It has no finite value.")
    return parts


def serve(seconds: float) -> None:
    if sys.platform == "linux":
        import resource

        hard = resource.getrlimit(resource.RLIMIT_AS)[1]
        soft = MEMORY_BYTES if hard == resource.RLIM_INFINITY else min(MEMORY_BYTES, hard)
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
    # The parser builds its tables on first use, which is no expression's time.
    evaluate(r"\frac{\sqrt{2}}{x}")
    print("ready", flush=True)
    for line in sys.stdin:
        # This watchdog needs no interpreter lock, which one long multiplication never gives up.
        faulthandler.dump_traceback_later(seconds, exit=True)
        try:
            reply = evaluate(json.loads(line))
        except (MemoryError, OverflowError):
            return
        except Exception:  # The parser raises nothing narrower.
            reply = {"parts": [], "ratio": None}
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    serve(float(sys.argv[1]))
