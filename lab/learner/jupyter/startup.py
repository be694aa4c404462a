"""Runs as each of the course's kernels starts, so that even a first cell gets the lab's care."""

import lab  # noqa: F401
