"""Kernels for the build and the notebook tests."""

import secrets
import tempfile
from pathlib import Path

from traitlets.config import Config


def on_unix_sockets() -> Config:
    """Settings for one kernel. With TCP, a busy machine can take a port before the kernel does."""
    stem = Path(tempfile.gettempdir()) / f"pubsub-lab-kernel-{secrets.token_hex(4)}"
    return Config({"KernelManager": {"transport": "ipc", "ip": str(stem)}})
