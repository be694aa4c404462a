"""The lessons' pictures and toys. Each returns something to display."""

from typing import Any

from lab import api
from lab.probes.console import Reply
from lab.probes.recorder import Recorder
from lab.servers.server import Server
from lab.views import diagrams, network
from lab.views.anatomy import Anatomy
from lab.views.base import LiveView, SideBySide
from lab.views.picture import Picture
from lab.views.playground import PatternPlayground
from lab.views.polling import PollingRace


def side_by_side(*views: LiveView) -> SideBySide:
    """Consoles or panes in a row."""
    return SideBySide(views)


def wiring(*services: str) -> Picture:
    """The links that these services need, with and without a broker."""
    return diagrams.wiring(services)


def networks(engine: Any, label: str) -> Picture:
    """Draw the Docker networks that carry `label`, with their containers."""
    return network.networks(engine, label)


def polling(server: Server) -> PollingRace:
    """Measure polling against push, with a slider for the interval."""
    return PollingRace(server)


def deliveries(**panes: Recorder) -> Picture:
    """Draw which subscription brought each message to each pane."""
    return diagrams.deliveries(panes)


def pattern_playground(pattern: str, channels: list[str]) -> PatternPlayground:
    """Try patterns on a server of its own, so that no other subscriber hears the trials."""
    return PatternPlayground(api.server(name="playground"), pattern, channels)


def frames(**replies: Reply) -> Anatomy:
    """The bytes of a console's replies, explained line by line."""
    return Anatomy({name.replace("_", " "): reply for name, reply in replies.items()})
