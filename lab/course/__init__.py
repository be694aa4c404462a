"""Reads course folders: their lessons, exercises and incidents. Ours is read like any other."""
