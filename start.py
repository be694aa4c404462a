#!/usr/bin/env python3
"""Sets up Pub/Sub Lab in .venv and runs it. Needs only Python.

    python3 start.py            open the course in JupyterLab
    python3 start.py test       run the tests; further arguments go to pytest
    python3 start.py --help     list the other commands

This file keeps to syntax that an old Python can read, so that it can say that it is too old.
"""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

OLDEST_PYTHON = (3, 11)
NEEDED_MB = 1500

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / "bin" / "python")
STAMP = VENV / "pubsub-lab.installed"
FROM_KIT = ["--no-index", "--find-links", "kit/wheels"] if (ROOT / "kit").is_dir() else []
AGAIN = "then run this command again. It carries on from where it stopped."
NETWORK_SIGNS = ("connect", "dns error", "timed out", "failed to fetch", "name resolution", "ssl")


def check_system() -> None:
    system, machine = platform.system(), platform.machine()
    if system == "Windows":
        sys.exit(
            "Valkey does not run on Windows itself. Run `wsl --install` in PowerShell, then clone "
            "the course and run this command inside WSL."
        )
    if system not in ("Linux", "Darwin") or machine not in ("x86_64", "arm64", "aarch64"):
        sys.exit(
            f"The course needs Linux or macOS on x86-64 or 64-bit Arm, not {system} {machine}."
        )
    if system == "Linux" and platform.libc_ver()[0] != "glibc":
        sys.exit("The servers need a Linux with glibc, such as Debian or Fedora. Alpine has none.")
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(
            "The course needs Python {}.{} or newer, and this is {}. Install a newer one from "
            "python.org or your package manager, and run start.py with it.".format(
                *OLDEST_PYTHON, platform.python_version()
            )
        )


def wanted_stamp() -> str:
    """Changes whenever the installation must be redone: new pins, or a folder that has moved."""
    files = [(ROOT / name).read_bytes() for name in ("requirements.txt", "pyproject.toml")]
    return hashlib.sha256(b"".join(files) + os.fsencode(ROOT)).hexdigest()


def is_installed() -> bool:
    return os.path.exists(PYTHON) and STAMP.exists() and STAMP.read_text() == wanted_stamp()


def install() -> None:
    import fcntl

    VENV.mkdir(exist_ok=True)
    with (VENV / "setup.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_installed():
            return
        STAMP.unlink(missing_ok=True)
        # The stamp is written last, and each step can be repeated, so any interruption heals.
        if not works("-m", "uv", "--version"):
            install_uv()
        step(
            "Installing JupyterLab and the course",
            [PYTHON, "-m", "uv", "pip", "install", "--python", PYTHON, "--editable"]
            + [".[test,classroom]", "--constraints", "requirements.txt", *FROM_KIT],
        )
        # Python reads a .pth file in the locale's encoding, so it must hold no accents.
        for link in VENV.glob("lib/*/site-packages/*pubsub_lab.pth"):
            link.write_text(os.path.relpath(ROOT, link.parent.resolve()))
        STAMP.write_text(wanted_stamp())


def install_uv() -> None:
    try:
        import ensurepip  # noqa: F401
        import venv  # noqa: F401
    except ImportError:
        sys.exit(
            "This Python lacks its venv module. On Debian or Ubuntu, run "
            "`sudo apt install python{}.{}-venv`, {}".format(*sys.version_info[:2], AGAIN)
        )
    for leftover in ("bin", "lib"):
        shutil.rmtree(VENV / leftover, ignore_errors=True)
    step("Making a Python environment in .venv", [sys.executable, "-m", "venv", str(VENV)])
    step(
        "Fetching the installer, uv",
        [PYTHON, "-m", "pip", "install", "--retries=1", "-c", "requirements.txt", "uv", *FROM_KIT],
    )


def works(*arguments: str) -> bool:
    quiet = subprocess.DEVNULL
    return os.path.exists(PYTHON) and not subprocess.call(
        [PYTHON, *arguments], stdout=quiet, stderr=quiet
    )


def step(title: str, command: "list[str]") -> None:
    print(f"{title}...", file=sys.stderr, flush=True)
    result = subprocess.run(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    )
    if result.returncode:
        said = "\n".join("  " + line[:200] for line in result.stdout.strip().splitlines()[-4:])
        sys.exit(f"{title} failed:\n{said}\n\n{remedy(result.stdout)}, {AGAIN}")


def remedy(output: str) -> str:
    output = output.lower()
    if "no space left" in output or "quota" in output or shutil.disk_usage(ROOT).free < 20_000_000:
        return f"The disk is full. Free {NEEDED_MB} MB"
    if FROM_KIT:
        return "Copy the kit to your own disk, and use the system and Python that it was made for"
    if any(sign in output for sign in NETWORK_SIGNS):
        return "The first start needs the network. Connect (behind a proxy, set HTTPS_PROXY)"
    if "permission denied" in output or "read-only" in output:
        return "Move the course to a folder that you can write to"
    return "Put right what that says, or delete the folder .venv"


def run(arguments: "list[str]") -> None:
    # uv compiles nothing, so with this set every kernel would compile its imports afresh.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if arguments[:1] != ["test"]:
        os.execv(PYTHON, [PYTHON, "-P", "-m", "lab", *arguments])
    if subprocess.call([PYTHON, "-P", "-m", "lab", "setup"]):
        sys.exit(1)
    os.chdir(ROOT)
    os.execv(PYTHON, [PYTHON, "-m", "pytest", "--numprocesses=2", *arguments[1:]])


def main() -> None:
    check_system()
    try:
        if not is_installed():
            install()
        run(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit("\nInterrupted. Run this command again to finish setting up.")
    except OSError as error:
        sys.exit(f"{error}\n{remedy(str(error))}, {AGAIN}")


if __name__ == "__main__":
    main()
