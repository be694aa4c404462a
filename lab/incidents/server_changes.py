"""The learner's changes to an incident's servers, kept in its folder beside their changed files."""

import hashlib
import json
import threading
from typing import Any

import redis

from lab.errors import LabError
from lab.files import write_whole
from lab.incidents.shop import Shop
from lab.servers import config
from lab.servers.server import Server

FORMAT = 1

# For each node, its "settings" and the rules of its "users". A user that was deleted has None.
State = dict[str, dict[str, dict[str, Any]]]


class ServerChanges:
    """What differs from the shop as it stands now. The lab's passwords, new at each start, are named."""

    def __init__(self, shop: Shop) -> None:
        self._shop, self._file = shop, shop.folder / "server.json"
        self._nodes = {str(number): node for number, node in enumerate(shop.nodes)}
        passwords = {"the server": shop.server.password, **shop.passwords}
        self._hashes = {
            f"#{hashlib.sha256(password.encode()).hexdigest()}": f"#<{owner}>"
            for owner, password in passwords.items()
        }
        self._first = self._read()
        self.saved: State = {}
        self._saving = threading.Lock()

    def restore(self) -> None:
        if not self._file.exists():
            return
        try:
            self.saved = json.loads(self._file.read_bytes())["nodes"]
            for name, changes in self.saved.items():
                self._apply(self._nodes[name], changes)
        except (ValueError, KeyError, TypeError, AttributeError, redis.ResponseError) as error:
            raise LabError(
                f"Your changes to the server could not be made again from {self._file}: {error}\n"
                "Correct that file, or delete it to start with the server as it was."
            ) from error

    def save(self) -> None:
        with self._saving:
            if (changes := self._changes()) != self.saved:
                stored = {"format": FORMAT, "nodes": changes}
                write_whole(self._file, json.dumps(stored, indent=1).encode())
                self.saved = changes

    def _changes(self) -> State:
        changes = {}
        for name, now in self._read().items():
            first = self._first[name]
            deleted = dict.fromkeys(first["users"].keys() - self._shop.services.keys())
            differences = {
                part: {key: value for key, value in items.items() if first[part].get(key) != value}
                for part, items in (now | {"users": deleted | now["users"]}).items()
            }
            if any(differences.values()):
                changes[name] = differences
        return changes

    def _read(self) -> State:
        state = {}
        for name, node in self._nodes.items():
            words = node.call("CONFIG", "GET", "*")
            lines = (_replaced(line, self._hashes) for line in node.call("ACL", "LIST"))
            users = {user: rules for _, user, rules in (line.split(" ", 2) for line in lines)}
            users.pop(config.USER, None)
            state[name] = {
                "settings": dict(zip(words[::2], words[1::2], strict=True)),
                "users": users,
            }
        return state

    def _apply(self, node: Server, changes: dict[str, dict[str, Any]]) -> None:
        for setting, value in changes["settings"].items():
            node.call("CONFIG", "SET", setting, value)
        hashes = {name: digest for digest, name in self._hashes.items()}
        for user, rules in changes["users"].items():
            if rules is None:
                node.call("ACL", "DELUSER", user)
            else:
                node.call("ACL", "SETUSER", user, "reset", *_replaced(rules, hashes).split())


def _replaced(text: str, replacements: dict[str, str]) -> str:
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text
