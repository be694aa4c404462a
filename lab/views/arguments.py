"""What a learner hands to a picture: taken whole, or refused in one sentence."""

import itertools
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

from lab.errors import LabError


def refusal(wanted: str, given: object) -> LabError:
    return LabError(f"{wanted}, not {reprlib.repr(given)}.")


def listed(given: object, what: str, most: int) -> list[Any]:
    if not isinstance(given, Iterable):
        raise refusal(f"Give the {what} as a list", given)
    if len(items := list(itertools.islice(given, most + 1))) > most:
        raise LabError(f"There is room for at most {most:,} {what}, so give fewer.")
    return items


def named(given: object, what: str, most: int) -> dict[str, Any]:
    """A dict that is not empty, with its keys as text."""
    if not (isinstance(given, Mapping) and given):
        raise refusal(f"Give the {what} as a dict with at least one name in it", given)
    by_name = {str(name): given[name] for name in listed(given, what, most)}
    if len(by_name) < len(given):
        raise LabError(f"Two of the {what} have names that read the same, so rename one.")
    return by_name
