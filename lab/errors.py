"""The lab's own exceptions."""


class LabError(Exception):
    """A problem whose message names the cause and the remedy."""


class Crash(BaseException):
    """A worker's death on cue. Like a real one, `except Exception` does not stop it."""
