"""The learner's Docker networks, drawn from what the engine reports."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lab.course.lesson import Lesson
from lab.errors import LabError
from lab.views.canvas import BOLD, PLAIN, WIDTH, Canvas
from lab.views.markup import BLUE, GREEN, GREY, counted
from lab.views.picture import Picture

_ABREAST, _WIRE = 3, 84  # the containers on one wire, and the height that it takes


def show_ways_round_docker(lessons: Sequence[Lesson]) -> None:
    """In the notebook of a lesson that needs Docker, link to its solution and to the next lesson."""
    from IPython.core.getipython import get_ipython
    from IPython.display import Markdown, display

    open_one = Path(os.environ.get("JPY_SESSION_NAME", "")).name
    for place, lesson in enumerate(lessons):
        if get_ipython() and open_one.partition(".")[0] == lesson.name:
            text = "This lesson cannot run without Docker. "
            solution = f"Read [the executed solution](solutions/{lesson.name}.ipynb)"
            text += solution if lesson.solution.exists() else "Read it as it is"
            for after in [it for it in lessons[place + 1 :] if "docker" not in it.needs][:1]:
                text += f", or go on to [lesson {after.number}]({after.name}.ipynb)"
            display(Markdown(f"{text}."))


def networks(client: Any, label: str) -> Picture:
    if not hasattr(client, "networks") or not isinstance(label, str):
        raise LabError("networks() takes the engine from lab.docker(), and a label as a str.")
    found = sorted(
        client.networks.list(filters={"label": label}, greedy=True), key=lambda n: n.name
    )
    if not found:
        raise LabError(f"No network has the label {label!r}, so run the cell that creates one.")
    members = [sorted(it.attrs["Containers"].values(), key=lambda it: it["Name"]) for it in found]
    wires = [[its[n : n + _ABREAST] for n in range(0, len(its) or 1, _ABREAST)] for its in members]
    canvas, y = Canvas(sum(40 + _WIRE * len(its) for its in wires)), 40
    for network, its_wires in zip(found, wires, strict=True):
        pool, top = (network.attrs["IPAM"]["Config"] or [{}])[0], y
        canvas.text(170, y - 17, f"{BOLD.fit(network.name, 400)}   {pool.get('Subnet', '')}", BOLD)
        for wire in its_wires:
            canvas.rectangle(78, top, 83, y, GREY)
            canvas.rectangle(78, y - 2.5, WIDTH - 16, y + 2.5, GREY)
            for index, member in enumerate(wire):
                room = (WIDTH - 166) / len(wire)
                x, name = 150 + room * (index + 0.5), PLAIN.fit(member["Name"], room - 18)
                canvas.rule((x, y), (x, y + 48), GREY)
                canvas.box(x, y + 48, f"{name}\n{member['IPv4Address'].split('/')[0]}", BLUE)
            y += _WIRE
        gateway = "no way out" if network.attrs["Internal"] else pool.get("Gateway", "")
        canvas.box(80, top, f"this machine\n{PLAIN.fit(gateway, 140)}", GREEN)
        y += 40
    captions = (
        f"{network.name} holds {counted(len(its), 'container')}."
        for network, its in zip(found, members, strict=True)
    )
    return Picture(canvas, " ".join(captions))
