"""What a server, a cluster and a database have in common."""

import secrets
from collections.abc import Iterable
from typing import Any, Self

import redis.asyncio
from redis.asyncio.retry import Retry as AsyncRetry
from redis.backoff import NoBackoff
from redis.retry import Retry

from lab import settings
from lab.errors import LabError

# A fixed start lets the notebook build recognise a password in an output, and refuse it.
PASSWORD_PREFIX = "labsecret"

# For each port that the lab has closed, what a client that still dials it should be told.
CLOSED_PORTS: dict[int, str] = {}


def new_password() -> str:
    return PASSWORD_PREFIX + secrets.token_hex(16)


def note_stopped(port: int, thing: str) -> None:
    CLOSED_PORTS[port] = (
        f"This client belongs to a {thing} that has been stopped, or replaced by running its cell "
        "again. Make a new client: choose Run > Run All Above Selected Cell."
    )


def stop_retrying(clients: Iterable[Any]) -> None:
    """Have redis-py clients fail at once, where they would dial a closed port for seconds."""
    for client in list(clients):
        is_async = isinstance(client, redis.asyncio.Redis | redis.asyncio.RedisCluster)
        client.set_retry((AsyncRetry if is_async else Retry)(NoBackoff(), 0))


def did_not_start(title: str, log: str) -> LabError:
    advice = f"If its log does not show why, run `{settings.COMMAND} doctor`."
    return LabError(f"{title} did not start. {advice}\n\n{log}")


class Stoppable:
    """Runs until `stop`, the end of its `with` block, or the end of this Python process."""

    def stop(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
