"""The server programs: conda-forge's builds, kept in the user's cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs
from filelock import FileLock

from lab import settings
from lab.errors import LabError
from lab.files import is_open_to_all

# Each gets a folder of its own, because Valkey's package has a program called redis-server too.
PACKAGES = {
    "valkey": ("valkey-server", "9.1.0"),
    "redis": ("redis-server", "8.8.0"),
    "postgresql": ("postgresql", "18.6"),
    "traefik": ("traefik", "3.7.1"),  # the proxy in front of a class's hub
}
SERVERS = ("valkey", "redis", "postgresql")


def product(package: str) -> str:
    return package.capitalize().replace("sql", "SQL")


def title(package: str) -> str:
    return f"{product(package)} {PACKAGES[package][1]}"


def folder(package: str) -> Path:
    cache = settings.cache()
    if package == "postgresql" and os.geteuid() == 0 and not is_open_to_all(cache):
        # It refuses to run as root, and its programs work only where they were installed.
        cache = platformdirs.site_cache_path("pubsub-lab")
    return cache / f"{package}-{PACKAGES[package][1]}"


def is_fetched(package: str) -> bool:
    return (folder(package) / "complete").exists()


def program(package: str, name: str) -> Path:
    """The path of one of a package's programs. Fetches the package if set-up has not."""
    fetch(package)
    return folder(package) / "bin" / name


def fetch(package: str) -> None:
    if is_fetched(package):
        return
    target = folder(package)
    settings.cache().mkdir(parents=True, exist_ok=True)
    with FileLock(settings.cache() / "fetch.lock"):
        if is_fetched(package):
            return
        print(f"Fetching {title(package)}", file=sys.stderr, flush=True)
        shutil.rmtree(target, ignore_errors=True)  # what an interrupted fetch left
        from_kit = settings.KIT.is_dir() and package in SERVERS
        channel = settings.KIT.as_uri() if from_kit else settings.conda_channel()
        _download("install", package, target, channel)
        (target / "complete").touch()


def mirror(channel: Path) -> None:
    """Gather the servers' packages in a folder, from which `fetch` can install them offline."""
    for package in SERVERS:
        _download("mirror", package, channel.absolute(), settings.conda_channel())


def _download(action: str, package: str, target: Path, channel: str) -> None:
    # A process of its own keeps the solver's event loop and memory out of the kernel.
    script, spec = Path(__file__).with_name("download.py"), "==".join(PACKAGES[package])
    download = subprocess.run(
        [
            sys.executable,
            "-P",
            script,
            action,
            spec,
            target,
            settings.cache() / "downloads",
            channel,
        ],
        stdout=subprocess.PIPE,
        text=True,
        umask=0o022,
    )
    if download.returncode:
        raise LabError(_explain(package, channel, download.stdout.strip()))


def _explain(package: str, channel: str, error: str) -> str:
    if "No space left" in error or shutil.disk_usage(settings.cache()).free < 50_000_000:
        remedy = f"The disk that holds {settings.cache()} is full. Free 500 MB"
    elif channel == settings.KIT.as_uri():
        remedy = "Copy the whole kit again, to the kind of system that its README.md names"
    elif "certificate" in error.lower():
        remedy = (
            "The server's certificate is not trusted. "
            "Set SSL_CERT_FILE to a PEM file with your company's certificates"
        )
    elif channel != "conda-forge":
        remedy = "Check that LAB_CONDA_CHANNEL names a mirror of conda-forge that you can reach"
    elif "Cannot solve" in error:
        remedy = "conda-forge has no build for this system. Use a newer Linux or macOS"
    else:
        remedy = (
            "Check the network connection (behind a proxy, set HTTPS_PROXY; "
            "for a mirror of conda-forge, set LAB_CONDA_CHANNEL)"
        )
    again = f"`{settings.COMMAND} setup`" if package in SERVERS else "this command again"
    return (
        f"Could not fetch {title(package)}. {remedy}, then run {again}.\n"
        f"The download said: {error[:300]}"
    )
