"""Runs as each of the course's kernels starts. It adds a remedy to the errors of cells run out of order."""

from typing import Any

from IPython.core.getipython import get_ipython


def _advise(result: Any) -> None:
    error = result.error_in_exec
    if error and not isinstance(error, KeyboardInterrupt) and type(error).__name__ != "LabError":
        print(
            "If you have not changed this cell, it probably needs an earlier one: run the lesson "
            "again from the top, with Run > Run All Above Selected Cell."
        )


get_ipython().events.register("post_run_cell", _advise)  # type: ignore[union-attr]
