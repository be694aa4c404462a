"""Tasks and their requirements, the trial of an answer under a deadline, and the verdict."""

from lab.grading.exercise import Exercise
from lab.grading.trial import LIMIT, Trial, as_set, brief

__all__ = ["LIMIT", "Exercise", "Trial", "as_set", "brief"]
