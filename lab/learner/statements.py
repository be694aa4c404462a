"""Which statements of a notebook a name depends on, read from their code without running it."""

import ast
import dis
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass
class Statement:
    """A top-level statement. It `reads` names as it runs, and its functions read others `later`."""

    node: ast.stmt
    text: str
    binds: set[str] = field(default_factory=set)
    reads: set[str] = field(default_factory=set)
    later: set[str] = field(default_factory=set)

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    def alters(self, name: str, value: object) -> bool:
        """Whether it sets a part of the name's value, or calls a method of a container."""
        if name not in self.reads:
            return False
        for node in ast.walk(self.node):
            match node:
                case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                    if _root(node) == name:
                        return True
                case ast.Expr(ast.Call(ast.Attribute() as method)):
                    if _root(method) == name and isinstance(value, list | dict | set):
                        return True
        decorators = getattr(self.node, "decorator_list", ())
        return isinstance(value, list | dict | set) and name in map(_root, decorators)


def parse(source: str) -> Iterator[Statement]:
    """The statements of a cell or a module, each with the comments above it. None if it is not Python."""
    lines = source.split("\n")
    try:
        nodes = ast.parse(source).body
        codes = [
            compile(ast.Module([node], []), "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            for node in nodes
        ]
    except (SyntaxError, ValueError):
        return
    for node, code in zip(nodes, codes, strict=True):
        text = ast.get_source_segment(source, node) or ""
        if isinstance(node, _DEFINITIONS):
            first = min(each.lineno for each in (node, *node.decorator_list)) - 1
            while first and lines[first - 1].startswith("#"):
                first -= 1
            text = "\n".join(lines[first : node.end_lineno])
        _note_names(statement := Statement(node, text), code, top=True)
        yield statement


def needed_for(name: str, ran: Sequence[Statement], values: dict[str, Any]) -> list[Statement]:
    """Of the statements that `ran`, those that would make `name` again. `values` is what they left."""
    chosen: set[int] = set()
    # A name, the place before which it is wanted, and the place at which its functions are called.
    wanted, seen = [(name, len(ran), len(ran))], set()
    while wanted:
        if (want := wanted.pop()) in seen:
            continue
        seen.add(want)
        name, before, called = want
        for place in _makers(name, ran[:before], values.get(name)):
            chosen.add(place)
            statement = ran[place]
            wanted += [(each, place, at) for each in statement.reads for at in (place, called)]
            wanted += [(each, called, called) for each in statement.later]
            if not isinstance(statement.node, _DEFINITIONS):  # a comprehension runs at once
                wanted += [(each, place, place) for each in statement.later]
    return [ran[place] for place in sorted(chosen)]


def _makers(name: str, ran: Sequence[Statement], value: object) -> list[int]:
    """The last statement to bind a name, and those that altered its value afterwards."""
    binders = [place for place, each in enumerate(ran) if name in each.binds]
    if not binders:
        stars = (place for place, each in enumerate(ran) if each.is_import and not each.binds)
        return list(stars) if value is not None else []
    submodules = [
        place for place in binders if ran[place].is_import and f"import {name}." in ran[place].text
    ]
    changes = (place for place in range(binders[-1], len(ran)) if ran[place].alters(name, value))
    return [*submodules, binders[-1], *changes]


def _note_names(statement: Statement, code: CodeType, top: bool) -> None:
    for step in dis.get_instructions(code):
        if top and step.opname in ("STORE_NAME", "STORE_GLOBAL"):
            statement.binds.add(step.argval)
        elif step.opname == "LOAD_NAME":
            statement.reads.add(step.argval)
        elif step.opname == "LOAD_GLOBAL":
            statement.later.add(step.argval)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            _note_names(statement, inner, top=False)


def _root(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")
