#!/usr/bin/env python3
"""Sets up Pub/Sub Lab in .venv and runs it. Needs only Python.

    python3 start.py            open the course in JupyterLab
    python3 start.py test       run the tests; further arguments go to pytest
    python3 start.py --help     list the other commands

This file keeps to syntax that an old Python can read, so that it can say that it is too old.
"""

import ast
import functools
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

OLDEST_PYTHON = (3, 11)
NEEDED_MB = 1200

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / "bin" / "python")
WHEELS = ROOT / "kit" / "wheels"
FROM_KIT = ["--no-index", "--find-links", "kit/wheels"] if WHEELS.is_dir() else []
UV_INSTALL = [PYTHON, "-m", "uv", "pip", "install", "--python", PYTHON, "-c", "requirements.txt"]
PIP_OPTIONS = ["--retries=1", "--no-compile", "--no-cache-dir", "--disable-pip-version-check"]
AGAIN = "then run this command again. It carries on from where it stopped."
NETWORK_SIGNS = ("connect", "dns error", "timed out", "name resolution", "proxy error")
CERTIFICATE_SIGNS = ("certificate", "unknownissuer")
INDEX_SIGNS = ("no matching distribution", "no solution found", "failed to fetch")

# A learner gets the course alone. These commands add extras when they are first used.
COURSE = "course"
EXTRAS = {
    "test": ["test", "dev", "classroom", "site"],
    "class": ["classroom"],
    "site": ["site"],
    "kit": ["site"],
}

# uv reads none of pip's settings, which is where a company names its mirror.
UV_VARIABLES = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "trusted-host": "UV_INSECURE_HOST",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}

# iCloud marks the files in .venv as hidden, and Python skips a hidden .pth file but not a module.
POINTER = """\
# Written by start.py: loads the package from the course's own folder.
import importlib.util, os, sys
path = os.path.realpath(os.path.join(os.path.dirname(__file__), {!a}, "__init__.py"))
spec = importlib.util.spec_from_file_location("lab", path)
sys.modules["lab"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["lab"])
"""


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


def stamp(part: str) -> Path:
    return VENV / f"{part}.installed"


def is_installed(part: str) -> bool:
    done = stamp(part)
    return os.path.exists(PYTHON) and done.exists() and done.read_text() == wanted_stamp()


def install(part: str) -> None:
    import fcntl

    VENV.mkdir(exist_ok=True)
    with (VENV / "setup.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_installed(part):
            return
        # The stamp is written last, and each step can be repeated, so any interruption heals.
        if part == COURSE:
            install_course()
        else:
            uv_install(f"Installing the {part} extra", "-r", "pyproject.toml", "--extra", part)
        stamp(part).write_text(wanted_stamp())


def install_course() -> None:
    for outdated in VENV.glob("*.installed"):
        outdated.unlink()
    # An attempt with another Python may have left its environment here.
    if not works("-c", f"import pip, sys, uv; sys.exit(sys.version != {sys.version!a})"):
        install_uv()
    uv_install("Installing JupyterLab and the course", "--editable", ".", "uv", pip_wheel())
    packages = site_packages()
    # Python reads a .pth file in the locale's encoding, so it must hold no accents.
    for link in packages.glob("*pubsub_lab.pth"):
        link.write_text(os.path.relpath(ROOT, packages))
    (packages / "lab").mkdir(exist_ok=True)
    pointer = POINTER.format(os.path.relpath(ROOT / "lab", packages / "lab"))
    (packages / "lab" / "__init__.py").write_text(pointer)


def site_packages() -> Path:
    return next(VENV.resolve().glob("lib/*/site-packages"))


def pip_wheel() -> str:
    """The one that came with this Python. A distribution may keep it in a folder of its own."""
    import sysconfig

    try:
        import ensurepip

        places = sysconfig.get_config_var("WHEEL_PKG_DIR"), f"{ensurepip.__path__[0]}/_bundled"
        return max(str(it) for place in places if place for it in Path(place).glob("pip-*.whl"))
    except (ImportError, ValueError):
        sys.exit(
            "This Python lacks its venv module. On Debian or Ubuntu, run "
            "`sudo apt install python{}.{}-venv`, {}".format(*sys.version_info[:2], AGAIN)
        )


def install_uv() -> None:
    wheel = pip_wheel()
    for leftover in ("bin", "lib"):
        shutil.rmtree(VENV / leftover, ignore_errors=True)
    # venv would spend seconds on compiling pip. Unpacked, it runs at once, and uv installs it later.
    venv = [sys.executable, "-m", "venv", "--without-pip", str(VENV)]
    step("Making a Python environment in .venv", venv)
    shutil.unpack_archive(wheel, site_packages(), "zip")
    pin = re.findall(r"(?m)^uv==\S+", (ROOT / "requirements.txt").read_text())
    step(
        "Fetching the installer, uv",
        [PYTHON, "-m", "pip", "install", *PIP_OPTIONS, *pin, *FROM_KIT],
        pip_environment(),
    )


def uv_install(title: str, *arguments: str) -> None:
    pip = {} if FROM_KIT else pip_settings()
    environment = {UV_VARIABLES[name]: pip[name] for name in UV_VARIABLES if name in pip}
    # Like pip, look in every index for the pinned version, not only in the first with its name.
    environment.update(UV_INDEX_STRATEGY="unsafe-first-match", UV_TLS_CA_STORE="system,bundled")
    environment.update(os.environ)
    options = []
    if pip.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        options = ["--no-index", *(f"--find-links={x}" for x in pip.get("find-links", "").split())]
    if "cert" in pip:
        environment["SSL_CERT_FILE"] = os.path.expanduser(pip["cert"])
    step(title, [*UV_INSTALL, *arguments, *options, *FROM_KIT], environment)


@functools.lru_cache()
def pip_settings() -> "dict[str, str]":
    """What `pip install` would take from its configuration files and its variables."""
    listing = step("", [PYTHON, "-m", "pip", "config", "list"], dict(os.environ, PIP_QUIET="0"))
    return {
        name: " ".join(ast.literal_eval(value).split())
        for section in ("global", "install", ":env:")
        for name, value in re.findall(rf"^{section}\.([\w-]+)=(.+)", listing, re.MULTILINE)
    }


def pip_environment() -> "dict[str, str]":
    """Before 24.2, pip trusts neither the system's certificates nor SSL_CERT_FILE."""
    import ssl

    trusted = ssl.get_default_verify_paths().cafile
    if trusted and "cert" not in pip_settings():
        return dict(os.environ, PIP_CERT=trusted)
    return dict(os.environ)


def works(*arguments: str) -> bool:
    quiet = subprocess.DEVNULL
    return os.path.exists(PYTHON) and not subprocess.call(
        [PYTHON, *arguments], stdout=quiet, stderr=quiet
    )


def step(title: str, command: "list[str]", environment: "dict[str, str] | None" = None) -> str:
    if title:
        print(f"{title}...", file=sys.stderr, flush=True)
    result = subprocess.run(
        command,
        cwd=ROOT,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    if result.returncode:
        said = "\n".join("  " + line[:200] for line in result.stdout.strip().splitlines()[-4:])
        sys.exit(f"{title or 'pip'} failed:\n{said}\n\n{remedy(result.stdout)}, {AGAIN}")
    return result.stdout


def remedy(output: str) -> str:
    output = output.lower()
    if "no space left" in output or "quota" in output or shutil.disk_usage(ROOT).free < 20_000_000:
        return f"The disk is full. Free {NEEDED_MB} MB"
    if "permission denied" in output or "read-only" in output:
        return "Copy the course to a folder of your own that you can write to"
    if FROM_KIT:
        minors = sorted(set(re.findall(r"-cp3(\d+)-cp3", " ".join(os.listdir(WHEELS)))))
        if minors and str(sys.version_info[1]) not in minors:
            return "This kit is not for Python {}. Put {} before start.py".format(
                platform.python_version(), " or ".join(f"python3.{minor}" for minor in minors)
            )
        return "Copy the whole kit again, to the kind of system that its README.md names"
    if any(sign in output for sign in CERTIFICATE_SIGNS):
        return (
            "The package index's certificate is not trusted. Set SSL_CERT_FILE (and PIP_CERT, if "
            "you use it) to a PEM file with your company's certificates"
        )
    if any(sign in output for sign in NETWORK_SIGNS):
        return (
            "This step needs the network. Connect (behind a proxy, set HTTPS_PROXY; "
            "for a mirror, check PIP_INDEX_URL or pip.conf)"
        )
    if any(sign in output for sign in INDEX_SIGNS):
        return (
            "The package index did not supply a package for this system. "
            "If PIP_INDEX_URL or pip.conf names a mirror, check its address and your login"
        )
    return "Put right what that says, or delete the folder .venv"


def main() -> None:
    check_system()
    command = "".join(sys.argv[1:2])
    try:
        for part in [COURSE, *EXTRAS.get(command, [])]:
            if not is_installed(part):
                install(part)
        # pip fetches a kit's wheels, those of the extras included.
        environment = pip_environment() if command == "kit" else dict(os.environ)
        # uv compiles nothing, so with this set every kernel would compile its imports afresh.
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        os.execve(PYTHON, [PYTHON, "-P", "-m", "lab", *sys.argv[1:]], environment)
    except KeyboardInterrupt:
        sys.exit("\nInterrupted. Run this command again to finish setting up.")
    except OSError as error:
        sys.exit(f"{error}\n{remedy(str(error))}, {AGAIN}")


if __name__ == "__main__":
    main()
