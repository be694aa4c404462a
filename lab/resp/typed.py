"""Splits a typed line into arguments, by valkey-cli's rules."""

import re

from lab.errors import LabError

_PIECE = re.compile(
    rb"""(?P<gap>[ \t\r\n]+)
       | "(?P<double>(?:\\.|[^"\\])*+)"
       | '(?P<single>(?:\\'|[^'])*+)'
       | (?P<bare>[^ \t\r\n"']+)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(rb"\\(x[0-9a-fA-F]{2}|.)", re.DOTALL)
_CONTROLS = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"a": b"\a"}
_CURLY_QUOTES = tuple(mark.encode() for mark in "“”„‘’")


class LineError(LabError):
    """The line cannot be sent as it stands."""


def split(line: str) -> list[bytes]:
    """The arguments in `line`.

    valkey-cli sends a curly quote as part of the word, which is never what was meant, so an
    unquoted word that starts with one is refused.

    >>> split('PUBLISH news "two words"')
    [b'PUBLISH', b'news', b'two words']
    """
    text = line.encode()
    words: list[bytes] = []
    position, in_word = 0, False
    while position < len(text):
        piece = _PIECE.match(text, position)
        if piece is None:
            mark = chr(text[position])
            raise LineError(f"Invalid argument(s): a {mark} opens a string that is never closed.")
        position = piece.end()
        if piece.lastgroup == "gap":
            in_word = False
        elif in_word:
            words[-1] += _unquote(piece)
        elif piece[0].startswith(_CURLY_QUOTES):
            raise LineError(
                f"{piece[0].decode()[0]} is a curly quote, which does not quote anything. "
                'Type straight quotes (") in place of the curly ones.'
            )
        else:
            words.append(_unquote(piece))
            in_word = True
    return words


def _unquote(piece: re.Match[bytes]) -> bytes:
    if piece.lastgroup == "double":
        return _ESCAPE.sub(_unescape, piece["double"])
    if piece.lastgroup == "single":
        return piece["single"].replace(b"\\'", b"'")
    return piece["bare"]


def _unescape(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    return bytes([int(code[1:], 16)]) if len(code) == 3 else _CONTROLS.get(code, code)
