"""Choose the code that a response gives as its answer, to follow the question's own."""

import ast
import re
import textwrap
from collections.abc import Sequence
from itertools import pairwise

from measurand.answers.code_blocks import (
    Block,
    bare_blocks,
    first_fence,
    marked_blocks,
    parsed,
)
from measurand.answers.languages import pattern
from measurand.answers.refusal import refused
from measurand.answers.sentences import before
from measurand.answers.stated import UNFINISHED_THINKING, Stated, answered, nothing
from measurand.answers.thinking import answer_end, answer_start
from measurand.core.records import Certainty

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_EXAMPLE_NAMES = ("print", "input", "__name__", "doctest", "unittest", "pytest", "main")
_DEF = re.compile(r"^([ \t]*)(?:async )?def (\w+)", re.MULTILINE)


def read_code(response: str, question: str = "", *, cut_off: bool = False) -> Stated:
    """The last version of the function that `question` leaves unfinished, with what it needs."""
    start = answer_start(response)
    if start is None:
        return UNFINISHED_THINKING
    # Indentation is part of the code.
    start = len(response[:start].rstrip(" \t"))
    text = response[: answer_end(response)]
    continuation = text[start : first_fence(text, start)]
    marked = marked_blocks(text, start)
    if _continues(question, continuation) and not any(map(_defines, marked)):
        span = start, start + len(continuation)
        return answered("continuation", span, continuation)
    rule, blocks = "fenced", marked
    if not any(_defines(block) or _is_body(block) for block in marked):
        bare = bare_blocks(text, start, len(text))
        if not marked or any(map(_defines, bare)):
            rule, blocks = "continuation", bare
    name = _wanted(question, blocks)
    versions = [block for block in blocks if name in _defines(block)]
    # A few lines of a function are quoted to explain it, unless they are said to correct it.
    versions += [x for x in blocks if _is_body(x) and (not versions or _corrects(text, x))]
    versions.sort(key=lambda block: block.span)
    # The model's whole answer may be a signature.
    stubs = [block for block in blocks if any(x == name for _, x in _DEF.findall(block.code))]
    versions = versions or stubs
    if versions:
        final, certainty = _final(text, versions, cut_off)
        if rule != "fenced" and certainty == Certainty.DECLARED:
            certainty = Certainty.INFERRED
        return answered(rule, final.span, _program(question, name, final, blocks), certainty)
    if refusal := refused(text[start:]):
        return refusal
    # Code that cannot run, or that has another name, fails its tests.
    if attempts := [block for block in blocks if _defines(block)] or marked:
        return answered(rule, attempts[-1].span, attempts[-1].code, Certainty.DOUBTFUL)
    if continuation.strip() and (continuation[0].isspace() or "return " in continuation):
        span = start, start + len(continuation)
        return answered("continuation", span, continuation, Certainty.DOUBTFUL)
    return nothing("no-code", cut_off=cut_off)


def _continues(question: str, code: str) -> bool:
    """Whether it goes on from where the question stops, and does not begin the function anew."""
    if not code.strip() or (question.endswith("\n") and not code.lstrip("\n")[0].isspace()):
        return False
    asked = _DEF.findall(question)[-1:]
    if not asked:
        return code[0] in " \t" and parsed(f"def f():\n{code}") is not None and "def " not in code
    is_anew = any(name == asked[0][1] for _, name in _DEF.findall(code))
    return not is_anew and parsed(question + code) is not None


def _defines(block: Block) -> list[str]:
    """Its functions, but for a signature with no body. A method counts as its class's."""
    if block.tree is None:
        return [name for _, name in _DEF.findall(block.code)]
    names = []
    for node in block.tree.body:
        if isinstance(node, ast.ClassDef):
            names += [x.name for x in node.body if isinstance(x, _FUNCTIONS)]
        elif isinstance(node, _FUNCTIONS) and not all(map(_is_placeholder, node.body)):
            names.append(node.name)
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda):
            names += [x.id for x in node.targets if isinstance(x, ast.Name)]
    return names


def _is_placeholder(node: ast.stmt) -> bool:
    is_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_constant or isinstance(node, ast.Pass)


def _is_body(block: Block) -> bool:
    """Whether it returns from a function that it does not itself define."""
    nodes: list[ast.AST] = list(block.tree.body) if block.tree else []
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.Return | ast.Yield | ast.YieldFrom):
            return True
        if not isinstance(node, _DEFINITIONS):
            nodes += ast.iter_child_nodes(node)
    return False


def _corrects(text: str, block: Block) -> bool:
    return bool(pattern("{retracts}").search(before(text, block.span[0])))


def _wanted(question: str, blocks: Sequence[Block]) -> str | None:
    """The question's last function, or with none the response's first that is no test."""
    if asked := _DEF.findall(question):
        return str(asked[-1][1])
    names = [x for block in blocks if not _is_body(block) for _, x in _DEF.findall(block.code)]
    return next((x for x in names if not re.match(r"test|main$", x)), None)


def _final(text: str, versions: Sequence[Block], cut_off: bool) -> tuple[Block, Certainty]:
    """The last, unless the words before it call it an alternative, or what not to write."""
    final, certainty = versions[0], Certainty.DECLARED
    for previous, block in pairwise(versions):
        between = text[previous.span[1] : block.span[0]]
        lead_in = re.sub(r"(?:```|~~~)\w*", "", between[-300:]).strip().rpartition("\n\n")[2]
        is_revised = pattern("{code.revises}|{retracts}|{final}").search(lead_in)
        is_aside = pattern("{code.sets_aside}").search(lead_in)
        if block.code.strip() == final.code.strip():
            final = block
        elif block.tree is None and final.tree and not (is_revised or cut_off):
            certainty = Certainty.DOUBTFUL
        elif is_aside and not is_revised:
            certainty = Certainty.INFERRED if certainty == Certainty.DECLARED else certainty
        else:
            is_explained = is_revised or pattern("{code.revises}|{hesitates}").search(between)
            final, certainty = block, Certainty.DECLARED if is_explained else Certainty.DOUBTFUL
    return final, certainty


def _program(question: str, name: str | None, final: Block, blocks: Sequence[Block]) -> str:
    """The final block less its examples and tests, after the imports and helpers of the others."""
    if final.tree is None:
        return final.code
    is_body = _is_body(final) and name not in _defines(final)
    own = [] if is_body else _needed(final, name)
    bound = {x for node in final.tree.body for x in _binds(node)} | {name}
    others = [
        (_is_later(block, final, node), node)
        for block in blocks
        if block is not final and not _is_body(block)
        for node in _needed(block, name)
        if isinstance(node, _IMPORTS) or not bound & _binds(node) or _is_later(block, final, node)
    ]
    # Of the other blocks, only what the answer uses: a test's imports may not be installed.
    used = _names(final.tree)
    while more := {x for _, node in others if _binds(node) & used for x in _names(node)} - used:
        used |= more
    helpers = [x for x in others if _binds(x[1]) & (used | {"*"}) and name not in _binds(x[1])]
    earlier = _source([node for is_later, node in helpers if not is_later])
    later = _source([node for is_later, node in helpers if is_later])
    if is_body:
        margin = (_DEF.findall(question) or [("", "")])[-1][0] + "    "
        if docstring := re.search(r"^([ \t]+)\S[^\n]*\s*\Z", question[-500:], re.MULTILINE):
            margin = margin if docstring[0].rstrip().endswith(":") else docstring[1]
        return textwrap.indent(final.code.rstrip(), margin) + "\n" + earlier + later
    # A question that ends at its signature needs a body, to be followed by a definition.
    opening = "        pass\n" if question.rstrip().endswith(":") and _DEF.search(question) else ""
    is_whole = len(own) == len(final.tree.body) and "__future__" not in final.code
    code = final.code if is_whole else _source(own)
    return opening + earlier + code + (f"\n{later}" if later else "")


def _is_later(block: Block, final: Block, node: ast.stmt) -> bool:
    """A helper that follows the answer replaces any of its name."""
    return block.span > final.span and isinstance(node, _FUNCTIONS)


def _needed(block: Block, name: str | None) -> list[ast.stmt]:
    """Without what calls the function, prints or tests. `__future__` must open a file."""
    nodes = block.tree.body if block.tree else []
    definitions = [x for x in nodes if isinstance(x, _DEFINITIONS) and not _is_test(x, name, nodes)]
    used = {x for node in definitions for x in _names(node)}
    kept, examples = [], {name, *_EXAMPLE_NAMES}
    for node in nodes:
        names, binds = _names(node), _binds(node)
        if isinstance(node, _DEFINITIONS):
            is_needed = node in definitions
        elif isinstance(node, _IMPORTS):
            is_needed = "pytest" not in binds and getattr(node, "module", "") != "__future__"
        elif isinstance(node, ast.Assign) and (
            name in binds or isinstance(node.targets[0], ast.Attribute)
        ):
            is_needed = True
        else:
            is_needed = not (names & examples or isinstance(node, ast.Assert | ast.Return))
        if is_needed:
            kept.append(node)
        elif not isinstance(node, _IMPORTS):
            examples |= binds - used
    return kept


def _is_test(node: ast.stmt, name: str | None, block: Sequence[ast.stmt]) -> bool:
    """By its name, unless the answer calls it."""
    (own,) = _binds(node)
    if own == name or not re.match(r"test_|Test", own):
        return False
    return not any(own in _names(other) for other in block if name in _binds(other))


def _binds(node: ast.stmt) -> set[str]:
    if isinstance(node, _DEFINITIONS):
        return {node.name}
    if isinstance(node, _IMPORTS):
        return {(x.asname or x.name).partition(".")[0] for x in node.names}
    names = (x for x in ast.walk(node) if isinstance(x, ast.Name))
    return {x.id for x in names if isinstance(x.ctx, ast.Store)}


def _names(node: ast.AST) -> set[str]:
    return {x.id for x in ast.walk(node) if isinstance(x, ast.Name)}


def _source(nodes: Sequence[ast.stmt]) -> str:
    return "".join(ast.unparse(node) + "\n" for node in nodes)
