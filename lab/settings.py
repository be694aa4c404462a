"""Where things are kept, and the defaults that environment variables change."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent
INSTALLED = (PACKAGE / "material").is_dir()
MATERIAL = PACKAGE / "material" if INSTALLED else PACKAGE.parent
LESSONS = MATERIAL / "lessons"
SOLUTIONS = MATERIAL / "solutions"
KIT = MATERIAL / "kit" / "servers"
RECIPES = MATERIAL / "recipes"
COMMAND = "pubsub-lab" if INSTALLED else "python3 start.py"


def engine() -> str:
    return os.environ.get("LAB_ENGINE") or "valkey"


def backend() -> str:
    return os.environ.get("LAB_BACKEND") or "process"


def conda_channel() -> str:
    return os.environ.get("LAB_CONDA_CHANNEL") or "conda-forge"


def records_progress() -> bool:
    return os.environ.get("LAB_PROGRESS") != "off"


def workspace() -> Path:
    default = Path.home() / "pubsub-lab-workspace" if INSTALLED else MATERIAL / "workspace"
    return _folder("LAB_WORKSPACE", default)


def cache() -> Path:
    return _folder("LAB_CACHE", platformdirs.user_cache_path("pubsub-lab"))


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()
