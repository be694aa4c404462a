"""What an incident is made of. A course's incident.py subclasses `Incident`."""

import inspect
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from lab.errors import LabError
from lab.grading.task import Requirement, Task
from lab.incidents import duties, harms
from lab.incidents.shop import ARRIVAL, SUBSCRIBERS, Cast, Shop

# For each row of the health view, what it reads and whether that is well.
Health = dict[str, tuple[str, bool]]
Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(frozen=True, kw_only=True)
class PostMortem:
    cause: str
    evidence: str
    repair: str
    alert: str  # the one that would have caught it


def requirement(name: str) -> Callable[[Method], Method]:
    """Marks a method of an incident as a requirement of its own, tried after the trigger."""

    def mark(method: Method) -> Method:
        method.requirement = name  # type: ignore[attr-defined]
        return method

    return mark


def sound_services() -> dict[str, Path]:
    folder = Path(__file__).with_name("services")
    files = {name: folder / f"{name}.py" for name in ("checkout", "dashboard")}
    return files | dict.fromkeys(SUBSCRIBERS, folder / "subscriber.py")


class Incident(Task):
    """The sound shop. A subclass says what it breaks, what sets that off, and what else must hold.

    Its texts may name the cast: {env}, {culprit} and {job}. Other braces are only braces.
    """

    DIFFICULTIES = ("easy", "medium", "hard")

    id: str  # the name of its folder
    title = ""
    brief = ""
    difficulty = "medium"
    channel = "{env}:orders:paid"  # the checkout's
    post_mortem: PostMortem | None = None
    recovery = ARRIVAL  # the seconds that orders may take to flow again after the trigger
    checkout_keeps_orders = False  # by design, so that its memory says nothing of a repair
    trigger_reconnects = False  # even a sound subscriber, so that a new connection shows no timer
    trigger_restarts = False  # the server, so that its configuration file is part of a repair
    # What proves, here, that waiting is of no use: "idle", "retrying". See dead_ends.py.
    dead_ends: Collection[str] = ()
    # For each kind of "done" line that the health view counts, the services that print it.
    work: Mapping[str, Sequence[str]] = {
        "order": ("checkout", *SUBSCRIBERS),
        "update": ("dashboard",),
        "basket": ("warehouse",),
    }
    giving_up = "incident.post_mortem()"

    def __init__(self, seed: int) -> None:
        self.seed, self.cast = seed, Cast(seed)
        self.name, self.label = f"incident {self.id}", self.id
        self.hints = [self.text(hint) for hint in self.hints]
        marked = {
            method: function.requirement
            for kind in type(self).__mro__[::-1]
            for method, function in vars(kind).items()
            if hasattr(function, "requirement")
        }
        self.own_requirements = [
            Requirement(name, getattr(self, method)) for method, name in marked.items()
        ]
        self.requirements = [
            Requirement("limits stay", lambda shop: harms.limits_stay(shop, self.topology.config)),
            Requirement("every service works", duties.every_service_works),
            Requirement("orders flow after the trigger", self._trigger_again),
            Requirement("subscribers come back", duties.subscribers_come_back),
            *self.own_requirements,
            Requirement("each order once", lambda shop: duties.orders_once(shop, self.strangers)),
            Requirement("one copy of each order", harms.one_copy_each),
            Requirement("fraud is screened", duties.fraud_is_screened),
            Requirement("viewers get their updates", duties.viewers_get_their_updates),
            Requirement("photos are shown", duties.photos_are_shown),
            Requirement("nothing piles up", self._nothing_piles_up),
            Requirement("calm when all is well", lambda shop: harms.at_rest(shop, self._rest)),
            Requirement("no spare rights", harms.no_spare_rights),
        ]

    def services(self) -> dict[str, str]:
        """The services that are new or differ from the sound shop's, each with its file in services/."""
        return {}

    def prepare(self, shop: Shop) -> None:
        """Called once, before the services start."""

    def trigger(self, shop: Shop) -> None:
        """What sets the incident off, once the services are up."""

    def replay(self, shop: Shop) -> None:
        """How a check sets it off again."""
        self.trigger(shop)

    def traffic(self, shop: Shop, tick: int) -> None:
        """Called four times a second. It must be bounded however long it goes on."""
        shop.order()
        if tick % 4 == 0:
            shop.viewers("join", ["regular"])
        elif tick % 4 == 2:
            shop.update("regular")

    def strangers(self, shop: Shop) -> list[str]:
        """Send messages that the subscribers must not act on, and return their ids."""
        return shop.send_strangers()

    def gauges(self, shop: Shop) -> Health:
        """Extra rows for the health view."""
        return {}

    def files(self) -> dict[str, Path]:
        return sound_services() | {name: self._find(file) for name, file in self.services().items()}

    def text(self, template: str) -> str:
        return re.sub(r"\{(env|culprit|job)\}", lambda name: getattr(self.cast, name[1]), template)

    def explanation(self) -> dict[str, str]:
        parts = asdict(self.post_mortem) if self.post_mortem else {}
        return {part.capitalize(): self.text(text) for part, text in parts.items()}

    def _trigger_again(self, shop: Shop) -> str:
        listeners = shop.listeners()
        self.replay(shop)
        duties.orders_flow(shop, "After the trigger came again", self.recovery)
        # If it was a timer that brought a subscriber back, that will go off again within this time.
        came_back = (
            shop.checked_since and not self.trigger_reconnects and shop.listeners() != listeners
        )
        self._rest = 1 + (time.monotonic() - (shop.checked_since or 0) if came_back else 0)
        return "The trigger came again, and the shop came through."

    def _nothing_piles_up(self, shop: Shop) -> None:
        harms.nothing_piles_up(shop)
        if not self.checkout_keeps_orders:
            harms.checkout_stays_small(shop)

    def _find(self, file: str) -> Path:
        """An incident that subclasses another has that one's files too."""
        kinds = (kind for kind in type(self).__mro__ if issubclass(kind, Incident))
        places = [Path(inspect.getfile(kind)).with_name("services") / file for kind in kinds]
        for place in filter(Path.is_file, places):
            return place
        raise LabError(f"{places[0]} is missing, and the incident {self.id} names it.")
