"""The lab's own exceptions."""


class LabError(Exception):
    """A problem whose message names the cause and the remedy."""

    def _render_traceback_(self) -> list[str]:
        """Have IPython show the message alone: the lab's own frames would only bury it."""
        return [f"{type(self).__name__}: {self}"]


class Crash(BaseException):
    """A worker's death on cue. Like a real one, `except Exception` does not stop it."""
