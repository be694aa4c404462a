"""The pytest plugin, which runs notebooks, and tries each check on answers that are known."""

from lab.testing.answers import Right, Wrong
from lab.testing.repairs import FalseRepair, SoundRepair, edit, restart, restore, send

__all__ = ["FalseRepair", "Right", "SoundRepair", "Wrong", "edit", "restart", "restore", "send"]
