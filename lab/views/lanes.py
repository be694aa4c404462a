"""Rows of marks on one scale, as a timeline and a drill's report draw them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lab.views.axes import FOOT, Axes
from lab.views.canvas import BOLD, FAINT, INK, SMALL, WHITE, WIDTH, Canvas, tint
from lab.views.markup import AMBER, BLUE, GREEN, RED

# Shape and height tell the marks apart as well as colour does, even when they crowd into a band.
_LOOKS = {
    "received": ("●", GREEN, 0),
    "lost": ("✖", RED, 9),
    "duplicated": ("◆", AMBER, -9),
    "stale": ("■", BLUE, 9),
    "resync": ("▼", BLUE, -14),
}
_HEAD, _ROW, _LARGE, _LITTLE = 26, 46, 13.5, 9


class Lane(NamedTuple):
    """`marks` holds the places of each kind of mark, and `spells` the stretches to shade."""

    name: str
    marks: Mapping[str, Sequence[float]]
    notes: Sequence[str] = ()
    spells: Sequence[tuple[float, float]] = ()  # each a start and a length


def draw(
    title: str,
    lanes: Sequence[Lane],
    across: tuple[float, float],
    faults: Mapping[float, str],
    crowded: bool,
) -> Axes:
    """Everything but the scale. Each fault is a dashed line, with its name if it has one."""
    names = [SMALL.fit(lane.name, 220) for lane in lanes]
    notes = ["\n".join(lane.notes) for lane in lanes]
    left, right = SMALL.width(*names) + 14, WIDTH - SMALL.width(*notes) - 14
    per_unit = (right - left) / (across[1] - across[0])
    flags = _flags({left + (at - across[0]) * per_unit: it for at, it in faults.items()}, right)
    top = _HEAD + max((flag.y + 6 for flag in flags if flag.name), default=0)
    row = max(_ROW, SMALL.line * max((len(lane.notes) for lane in lanes), default=0) + 6)
    bottom = top + row * len(lanes) + 4
    canvas = Canvas(bottom + FOOT)
    axes = Axes(canvas, left, _HEAD, right, bottom, across)
    ys = [top + row * (number + 0.5) for number in range(len(lanes))]
    for lane, y, note in zip(lanes, ys, notes, strict=True):
        for start, length in lane.spells:
            canvas.rectangle(
                axes.x(start), y - 18, axes.x(start + length), y + 18, tint(INK, 1 / 16)
            )
        canvas.rule((left, y), (right, y), FAINT)
        canvas.text(right + 8, y, note)
        for kind, places in lane.marks.items():
            sign, colour, drop = _LOOKS[kind]
            size = _LITTLE if crowded and kind != "resync" else _LARGE
            canvas.marks(map(axes.x, places), y + drop, sign, colour, size)
    for flag in flags:
        canvas.rule((flag.x, _HEAD + flag.y - 6), (flag.x, bottom), dashed=True)
    for flag in filter(lambda flag: flag.name, flags):
        canvas.rectangle(flag.left, _HEAD + flag.y - 7, flag.right, _HEAD + flag.y + 7, WHITE)
        canvas.text(flag.left, _HEAD + flag.y, flag.name)
    axes.left_edge(list(zip(ys, names, strict=True)))
    x = WIDTH - 6.0
    for kind, (sign, colour, _) in reversed(_LOOKS.items()):
        if any(lane.marks.get(kind) for lane in lanes):
            canvas.text(x, 12, kind, align="r")
            canvas.marks([x := x - SMALL.width(kind) - 12], 12, sign, colour, _LARGE)
            x -= 24
    canvas.text(left, 12, title, BOLD)
    return axes


class _Flag(NamedTuple):
    x: float
    y: float
    name: str
    left: float
    right: float


def _flags(faults: Mapping[float, str], edge: float) -> list[_Flag]:
    """Each name goes beside its line, and below any earlier name that is in its way."""
    flags: list[_Flag] = []
    for x, fault in sorted(faults.items()):
        width = SMALL.width(name := SMALL.fit(fault, 200))
        left = x + 4 if x + 4 + width <= edge else x - 4 - width
        y = max((it.y + 14 for it in flags if it.right + 8 > min(left, x)), default=8)
        flags.append(_Flag(x, y, name, left, left + width))
    return flags
