"""What a user may do, asked of the server for every command that it knows."""

from collections.abc import Iterator
from typing import Any

from lab.instruments.link import Link
from lab.resp.frames import encode
from lab.servers.server import Server


def allowed(server: Server, user: str, category: str = "") -> set[str]:
    """The commands, such as "config|set", that the user may run on at least some key or channel."""
    with Link(server) as link:
        table = dict(_arities(link.call("COMMAND").value))
        names = link.call("ACL", "CAT", category).value if category else table
        names = [name for name in names if name in table]
        for name in names:
            words = name.split(b"|")
            link.send(encode("ACL", "DRYRUN", user, *words, *["1"] * (table[name] - len(words))))
        replies = {name.decode(): link.read() for name in names}
    return {
        name
        for name, reply in replies.items()
        if not reply.is_error and b"permissions to run" not in reply.value
    }


def _arities(commands: list[Any]) -> Iterator[tuple[bytes, int]]:
    """Each command or subcommand, with the fewest words that it takes."""
    for name, arity, *_, subcommands in commands:
        yield from _arities(subcommands) if subcommands else [(name.lower(), abs(arity))]
