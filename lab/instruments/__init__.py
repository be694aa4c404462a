"""Instruments that connect to a server: the console, the recorder and the relay."""
