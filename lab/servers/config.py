"""The configuration that a private server starts with."""

import hashlib
import re
from collections.abc import Mapping

from lab.errors import LabError

ENGINES = ("valkey", "redis")
USER = "lab"

Options = Mapping[str, str | int]

_DEFAULTS: Options = {"save": '""', "appendonly": "no"}
_ENGINE_DEFAULTS: Mapping[str, Options] = {
    # Valkey 9.1.0 sends payloads of 16 KiB and more without copying them. They then escape the
    # output buffer limits, and corrupt the stream of a RESP3 client that publishes to itself.
    "valkey": {"min-string-size-avoid-copy-reply": 0},
    "redis": {},
}
# These keep the server private, supervised and readable.
_RESERVED = frozenset(
    {"bind", "port", "dir", "daemonize", "logfile", "include", "aclfile", "requirepass", "user"}
)


def directives(engine: str, password: str, options: Options) -> list[str]:
    """The lines of a configuration file. They hold the password's hash, never the password."""
    for name, value in options.items():
        if not re.fullmatch(r"[\w.-]+", name) or re.search(r"[\r\n]", str(value)):
            raise LabError(f"config= takes one setting for each key, on one line, not {name!r}.")
        if name.lower() in _RESERVED:
            raise LabError(f"The lab sets {name!r} itself. Leave it out of config=.")
    digest = hashlib.sha256(password.encode()).hexdigest()
    settings = {**_DEFAULTS, **_ENGINE_DEFAULTS[engine], **options}
    return [
        *(f"user {user} on #{digest} ~* &* +@all" for user in ("default", USER)),
        *(f"{name} " + (str(value) or '""') for name, value in settings.items()),
    ]
