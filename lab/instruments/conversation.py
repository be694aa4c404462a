"""Works out, from the frames alone, which ones answer a command and which arrive unasked."""

from dataclasses import dataclass, field

from lab.resp.frames import MESSAGES, Frame

_FAMILIES = {
    prefix + verb: prefix for prefix in (b"", b"p", b"s") for verb in (b"subscribe", b"unsubscribe")
}


@dataclass
class Request:
    command: list[bytes]
    expected: int
    frames: list[Frame] = field(default_factory=list)

    @property
    def name(self) -> bytes:
        return self.command[0].lower()


class Conversation:
    """The state of one connection, with at most one command outstanding."""

    def __init__(self, protocol: int) -> None:
        self.protocol = protocol
        self.waiting: Request | None = None
        self.reply_mode = b"on"  # as CLIENT REPLY has set it
        self._held: dict[bytes, set[bytes]] = {family: set() for family in _FAMILIES.values()}

    @property
    def subscriptions(self) -> int:
        return sum(map(len, self._held.values()))

    def ask(self, command: list[bytes]) -> Request:
        """Note a command. Its request is `waiting` unless CLIENT REPLY has silenced it."""
        name, expected = command[0].lower(), 1
        silent, self.reply_mode = _reply_mode(self.reply_mode, [word.lower() for word in command])
        if name in _FAMILIES:  # one confirmation for each name given, or else for each one held
            expected = len(command[1:] or self._held[_FAMILIES[name]]) or 1
        self._latest = request = Request(command, expected)
        self.waiting = None if silent and name not in _FAMILIES else request
        return request

    def hear(self, frame: Frame) -> Request | None:
        """Take in a frame. Return the request that it answers, or None if it came unasked."""
        if frame.is_error and not self.waiting and self.reply_mode != b"on":
            self.waiting, self.reply_mode = self._latest, b"on"  # CLIENT REPLY itself was refused
        request = self.waiting
        confirms = request is not None and request.name in _FAMILIES and request.name == frame.label
        out_of_band = frame.kind == ">" or (
            self.protocol == 2
            and self.subscriptions > 0
            and (frame.label in MESSAGES or frame.label in _FAMILIES)
        )
        if confirms or out_of_band:
            self._track(frame)
        if request is None or (out_of_band and not confirms):
            return None
        request.frames.append(frame)
        if not confirms or len(request.frames) == request.expected:
            self.waiting = None
        if not frame.is_error:
            self._apply(request.name, frame)
        return request

    def _apply(self, name: bytes, reply: Frame) -> None:
        if name == b"reset":
            self.protocol = 2
            for names in self._held.values():
                names.clear()
        elif name == b"hello" and isinstance(reply.body, tuple):
            self.protocol = 3 if reply.kind == "%" else 2
        elif name == b"exec" and isinstance(reply.body, tuple):
            for item in reply.body:
                self._track(item)

    def _track(self, frame: Frame) -> None:
        if frame.label not in _FAMILIES:
            return
        match frame.value:
            case [label, bytes(name), int()] if label.endswith(b"unsubscribe"):
                self._held[_FAMILIES[label]].discard(name)
            case [label, bytes(name), int()]:
                self._held[_FAMILIES[label]].add(name)


def _reply_mode(mode: bytes, command: list[bytes]) -> tuple[bool, bytes]:
    """Whether the server will leave this command unanswered, and the mode after it."""
    match command:
        case [b"client", b"reply", b"on"] | [b"reset"]:
            return False, b"on"
        case [b"client", b"reply", (b"off" | b"skip") as wanted]:
            return True, b"off" if mode == b"off" else wanted
    return mode != b"on", b"off" if mode == b"off" else b"on"
