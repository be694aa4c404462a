"""Pub/Sub Lab: real servers, live views and checked exercises. Importing it starts nothing."""

from lab import show
from lab.api import (
    chat,
    check,
    claim,
    cluster,
    docker,
    hint,
    incident,
    incidents,
    postgres,
    progress,
    relay,
    server,
    solution,
    wait_until,
    watch,
)
from lab.errors import Crash, LabError
from lab.learner import in_kernel

__all__ = [
    "Crash",
    "LabError",
    "chat",
    "check",
    "claim",
    "cluster",
    "docker",
    "hint",
    "incident",
    "incidents",
    "postgres",
    "progress",
    "relay",
    "server",
    "show",
    "solution",
    "wait_until",
    "watch",
]

in_kernel.attach()
