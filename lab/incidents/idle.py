"""Whether a service is idle: asleep where only a message or a request can move it on.

Time is no evidence of that, since a busy machine may not have run the service at all. The kernel
is asked instead, and then the service's code is read at the line where each thread waits. Any loop
that could count its laps or look at a clock is not idle, and nor is anything unfamiliar.
"""

import ast
import contextlib
import re
from pathlib import Path

from lab.incidents.run_service import REPORTER
from lab.incidents.service import Service

Sleeps = dict[str, int]  # for each of a service's threads, the times that it has gone to sleep

_READS = ("PubSub.get_message", "ClusterPubSub.get_sharded_message")
_WAITS = ("_socket_can_read", "Condition.wait")  # for a message, and for a first subscription
_FAMILIAR = {"json", "logging", "os", "pathlib", "redis", "sys", "threading", "time", "traceback"}
# Ways to keep a timer, to leave a process behind, or to run code that the loop does not show.
_UNSEEN = re.compile(r"health|signal|fork|system|popen|spawn|setattr|__import__|\b(exec|eval)\b")


def sleeps(service: Service) -> Sleeps | None:
    """None unless every thread is asleep, and on a system with no /proc. The lab's own is left out."""
    found = {}
    with contextlib.suppress(OSError):  # a thread or the service has ended
        for thread in Path(f"/proc/{service.pid}/task").iterdir():
            if (thread / "children").read_text():
                return None
            if REPORTER not in (status := (thread / "status").read_text()):
                if "\nState:\tS" not in status:
                    return None
                found[thread.name] = int(
                    re.findall(r"\nvoluntary_ctxt_switches:\s*(\d+)", status)[0]
                )
        return found
    return None


def waits_only_for_input(service: Service, threads: Sleeps) -> bool:
    """It holds only if `sleeps` gives the same before and after."""
    stacks = service.stacks()
    if stacks.keys() != threads.keys():
        return False
    try:
        code = ast.parse(service.source)
    except (SyntaxError, ValueError):
        return False
    return _is_plain(code) and all(_is_idle(service, code, stack) for stack in stacks.values())


def _is_plain(code: ast.Module) -> bool:
    """A class or a replaced method could do work at each lap, in a line that seems only to read."""
    for node in ast.walk(code):
        if isinstance(node, ast.ClassDef) or (
            isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        ):
            return False
    return _imports(code) <= _FAMILIAR and not _UNSEEN.search(ast.unparse(code))


def _imports(code: ast.Module) -> set[str]:
    nodes = list(ast.walk(code))
    names = [it.name for node in nodes if isinstance(node, ast.Import) for it in node.names]
    names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    return {name.partition(".")[0] for name in names}


def _is_idle(service: Service, code: ast.Module, stack: list[tuple[str, int, str]]) -> bool:
    own = [at for at, (file, _, _) in enumerate(stack) if file == str(service.file)]
    loops = [at for at, (_, _, name) in enumerate(stack) if name == "PubSubWorkerThread.run"]
    if not (own or loops):
        return False
    (_, line, _), *below = stack[max(own + loops) :]
    if not below:
        return bool(own) and any(_reads_requests(node, line) for node in ast.walk(code))
    first, last = below[0][2], below[-1][2]
    # A cluster's client has timers of its own, so only a use that is known to be stuck counts.
    if first not in _READS[: 1 + service.is_as_delivered] or last not in _WAITS:
        return False
    return max(own + loops) in loops or any(_laps_are_empty(node, line) for node in ast.walk(code))


def _reads_requests(node: ast.AST, line: int) -> bool:
    return (
        isinstance(node, ast.For)
        and ast.unparse(node.iter) == "sys.stdin"
        and node.lineno == line < node.body[0].lineno
    )


def _laps_are_empty(node: ast.AST, line: int) -> bool:
    """Whether this is a loop that reads at `line`, and does nothing else when no message comes."""
    if not (isinstance(node, ast.While) and ast.unparse(node.test) == "True"):
        return False
    read, *rest = node.body
    if isinstance(read, ast.Try) and not (read.orelse or read.finalbody):
        read, *rest = *read.body, *rest
    shape = r"(\w+) = \w+\.get_(?:sharded_)?message\([\w=., ]*\)"
    if read.lineno != line or not (assigned := re.fullmatch(shape, ast.unparse(read))):
        return False
    name = assigned[1]
    for step in rest:
        if not isinstance(step, ast.If) or step.orelse:
            return False
        if re.fullmatch(rf"if (not {name}|{name} is None):\s+continue", ast.unparse(step)):
            return True
        both = isinstance(step.test, ast.BoolOp) and isinstance(step.test.op, ast.And)
        first = step.test.values[0] if both else step.test  # type: ignore[attr-defined]
        if ast.unparse(first) not in (name, f"{name} is not None"):
            return False
    return True
