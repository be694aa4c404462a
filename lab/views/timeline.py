"""The delivery timeline: a row for each subscriber, and a mark for each message."""

from collections import Counter
from collections.abc import Hashable, Mapping

from lab.errors import LabError
from lab.instruments.timeline import MARKS, Timeline
from lab.views import lanes
from lab.views.arguments import listed, named, refusal
from lab.views.canvas import WIDTH
from lab.views.markup import counted
from lab.views.picture import Picture

MOST_ROWS, MOST_MESSAGES = 40, 1_000_000


class TimelinePicture(Picture):
    """With `strays`, it also tells what each row got that was never sent, and so has no mark."""

    def __init__(self, timeline: Timeline, strays: bool = False) -> None:
        self.counts: dict[str, dict[str, int]] = {}
        total, drawn, lines = len(timeline.sent), [], []
        for row in timeline.results(timeline.rows):
            self.counts[row.name] = row.counts
            tally = [f"{n:,} {what}" for what, n in row.counts.items() if n and what != "sent"]
            notes = [f"{row.strays:,} never sent"] if strays and row.strays else []
            marks: dict[str, list[int]] = {it: _places(row.codes, MARKS.index(it)) for it in MARKS}
            drawn.append(lanes.Lane(row.name, marks, tally + notes))
            lines.append(", ".join([f"{row.name}: {row.tally}", *notes]))
        axes = lanes.draw(
            "Delivery timeline",
            drawn,
            across=(0.4 - total / 60, total * 1.02 + 0.6),
            faults={place + 0.5: name for place, name in timeline.faults.items()},
            crowded=total >= 60,
        )
        label = counted(total, "message") + ", in the order sent" * (total > 1)
        axes.bottom_scale(label, whole=True, within=(1, total))
        super().__init__(axes.canvas, "\n".join(lines))


def _places(codes: bytes, code: int) -> list[int]:
    """The numbers of the messages with this code, less any within a pixel of the one before."""
    places, at = [], codes.find(code)
    while at >= 0:
        places.append(at + 1)
        at = codes.find(code, at + 1 + len(codes) // WIDTH)
    return places


def draw(sent: object, received: object, faults: object) -> TimelinePicture:
    """The timeline of a learner's own lists."""
    messages = _messages(sent, MOST_MESSAGES)
    if len(set(messages)) < len(messages):
        repeated = next(each for each, copies in Counter(messages).items() if copies > 1)
        raise LabError(f"{repeated!r:.40} was sent more than once, so give each message an id.")
    rows = {
        row: _messages(got, 2 * MOST_MESSAGES)  # with room for duplicates
        for row, got in named(received, "subscribers", MOST_ROWS).items()
    }
    if not isinstance(faults, Mapping):
        raise refusal('Give the faults as a dict, such as {3: "cut"}', faults)
    for place in listed(faults, "faults", MOST_ROWS):
        if place not in range(len(messages) + 1):
            raise refusal(
                f"A fault's key is the number sent before it, from 0 to {len(messages):,}", place
            )
    names = {place: str(name) for place, name in faults.items()}
    return TimelinePicture(Timeline(messages, rows, names), strays=True)


def _messages(given: object, most: int) -> list[Hashable]:
    messages = listed(given, "messages", most)
    try:
        hash(tuple(messages))
    except TypeError:
        raise refusal(
            "A message is a number, a str or bytes", next(filter(_unfit, messages))
        ) from None
    return messages


def _unfit(message: object) -> bool:
    try:
        hash(message)
    except TypeError:
        return True
    return False
