"""Evidence that waiting longer would change nothing, so that a check can fail before its deadline.

An incident's `dead_ends` names the kinds that hold in it. With no evidence, the deadline decides.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from lab.incidents import idle
from lab.incidents.shop import Shop

# The first may be of a fault that is over, and the second of a connection that the fault left dead.
_ENOUGH_COMPLAINTS = 3
_ENOUGH_SLEPT_THROUGH = 2


class Silence(NamedTuple):
    """The services that did nothing, and a sentence on how the check knows that they never will."""

    names: list[str]
    evidence: str


def silence(
    shop: Shop, send: Callable[[], str], kind: str, names: Iterable[str], limit: float
) -> Silence | None:
    """Like `Shop.reaches`. `send` must have had its effect on the server, or told a service."""
    watch = _Watch(shop, send)
    late = shop.reaches(watch.send, kind, names, limit, watch.is_over)
    return (watch.found or Silence(late, f"The check waited {limit:g} s.")) if late else None


def stillness(shop: Shop) -> dict[str, idle.Sleeps | None] | None:
    """Each service's sleeps, if all are idle and no message is on its way to any."""
    if "idle" not in shop.dead_ends or (shop.relay and not shop.relay.is_silent):
        return None
    if not all((before := sleeps(shop)).values()):
        return None
    for node in shop.nodes * 3:  # a turn each to read a message, to pass it on, and to deliver it
        node.call("PING")
    for name, service in shop.services.items():
        if not idle.waits_only_for_input(service, before[name] or {}):
            return None
    return before if sleeps(shop) == before else None


def sleeps(shop: Shop) -> dict[str, idle.Sleeps | None]:
    return {name: idle.sleeps(service) for name, service in shop.services.items()}


class _Watch:
    def __init__(self, shop: Shop, send: Callable[[], str]) -> None:
        self._shop, self._send = shop, send
        self._said = {name: each.complaints() for name, each in shop.services.items()}
        self._before: dict[str, idle.Sleeps | None] = {}
        self._slept_through = 0
        self.found: Silence | None = None

    def send(self) -> str:
        self._before = sleeps(self._shop) if "idle" in self._shop.dead_ends else {}
        return self._send()

    def is_over(self, waiting: list[str]) -> bool:
        if stuck := list(filter(self._keeps_failing, waiting)):
            self.found = Silence(stuck, "Its code is unchanged, and it failed at every try.")
        elif self._have_slept_through(waiting):
            self._slept_through, self._before = self._slept_through + 1, {}
            if self._slept_through == _ENOUGH_SLEPT_THROUGH:
                self.found = Silence(
                    waiting, "The services are all idle, so more time would not help."
                )
        return bool(self.found)

    def _keeps_failing(self, name: str) -> bool:
        """New code in any service might yet remove the cause."""
        services = self._shop.services
        return (
            "retrying" in self._shop.dead_ends
            and services[name].complaints() - self._said[name] >= _ENOUGH_COMPLAINTS
            and all(each.is_as_delivered for each in services.values())
        )

    def _have_slept_through(self, waiting: list[str]) -> bool:
        """A service with new code that woke might treat the next order otherwise."""
        before, services = self._before, self._shop.services
        if not all(
            before.get(name) and before[name] == idle.sleeps(services[name]) for name in waiting
        ):
            return False
        if not (now := stillness(self._shop)):
            return False
        return all(
            name not in waiting and services[name].is_as_delivered
            for name in services
            if now[name] != before[name]
        )
