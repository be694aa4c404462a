"""The `pubsub-lab class` commands."""

import contextlib
import gc
import signal
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from lab import extras, settings
from lab.classroom import hub, roster, seats
from lab.classroom.columns import Choice
from lab.classroom.edition import Edition
from lab.classroom.marking.command import mark
from lab.classroom.seats import Changes
from lab.errors import LabError
from lab.files import write_whole
from lab.servers.ports import HOST

app = typer.Typer(
    help="For instructors: hosted seats, the room, and the board.", no_args_is_help=True
)

Folder = Annotated[Path, typer.Option(help="Where the class's passwords and work are kept.")]
Roster = Annotated[
    Path, typer.Argument(metavar="ROSTER", help="A CSV file, a workbook, or one name a line.")
]
Name = Annotated[
    list[str] | None, typer.Option(help="The name's column, by title or number. Repeat for parts.")
]
Id = Annotated[str, typer.Option(help="The column that tells people apart.")]
Same = Annotated[
    list[str] | None, typer.Option(metavar="LOGIN=NAME", help="Keep a seat under a corrected name.")
]
New = Annotated[bool, typer.Option("--new", help="Any other new names are new people.")]
Lessons = Annotated[
    list[str] | None, typer.Option(metavar="01,03", help="Only these lessons, and 00; or `all`.")
]
_DEFAULT = Path("class")

app.command()(mark)


@app.command("roster")
def preview(
    file: Roster,
    folder: Folder = _DEFAULT,
    name: Name = None,
    id: Id = "",
    same: Same = None,
    new: New = False,
) -> None:
    """Print the login and name of each seat that a roster would give. It starts and saves nothing."""
    extras.require("classroom", "class roster")
    for seat in _assign(file, folder, Choice(name or (), id), Changes(same or (), new)):
        print(seat.login, seat.name, sep="\t")


@app.command()
def start(
    file: Roster,
    folder: Folder = _DEFAULT,
    name: Name = None,
    id: Id = "",
    same: Same = None,
    new: New = False,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = hub.Options.host,
    port: int = hub.Options.port,
    certificate: Annotated[Path | None, typer.Option(help="For TLS, as PEM.")] = None,
    key: Annotated[Path | None, typer.Option(help="The certificate's private key.")] = None,
    url: Annotated[str, typer.Option(help="The link for the slips, if not that address.")] = "",
    memory: Annotated[str, typer.Option(help="For each seat.")] = hub.Options.memory,
    cpus: Annotated[float, typer.Option(help="For each seat.")] = hub.Options.cpus,
    disk: Annotated[str, typer.Option(help="A seat that passes it is stopped.")] = hub.Options.disk,
    lessons: Lessons = None,
    solutions: Annotated[
        bool | None, typer.Option(help="The class remembers this, and --lessons.")
    ] = None,
) -> None:
    """Start JupyterHub with a seat for each name, and print the slips. Run it again to add people."""
    extras.require("classroom", "class start")
    enrolled = _assign(file, folder, Choice(name or (), id), Changes(same or (), new))
    before = hub.edition_of(folder)
    solutions = before.solutions if solutions is None else solutions
    edition = Edition.of(lessons, solutions) if lessons else Edition(before.lessons, solutions)
    if link := hub.running_at(folder):
        if edition != before:
            raise LabError(
                f"The hub is running with {before}. To change that, run "
                f"`{settings.COMMAND} class stop` first. It keeps all work."
            )
        seats.save(folder, enrolled)
        state = "The hub runs on, with this roster and its earlier options,"
    else:
        options = hub.Options(host, port, certificate, key, memory, cpus, url, disk, edition)
        hub.start(folder.absolute(), enrolled, options)
        link, state = options.link, "The hub is"
    slips = seats.slips(enrolled, link)
    write_whole(folder / "slips.txt", f"{slips}\n".encode())
    print(f"{slips}\n\n{state} at {link}. To print the slips, open {folder / 'slips.txt'}.")
    print(f"The seats have {edition}.", *hub.notices(folder), sep="\n")


def _assign(file: Path, folder: Path, choice: Choice, changes: Changes) -> list[seats.Seat]:
    enrolled = seats.assign(folder, people := roster.read(file, choice), changes)
    for line in seats.namesakes(people, enrolled):
        print(line, file=sys.stderr)
    return enrolled


@app.command()
def stop(folder: Folder = _DEFAULT) -> None:
    """Stop the hub and every seat. Everyone's work is kept."""
    if not seats.stored(folder):
        raise LabError(f"There is no class in {folder.absolute()}. Name its --folder.")
    print("Stopped." if hub.stop(folder.absolute()) else "It was not running.")
    print(f"Everyone's work is in {folder / 'seats'}", *hub.notices(folder), sep="\n")


def _seldom_collect_garbage() -> None:
    """Looking for it among the modules and records would take a fifth of a board's time."""
    gc.freeze()
    gc.set_threshold(100_000)


@app.command()
def room(
    folder: Folder = _DEFAULT,
    host: Annotated[str, typer.Option(help="The address at which to listen for laptops.")] = HOST,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="By default, the last one, or a free one.")
    ] = 0,
    address: Annotated[str, typer.Option(help="The address for the code, if not --host.")] = "",
    new_code: Annotated[
        bool, typer.Option("--new-code", help="The old code stops working. Who has joined stays.")
    ] = False,
    anonymous: Annotated[
        bool, typer.Option("--anonymous", help="Begin with names hidden.")
    ] = False,
) -> None:
    """Let laptops join the board, and serve it as a page for the projector. Ctrl+C ends it."""
    from lab.classroom.room.opening import Options, opened

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _seldom_collect_garbage()
    options = Options(host, port, address, new_code, anonymous)
    with contextlib.suppress(KeyboardInterrupt), opened(folder, options) as it:
        alone = " Only this machine can join: for laptops, give --host." * (host == HOST)
        print(
            f"The room is open at {it.code.host}, port {it.code.port}.{alone}\n\n"
            "Send this to the class, to run in any of the course's notebooks:\n\n"
            f'import lab; lab.join("{it.code.text}", "Your Name")\n\n'
            f"The projector's page, for you alone: {it.link}\n\n"
            "Ctrl+C closes the room. Opened again at this address, it has the same code.",
            flush=True,
        )
        while True:
            time.sleep(3600)


@app.command()
def board(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Packs, progress files, or folders of them.")
    ] = None,
    folder: Folder = _DEFAULT,
    anonymous: Annotated[
        bool, typer.Option("--anonymous", help="Hide names, for the projector.")
    ] = False,
    csv: Annotated[
        Path | None, typer.Option(help="Write this file, and print the board once.")
    ] = None,
) -> None:
    """Show who has passed what, who is stuck, and the commonest mistakes. Ctrl+C ends it."""
    from rich.console import Console
    from rich.live import Live

    from lab.classroom.board import Board

    if not (files or seats.stored(folder) or (folder / "room").is_dir()):
        raise LabError(
            f"Name some progress files, or first run `{settings.COMMAND} class room` or `class start`."
        )
    _seldom_collect_garbage()
    console, now = Console(), Board(folder, files or (), anonymous)
    if csv:
        write_whole(csv, now.as_csv().encode("utf-8-sig"))
    for notice in () if anonymous else hub.notices(folder):
        print(notice, file=sys.stderr)
    if csv or not console.is_terminal:
        console.print(now)
        return
    with (
        contextlib.suppress(KeyboardInterrupt),
        Live(now, console=console, auto_refresh=False) as live,
    ):
        while True:
            time.sleep(2)
            live.update(Board(folder, files or (), anonymous), refresh=True)
