"""Small changes to right code, each of which may make it wrong: mutmut's operators, and ours."""

import ast
import difflib
import re
from collections.abc import Iterator
from typing import Any

import libcst as cst
import libcst.matchers as match
from mutmut.mutation.mutators import mutation_operators

# SQL and the servers' commands ignore letter case, so these would make little but equivalents.
_LEFT_OUT = ("string.lower", "string.upper")
_WAITS = re.compile(r"\b(sleep|wait|wait_for|get_message|join)\(")
_NEIGHBOURS = [
    ("publish", "spublish"),
    ("subscribe", "psubscribe"),
    ("unsubscribe", "punsubscribe"),
    ("get", "getdel"),
    ("set", "setnx"),
    ("incr", "decr"),
    ("lpush", "rpush"),
    ("lpop", "rpop"),
    ("xack", "xdel"),
    ("xrange", "xrevrange"),
    ("append", "appendleft"),
    ("popleft", "pop"),
    ("min", "max"),
]
_SWAPS = dict(_NEIGHBOURS) | {other: one for one, other in _NEIGHBOURS}


def mutants(code: str, given: str = "") -> dict[str, str]:
    """Each mutant's code, under a description of how it differs. It keeps what was `given`."""
    module, plain = cst.parse_module(code), ast.unparse(ast.parse(code))
    new = {line[1:] for line in _diff(ast.unparse(ast.parse(given)), plain) if line[0] == "+"}
    found: dict[str, str] = {}
    for node in _nodes(module):
        for changed in _changes(node):
            try:
                mutant = ast.unparse(ast.parse(_code(module.deep_replace(node, changed))))
                compile(mutant, "<mutant>", "exec")
            except SyntaxError:
                continue
            changes = _diff(plain, mutant)
            if changes and not (given and new.isdisjoint(line[1:] for line in changes)):
                name = " ".join(f"{line[0]} {line[1:].strip()}" for line in changes)
                while name in found and found[name] != mutant:
                    name += " (again)"
                found[name] = mutant
    return found


def _nodes(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    docstring = match.SimpleStatementLine(body=[match.Expr(match.SimpleString())])
    if not (isinstance(node, cst.Import | cst.ImportFrom) or match.matches(node, docstring)):
        yield node
        for child in node.children:
            yield from _nodes(child)


def _changes(node: Any) -> Iterator[Any]:
    for kind, name, operator in mutation_operators:
        if isinstance(node, kind) and name not in _LEFT_OUT:
            yield from operator(node)
    if isinstance(node, cst.IndentedBlock):
        yield from _drop_a_wait(node)
        yield from _reorder_two_steps(node)
    elif isinstance(node, cst.Call):
        yield from _swap_a_command(node)
    elif isinstance(node, cst.FunctionDef):
        yield from _fix_a_parameter(node)


def _drop_a_wait(block: cst.IndentedBlock) -> Iterator[cst.CSTNode]:
    """Any other call that stands alone is dropped too."""
    for step in block.body:
        if isinstance(step, cst.SimpleStatementLine) and (
            isinstance(step.body[0], cst.Expr) or _WAITS.search(_code(step))
        ):
            yield block.with_changes(body=[each for each in block.body if each is not step])


def _reorder_two_steps(block: cst.IndentedBlock) -> Iterator[cst.CSTNode]:
    """Only steps that each call a method and keep no result, since others seldom have effects."""
    acts = match.Expr(match.Await() | match.Call(match.Attribute()))
    steps = list(block.body)
    for at in range(len(steps) - 1):
        if all(match.findall(step, acts) for step in steps[at : at + 2]):
            yield block.with_changes(body=[*steps[:at], steps[at + 1], steps[at], *steps[at + 2 :]])


def _swap_a_command(call: cst.Call) -> Iterator[cst.CSTNode]:
    name = call.func.attr if isinstance(call.func, cst.Attribute) else call.func
    if isinstance(name, cst.Name) and name.value in _SWAPS:
        yield call.with_deep_changes(name, value=_SWAPS[name.value])


def _fix_a_parameter(function: cst.FunctionDef) -> Iterator[cst.CSTNode]:
    """Keep to the value of the first call, as an answer does that is fitted to one example."""
    for parameter in function.params.params:
        if (name := parameter.name.value) not in ("self", "client", "db", "pubsub", "websocket"):
            fix = cst.parse_statement(f"{name} = globals().setdefault('first {name}', {name})")
            yield function.with_deep_changes(function.body, body=[fix, *function.body.body])


def _code(node: Any) -> str:
    return cst.Module([]).code_for_node(node)


def _diff(old: str, new: str) -> list[str]:
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm="")
    return [line for line in list(lines)[2:] if line[0] != "@"]
