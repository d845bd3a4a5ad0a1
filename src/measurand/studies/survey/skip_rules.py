"""Rules such as `3 <= AGE <= 5 and SEX == 2`, which say who is asked a question."""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from measurand.files.frames import plain_code

# [respondents, questions], each an option's index or SKIPPED.
Answers = NDArray[np.int64]
SkipRule = Callable[[Answers], NDArray[np.bool_]]
SKIPPED = -1
_ORDERS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}


def parse_rule(text: str, earlier: Mapping[str, Sequence[str]]) -> SkipRule:
    """`earlier` holds the codes of the questions before. It raises ValueError with the cause.

    A comparison with a skipped question is false. The text is parsed, and never run.
    """
    if not text:
        return lambda answers: np.ones(len(answers), bool)

    def respelled(token: re.Match[str]) -> str:
        return token[0] if token[1] else "==" if token[0] == "=" else token[0].lower()

    text = re.sub(
        r"""(?i)("[^"]*"|'[^']*')|\b(?:and|or|not|in)\b|(?<![<>=!])=(?!=)""", respelled, text
    )
    try:
        return _rule(ast.parse(text, mode="eval").body, earlier)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("is not a rule. Write it as in AGE >= 3 and JOB in (1, 4)") from None


def _rule(node: ast.expr, earlier: Mapping[str, Sequence[str]]) -> SkipRule:
    match node:
        case ast.UnaryOp(ast.Not(), inner):
            negated = _rule(inner, earlier)
            return lambda answers: ~negated(answers)
        case ast.BoolOp(joiner, values):
            parts, join = [_rule(v, earlier) for v in values], isinstance(joiner, ast.And)
        case ast.Compare(left, tests, others):
            sides = zip(tests, pairwise([left, *others]), strict=True)
            parts, join = [_comparison(test, *pair, earlier) for test, pair in sides], True
        case _:
            raise SyntaxError
    return lambda answers: (np.all if join else np.any)([part(answers) for part in parts], axis=0)


def _comparison(
    test: ast.cmpop, left: ast.expr, right: ast.expr, earlier: Mapping[str, Sequence[str]]
) -> SkipRule:
    flipped = not isinstance(left, ast.Name)
    name, other = (right, left) if flipped else (left, right)
    if not isinstance(name, ast.Name) or isinstance(test, ast.Is | ast.IsNot):
        raise SyntaxError
    ids = [question.casefold() for question in earlier]
    if name.id.casefold() not in ids:
        raise ValueError(f"names {name.id}, which is not an earlier question")
    column = ids.index(name.id.casefold())
    codes = list(earlier.values())[column]
    entries = other.elts if isinstance(other, ast.Tuple | ast.List | ast.Set) else [other]
    wanted = [plain_code(ast.unparse(entry).strip("'\"")) for entry in entries]
    if compare := _ORDERS.get(type(test)):
        try:
            (limit,), numbers = map(float, wanted), np.array(codes, float)
        except ValueError:
            raise ValueError(f"orders {name.id}, which needs numbers on both sides") from None
        holds: Any = compare(limit, numbers) if flipped else compare(numbers, limit)
    else:
        if strange := [code for code in wanted if code not in codes]:
            known = ", ".join(codes)
            raise ValueError(f"has the code {strange[0]}, and those of {name.id} are {known}")
        holds = np.isin(codes, wanted, invert=isinstance(test, ast.NotEq | ast.NotIn))
    by_answer = np.append(holds, False)
    return lambda answers: by_answer[answers[:, column]]
