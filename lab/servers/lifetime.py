"""What a server, a cluster and a database have in common."""

import secrets
from typing import Self

from lab import settings
from lab.errors import LabError

# A fixed start lets the notebook build recognise a password in an output, and refuse it.
PASSWORD_PREFIX = "labsecret"


def new_password() -> str:
    return PASSWORD_PREFIX + secrets.token_hex(16)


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
