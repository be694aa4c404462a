"""The optional parts of an installation. start.py fetches them; the package only names them."""

from importlib.util import find_spec

from lab import settings
from lab.errors import LabError

_MODULES = {
    "test": ("pytest", "xdist", "nbval"),
    "classroom": ("jupyterhub", "dockerspawner", "jupyterhub_traefik_proxy", "python_calamine"),
    "site": ("myst_nb", "furo", "lxml", "nh3"),
}


def require(extra: str, command: str) -> None:
    if all(map(find_spec, _MODULES[extra])):
        return
    remedy = (
        f'Install the course again with it: `pip install ".[{extra}]"` in a clone.'
        if settings.INSTALLED
        else f"Run it as `python3 start.py {command}`, which fetches that."
    )
    raise LabError(f"`{command}` needs pubsub-lab's `{extra}` extra. {remedy}")
