"""Gathers the Python packages for a kit, for this machine or for another kind.

pip can pick another platform's wheels, but it reads markers, such as `sys_platform == "darwin"`, as
this machine would. So it is told exactly what to fetch, and the dependencies are followed here.
"""

import email
import itertools
import platform
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lab.errors import LabError

GLIBC, MACOS = 28, 14  # the oldest, as 2.28 and 14, that another machine's kit must suit
_PATCHES = (0, 99)


@dataclass(frozen=True)
class Platform:
    system: str
    machine: str
    conda: str

    @property
    def tags(self) -> list[str]:
        if self.system == "Darwin":
            return [f"macosx_{MACOS}_0_{self.machine}"]  # pip adds the older ones
        kinds = [*(f"manylinux_2_{minor}" for minor in range(GLIBC, 4, -1)), "manylinux2014"]
        return [f"{kind}_{self.machine}" for kind in kinds]


PLATFORMS = {
    "linux-x86_64": Platform("Linux", "x86_64", "linux-64"),
    "linux-arm64": Platform("Linux", "aarch64", "linux-aarch64"),
    "macos-x86_64": Platform("Darwin", "x86_64", "osx-64"),
    "macos-arm64": Platform("Darwin", "arm64", "osx-arm64"),
}


@dataclass(frozen=True, order=True)
class Target:
    platform: str
    python: str

    def __str__(self) -> str:
        return f"{self.platform} with Python {self.python}"

    @classmethod
    def here(cls) -> "Target":
        system = "macos" if sys.platform == "darwin" else "linux"
        machine = platform.machine().replace("aarch64", "arm64")
        return cls(f"{system}-{machine}", "{}.{}".format(*sys.version_info))

    def wants(self, requirement: Requirement, extras: Iterable[str] = ()) -> bool:
        """Whether any release of this Python would: 3.11.2 needs what 3.11.9 does not."""
        return any(self._wants(requirement, extras, patch) for patch in _PATCHES)

    def _wants(self, requirement: Requirement, extras: Iterable[str], patch: int) -> bool:
        kind, version = PLATFORMS[self.platform], f"{self.python}.{patch}"
        environment = {
            "sys_platform": kind.system.lower(),
            "platform_system": kind.system,
            "platform_machine": kind.machine,
            "python_version": self.python,
            "python_full_version": version,
            "implementation_version": version,
        }
        marker = requirement.marker
        return not marker or any(
            marker.evaluate(environment | {"extra": it}) for it in ("", *extras)
        )


def targets(platforms: Sequence[str], pythons: Sequence[str]) -> list[Target]:
    """Each platform with each version. Either is this machine's, if none is named."""
    platforms, pythons = (
        re.findall(r"[^,\s]+", " ".join(it).lower()) for it in (platforms, pythons)
    )
    others = {kind.conda: name for name, kind in PLATFORMS.items()}
    platforms = [others.get(name, name) for name in platforms]
    for name in set(platforms) - set(PLATFORMS):
        raise LabError(f"--platform is one of {', '.join(PLATFORMS)}, not {name!r}. WSL is Linux.")
    for version in pythons:
        if not (re.fullmatch(r"3\.[1-9][0-9]", version) and version >= "3.11"):
            raise LabError(f"--python is 3.11 or a later version, such as 3.13, not {version!r}.")
    here = Target.here()
    pairs = itertools.product(platforms or [here.platform], pythons or [here.python])
    return sorted({Target(*pair) for pair in pairs})


def gather(
    target: Target, wanted: Iterable[str], excluded: Collection[str], pins: Path, folder: Path
) -> None:
    """The installer never asks for what is `excluded`, so neither it nor its needs are fetched."""
    lines = (line for line in pins.read_text("utf-8").splitlines() if line)
    pinned = [pin for pin in map(Requirement, lines) if target.wants(pin)]
    needs: dict[str, list[Requirement]] = {}  # of each package that has been fetched
    followed: set[tuple[str, frozenset[str]]] = set()
    waiting = [it for it in map(Requirement, wanted) if target.wants(it)]
    while waiting:
        new = {_name(it): it for it in waiting if _name(it) not in needs}
        versions = [[pin for pin in pinned if _name(pin) == name] or [new[name]] for name in new]
        # pip takes one version of a package at a time.
        for batch in itertools.zip_longest(*versions):
            for name, requirements in _download(target, filter(None, batch), folder):
                needs.setdefault(name, []).extend(requirements)
        asked = {(_name(it), frozenset(it.extras)) for it in waiting} - followed
        followed |= asked
        waiting = [it for name, extras in asked for it in needs[name] if target.wants(it, extras)]
        waiting = [it for it in waiting if _name(it) not in excluded]


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def _download(
    target: Target, wanted: Iterable[Requirement], folder: Path
) -> Iterator[tuple[str, list[Requirement]]]:
    """Yields each package's name and what it requires."""
    pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
    if target.python != Target.here().python:
        pip += [f"--python-version={target.python}.{_PATCHES[-1]}"]
    if target.platform != Target.here().platform:
        pip += [f"--platform={tag}" for tag in PLATFORMS[target.platform].tags]
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        pip += ["--dest", scratch, *(f"{it.name}{it.specifier}" for it in wanted)]
        if (result := subprocess.run(pip, capture_output=True, text=True)).returncode:
            raise LabError(
                f"Could not gather the Python packages for {target}. A kit needs the network, room "
                f"on the disk, and a wheel of each package.\npip said: {result.stderr[-600:]}"
            )
        for wheel in list(Path(scratch).iterdir()):
            with zipfile.ZipFile(wheel) as files:
                (about,) = filter(re.compile(r"[^/]+-info/METADATA").fullmatch, files.namelist())
                metadata = email.message_from_bytes(files.read(about))
            wheel.replace(folder / wheel.name)
            requirements = map(Requirement, metadata.get_all("Requires-Dist", []))
            yield canonicalize_name(metadata["Name"]), list(requirements)
