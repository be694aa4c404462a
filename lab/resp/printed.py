"""Frames and bytes as text: the way valkey-cli prints them, and the way they are on the wire."""

from collections.abc import Sequence

from lab.resp.frames import Frame

_ESCAPES = {byte: f"\\x{byte:02x}" for byte in range(256) if not 32 <= byte < 127} | {
    ord(char): "\\" + letter for char, letter in zip("\\\n\r\t\a\b", "\\nrtab", strict=True)
}
_EMPTY = {"*": "(empty array)", "%": "(empty hash)", "~": "(empty set)", ">": "(empty push)"}
_BULLETS = {"*": ")", "%": "#", "~": "~", ">": ")"}
_REPORTS = (
    b"info",
    b"lolwut",
    b"client list",
    b"client info",
    b"cluster info",
    b"cluster nodes",
    b"memory doctor",
    b"latency doctor",
)


def escaped(data: bytes) -> str:
    return data.decode("latin-1").translate(_ESCAPES)


def on_the_wire(data: bytes) -> str:
    """Every byte made visible, with a line break after each \\r\\n."""
    return "\\r\\n\n".join(map(escaped, data.split(b"\r\n"))).removesuffix("\n")


def printed(frame: Frame, command: Sequence[bytes] = ()) -> str:
    """What valkey-cli prints for `frame`. It leaves the answer to INFO and its kind unquoted."""
    names = (b" ".join(command[:length]).lower() for length in (1, 2))
    if frame.kind in "$=" and frame.body is not None and any(n in _REPORTS for n in names):
        return _text(frame.value).replace("\r\n", "\n").removesuffix("\n")
    return _printed(frame, indent=0)


def _printed(frame: Frame, indent: int) -> str:
    if frame.body is None:
        return "(nil)"
    if isinstance(frame.body, tuple):
        return _aggregate(frame.kind, frame.body, indent)
    match frame.kind:
        case "$":
            return '"' + escaped(frame.body).replace('"', '\\"') + '"'
        case "-" | "!":
            return f"(error) {_text(frame.body)}"
        case ":" | "(":
            return f"(integer) {_text(frame.body)}"
        case ",":
            return f"(double) {_text(frame.body)}"
        case "#":
            return "(true)" if frame.value else "(false)"
    return _text(frame.value)


def _aggregate(kind: str, items: tuple[Frame, ...], indent: int) -> str:
    if not items:
        return _EMPTY[kind]
    heads = items[::2] if kind == "%" else items
    width = len(str(len(heads)))
    inner = indent + width + 2
    lines = []
    for index, head in enumerate(heads):
        line = f"{index + 1:>{width}}{_BULLETS[kind]} {_printed(head, inner)}"
        if kind == "%":
            value = items[2 * index + 1]
            gap = "\n" + " " * inner if _spans_lines(value) else ""
            line += f" => {gap}{_printed(value, inner)}"
        lines.append(line)
    return ("\n" + " " * indent).join(lines)


def _spans_lines(frame: Frame) -> bool:
    if not isinstance(frame.body, tuple) or not frame.body:
        return False
    return len(frame.body) > (2 if frame.kind == "%" else 1) or _spans_lines(frame.body[-1])


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
