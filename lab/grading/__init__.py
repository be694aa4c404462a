"""Runs a learner's answer under a deadline, gives a verdict, and remembers progress."""
