"""The list of learners, and the login that each one is given."""

import csv
import json
import re
import secrets
import textwrap
import unicodedata
from dataclasses import asdict, dataclass
from pathlib import Path

from lab.errors import LabError
from lab.files import write_whole

NOTICE = (
    "Your instructor's board shows which exercises you have passed, when you tried, the kinds of "
    "mistake, and the hints that you opened. Your files are on the instructor's machine."
)

_FORMAT = 1
_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"  # none that look alike on paper


@dataclass(frozen=True)
class Seat:
    name: str
    login: str
    password: str


def read(path: Path) -> list[str]:
    """The names in a roster: one a line, as typed or as a spreadsheet saves a column."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise LabError(
            f'{path} is not UTF-8. Save it again as "CSV UTF-8", or as UTF-8 text.'
        ) from error
    seen: dict[str, tuple[int, str]] = {}
    for number, line in enumerate(lines, start=1):
        cells = next(csv.reader([line.strip(" \t;")]), [])
        name = unicodedata.normalize("NFC", " ".join(", ".join(filter(str.strip, cells)).split()))
        if not name or (not seen and name.casefold() in ("name", "names")):
            continue
        if "Cc" in map(unicodedata.category, name) or len(name) > 100:
            raise LabError(
                f"{path}, line {number}: {name[:40]!r} is no name. Give one name a line."
            )
        if earlier := seen.get(name.casefold()):
            raise LabError(
                f"{path}: {name!r} is on lines {earlier[0]} and {number}. Remove one, or add "
                "something that tells the two apart."
            )
        seen[name.casefold()] = number, name
    if not seen:
        raise LabError(f"{path} has no names. Give one name a line.")
    return [name for _, name in seen.values()]


def seats(folder: Path) -> list[Seat]:
    """Everyone who has ever had a seat in this class."""
    path = folder / "seats.json"
    return (
        [Seat(**seat) for seat in json.loads(path.read_bytes())["seats"]] if path.exists() else []
    )


def enrol(folder: Path, names: list[str]) -> list[Seat]:
    """A seat for each name. A name that had one before keeps its login, password and work."""
    known = {seat.name.casefold(): seat for seat in seats(folder)}
    for name in names:
        if name.casefold() not in known:
            login = _login(name, {seat.login for seat in known.values()})
            groups = ("".join(secrets.choice(_LETTERS) for _ in range(4)) for _ in range(3))
            known[name.casefold()] = Seat(name, login, "-".join(groups))
    stored = {"format": _FORMAT, "seats": [asdict(seat) for seat in known.values()]}
    write_whole(folder / "seats.json", json.dumps(stored, indent=1).encode())
    return [known[name.casefold()] for name in names]


def slips(enrolled: list[Seat], url: str) -> str:
    cut = "\n" + "- " * 36 + "\n"
    return cut.join(
        f"{seat.name}\n  Open      {url}\n  Username  {seat.login}\n  Password  {seat.password}\n"
        + textwrap.indent(textwrap.fill(NOTICE, 68), "  ")
        for seat in enrolled
    )


def _login(name: str, taken: set[str]) -> str:
    plain = unicodedata.normalize("NFKD", name.casefold()).encode("ascii", "ignore").decode()
    stem = "-".join(re.findall("[a-z0-9]+", plain))[:24].strip("-") or "learner"
    candidates = (stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 3)))
    return next(login for login in candidates if login not in taken)
