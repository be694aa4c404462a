"""Pictures of the cluster: its bus, how that grows, and where a name's slot is."""

import math
from collections.abc import Sequence
from typing import Any

from lab.errors import LabError
from lab.instruments import bus
from lab.servers.cluster import SLOTS, Cluster
from lab.views.axes import FOOT, Axes
from lab.views.base import Html
from lab.views.canvas import (
    BOLD,
    PLAIN,
    SMALL,
    WIDTH,
    Canvas,
    Font,
    Point,
    between,
    box_size,
    dashes,
)
from lab.views.markup import AMBER, BLUE, GREEN, GREY, card, code, counted, table
from lab.views.picture import Picture

_COLOURS = {"PUBLISH": AMBER, "SPUBLISH": GREEN}


class BusPicture(Picture):
    """`copies` holds the bus messages that one PUBLISH, and one SPUBLISH, caused."""

    def __init__(self, cluster: Cluster, channel: str) -> None:
        if not isinstance(cluster, Cluster) or not isinstance(channel, str):
            raise LabError("bus() takes what lab.cluster() gave, and one channel's name as a str.")
        owner, primaries = cluster.owner(channel), cluster.primaries
        if down := [node.name for node in cluster.nodes if not node.running]:
            raise LabError(
                f"Node {down[0]} is down, so start the cluster again to measure its bus."
            )
        self.nodes = len(cluster.nodes)
        self.copies: dict[str, float] = {}
        shards = sorted(
            {node.name[0] for node in cluster.nodes}, key=lambda s: (s != owner.name[0], s)
        )
        places = {
            node.name: (shards.index(node.name[0]), int(node.name[1:] or 0))
            for node in cluster.nodes
        }
        self.shard_size = depth = self.nodes // len(shards)
        abreast = len(shards) <= 3
        width, height = WIDTH / (1 + abreast), 50 + 110 * depth
        canvas, step = Canvas(height * (2 - abreast)), width / len(shards)
        font = Font(min(11, step // 8))
        for number, (command, colour) in enumerate(_COLOURS.items()):
            left, top = (number * width, 0) if abreast else (0, number * height)
            received = bus.traffic(cluster, command, channel)
            self.copies[command] = received.total() / bus.MESSAGES
            title = f"{command}: {self.copies[command]:g} on the bus for each message"
            canvas.text(left + 6, top + 13, title, BOLD)
            centres = {
                name: (left + step * (column + 0.5), top + 120 + 110 * row)
                for name, (column, row) in places.items()
            }
            boxes, arrows = [], []
            for node in cluster.nodes:
                role = "primary" if node in primaries else "replica"
                count = (
                    f"{bus.MESSAGES} published" if node is owner else f"{received[node.name]} in"
                )
                edge = BLUE if node is owner else colour if received[node.name] else GREY
                boxes.append((*centres[node.name], text := f"{node.name} {role}\n{count}", edge))
                if received[node.name] and node is not owner:
                    ends = centres[owner.name], centres[node.name]
                    arrows.append(_route(*ends, box_size(text, font), step, width))
            _arrows(canvas, arrows, colour)
            for box in boxes:
                canvas.box(*box, font)
        each = ", ".join(f"{command} {count:g}" for command, count in self.copies.items())
        super().__init__(canvas, f"Bus messages for each publish, on {self.nodes} nodes: {each}.")


def _route(start: Point, end: Point, size: Point, step: float, width: float) -> list[Point]:
    """To the edge of the box of this size at `end`. It arches over its own row's other boxes."""
    across, down = abs(end[0] - start[0]), end[1] - start[1]
    if not down and across < 1.5 * step:
        return [start, (end[0] - math.copysign(size[0] / 2 + 2, end[0] - start[0]), end[1])]
    if not across and abs(down) < 165:
        return [start, (end[0], end[1] - math.copysign(size[1] / 2 + 2, down))]
    tip = end[0], end[1] - math.copysign(size[1] / 2 + 2, down)
    if down:
        start = start[0], start[1] + math.copysign(size[1] / 2 - 3, down)
        bend = end[0] + step * 0.8 * (not across), tip[1] - math.copysign(42, down)
    else:
        bend = between(start, end, 0.7)[0], end[1] - 55 - 120 * across / width
    shares = (n / 32 for n in range(33))
    return [between(between(start, bend, it), between(bend, tip, it), it) for it in shares]


def _arrows(canvas: Canvas, routes: Sequence[list[Point]], colour: str) -> None:
    shafts = []
    for *way, tip in routes:
        way = [point for point in way if math.dist(point, tip) > 10]
        x, y = base = between(tip, way[-1], 10 / math.dist(tip, way[-1]))
        dx, dy = (tip[1] - y) * 0.45, (x - tip[0]) * 0.45
        canvas.polygon([tip, (x + dx, y + dy), (x - dx, y - dy)], colour)
        shafts.append([*way, between(base, tip, 0.2)])
    canvas.lines(shafts, colour, 2.3)


def growth(measured: Sequence[BusPicture], nodes: int) -> Picture:
    """Two measurements, and the straight line through them."""
    if not all(isinstance(each, BusPicture) for each in measured):
        raise LabError("bus_growth() takes two results of lab.show.bus().")
    small, large = sorted(measured, key=lambda each: each.nodes)
    if small.nodes == large.nodes or small.shard_size != large.shard_size:
        raise LabError("A line needs two clusters with different primaries= and equal replicas=.")
    fewest, most = 3 * large.shard_size, SLOTS * large.shard_size
    if not (isinstance(nodes, int) and fewest <= nodes <= most):
        raise LabError(f"A cluster like these has from {fewest} to {most:,} nodes, not {nodes!r}.")
    lines = {}
    for command in _COLOURS:
        low, high = small.copies[command], large.copies[command]
        end = high + (high - low) / (large.nodes - small.nodes) * (nodes - large.nodes)
        lines[command] = (small.nodes, low), (large.nodes, high), (nodes, end)
    ends, peak = [it[2][1] for it in lines.values()], max(y for it in lines.values() for _, y in it)
    canvas, across = Canvas(228 + FOOT), (0, max(nodes, large.nodes) * 1.22)
    left = SMALL.width(f"{peak * 1.08:,.0f}") + 16
    axes = Axes(canvas, left, 26, WIDTH - 20, 228, across, up=(-0.06 * peak, 1.08 * peak or 1))

    def measured_line(start: Point, end: Point, colour: str) -> None:
        canvas.lines([(start, end)], colour, 2)
        for x, y in start, end:
            canvas.marks([x], y, "●", colour, 12)

    for command, points in lines.items():
        first, second, last = (axes.at(*point) for point in points)
        measured_line(first, second, _COLOURS[command])
        canvas.lines(dashes(second, last, 2, 3), _COLOURS[command], 2)
        x = max(second[0], last[0])  # an end between the two measurements is named after both
        canvas.text(x + 9, last[1], f"{command}: {points[2][1]:g}", PLAIN)
    measured_line((left + 16, 40), (left + 38, 40), GREY)
    canvas.lines(dashes((left + 13, 57), (left + 42, 57), 2, 3), GREY, 2)
    canvas.text(left + 50, 40, "measured")
    canvas.text(left + 50, 57, "extended, not measured")
    canvas.text(left, 12, "Bus messages for each publish", BOLD)
    axes.left_scale()
    replicas = counted(large.shard_size - 1, "replica")
    axes.bottom_scale(f"nodes, with {replicas} for each primary", whole=True)
    return Picture(canvas, f"Extended to {nodes} nodes: PUBLISH {ends[0]:g}, SPUBLISH {ends[1]:g}.")


def slots(cluster: Cluster, names: Sequence[str]) -> Html:
    """Each name's slot and primary, as the cluster reports them."""
    if not isinstance(cluster, Cluster):
        raise LabError(f"slots() takes what lab.cluster() gave, not {type(cluster).__name__}.")
    rows: list[Any] = []
    for name in names:
        owner = cluster.owner(name)
        rows.append((name, owner.call("CLUSTER", "KEYSLOT", name), owner.name))
    cells = (
        (code(name), str(slot), owner, code(("─" * (slot * 30 // SLOTS) + "●").ljust(30, "─")))
        for name, slot, owner in rows
    )
    page = table(("Channel", "Slot", "Node", f"0 to {SLOTS - 1}"), cells)
    text = "\n".join(f"{name}: slot {slot}, on {owner}" for name, slot, owner in rows)
    return Html(text, card("CLUSTER KEYSLOT", page, BLUE))
