"""Pub/Sub Lab: real servers, live views and checked exercises. Importing it starts nothing."""

from lab import show
from lab.api import check, claim, docker, hint, progress, server, solution, wait_until, watch
from lab.errors import LabError

__all__ = [
    "LabError",
    "check",
    "claim",
    "docker",
    "hint",
    "progress",
    "server",
    "show",
    "solution",
    "wait_until",
    "watch",
]
