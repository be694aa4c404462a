"""Pictures of the cluster: its bus, how that grows, and where a name's slot is."""

from collections.abc import Sequence
from typing import Any

from lab.probes import bus
from lab.servers.cluster import SLOTS, Cluster
from lab.views.base import Html
from lab.views.markup import AMBER, BLUE, GREEN, GREY, card, code, table
from lab.views.picture import Picture, box, new_figure, tidy

_COLOURS = {"PUBLISH": AMBER, "SPUBLISH": GREEN}


class BusPicture(Picture):
    """`copies` holds the bus messages that one PUBLISH, and one SPUBLISH, caused."""

    def __init__(self, cluster: Cluster, channel: str) -> None:
        self.nodes = len(cluster.nodes)
        self.copies: dict[str, float] = {}
        owner = cluster.owner(channel)
        shards = sorted(
            {node.name[0] for node in cluster.nodes}, key=lambda s: (s != owner.name[0], s)
        )
        places = {
            node.name: (shards.index(node.name[0]), -int(node.name[1:] or 0))
            for node in cluster.nodes
        }
        depth = self.nodes // len(shards)
        figure = new_figure(1.0 + 1.0 * depth)
        for axes, command in zip(figure.subplots(1, 2), _COLOURS, strict=True):
            received, colour = bus.traffic(cluster, command, channel), _COLOURS[command]
            self.copies[command] = received.total() / bus.MESSAGES
            for node in cluster.nodes:
                x, y = places[node.name]
                if received[node.name]:
                    bend = -0.4 if y == 0 and x > 1 else 0
                    arrow = {
                        "arrowstyle": "-|>",
                        "color": colour,
                        "lw": 2,
                        "shrinkA": 22,
                        "shrinkB": 27 if x else 17,
                    }
                    arrow["connectionstyle"] = f"arc3,rad={bend}"
                    axes.annotate("", (x, y), places[owner.name], arrowprops=arrow, zorder=1)
                role = "replica" if y else "primary"
                count = (
                    f"{bus.MESSAGES} published" if node is owner else f"{received[node.name]} in"
                )
                edge = BLUE if node is owner else colour if received[node.name] else GREY
                box(axes, x, y, f"{node.name} {role}\n{count}", edge, fontsize=8)
            axes.set(xlim=(-0.5, len(shards) - 0.5), ylim=(0.7 - depth, 0.7))
            tidy(axes, f"{command}: {self.copies[command]:g} on the bus for each message")
            axes.axis("off")
        each = ", ".join(f"{command} {count:g}" for command, count in self.copies.items())
        super().__init__(figure, f"Bus messages for each publish, on {self.nodes} nodes: {each}.")


def growth(measured: Sequence[BusPicture], nodes: int) -> Picture:
    """Two measurements, and the straight line through them."""
    small, large = measured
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
    axes.set_xlim(0, nodes * 1.18)
    tidy(axes, "Bus messages for each publish", "nodes, with one replica for each primary")
    return Picture(figure, f"Extended to {nodes} nodes: PUBLISH {ends[0]:g}, SPUBLISH {ends[1]:g}.")


def slots(cluster: Cluster, names: Sequence[str]) -> Html:
    """Each name's slot and primary, as the cluster reports them."""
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
