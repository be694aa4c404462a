"""Pictures of the cluster: its bus, how that grows, and where a name's slot is."""

from collections.abc import Sequence
from typing import Any

from lab.errors import LabError
from lab.instruments import bus
from lab.servers.cluster import SLOTS, Cluster
from lab.views.base import Html
from lab.views.markup import AMBER, BLUE, GREEN, GREY, card, code, counted, table
from lab.views.picture import Picture, box, new_figure, tidy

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
            node.name: (shards.index(node.name[0]), -int(node.name[1:] or 0))
            for node in cluster.nodes
        }
        self.shard_size = depth = self.nodes // len(shards)
        rows, columns = (1, 2) if len(shards) <= 4 else (2, 1)
        figure, size = new_figure(rows * (1.0 + depth)), min(8, 64 / len(shards))
        for axes, command in zip(figure.subplots(rows, columns), _COLOURS, strict=True):
            received, colour = bus.traffic(cluster, command, channel), _COLOURS[command]
            self.copies[command] = received.total() / bus.MESSAGES
            for node in cluster.nodes:
                x, y = places[node.name]
                if received[node.name]:
                    bend = -0.8 / (len(shards) - 1) / rows if y == 0 and x > 1 else 0
                    arrow = {
                        "arrowstyle": "-|>",
                        "color": colour,
                        "lw": 2,
                        "shrinkA": 22,
                        "shrinkB": 27 if x else 17,
                    }
                    arrow["connectionstyle"] = f"arc3,rad={bend}"
                    axes.annotate("", (x, y), places[owner.name], arrowprops=arrow, zorder=1)
                role = "primary" if node in primaries else "replica"
                count = (
                    f"{bus.MESSAGES} published" if node is owner else f"{received[node.name]} in"
                )
                edge = BLUE if node is owner else colour if received[node.name] else GREY
                box(axes, x, y, f"{node.name} {role}\n{count}", edge, fontsize=size)
            axes.set(xlim=(-0.5, len(shards) - 0.5), ylim=(0.7 - depth, 0.7))
            tidy(axes, f"{command}: {self.copies[command]:g} on the bus for each message")
            axes.axis("off")
        each = ", ".join(f"{command} {count:g}" for command, count in self.copies.items())
        super().__init__(figure, f"Bus messages for each publish, on {self.nodes} nodes: {each}.")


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
    figure = new_figure(2.8)
    axes, ends = figure.subplots(), []
    for command, colour in _COLOURS.items():
        low, high = small.copies[command], large.copies[command]
        ends.append(high + (high - low) / (large.nodes - small.nodes) * (nodes - large.nodes))
        axes.plot((small.nodes, large.nodes), (low, high), "o-", color=colour)
        axes.plot((large.nodes, nodes), (high, ends[-1]), ":", color=colour)
        axes.text(nodes, ends[-1], f" {command}: {ends[-1]:g}", va="center", size=9)
    axes.plot([], [], "o-", color=GREY, label="measured")
    axes.plot([], [], ":", color=GREY, label="extended, not measured")
    axes.legend(frameon=False, fontsize=8)
    axes.set_xlim(0, max(nodes, large.nodes) * 1.18)
    replicas = counted(large.shard_size - 1, "replica")
    tidy(axes, "Bus messages for each publish", f"nodes, with {replicas} for each primary")
    return Picture(figure, f"Extended to {nodes} nodes: PUBLISH {ends[0]:g}, SPUBLISH {ends[1]:g}.")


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
