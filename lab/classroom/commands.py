"""The `pubsub-lab class` commands."""

import contextlib
import time
from pathlib import Path
from typing import Annotated

import typer

from lab import extras, settings
from lab.classroom import hub, roster
from lab.errors import LabError
from lab.files import write_whole

app = typer.Typer(help="For instructors: hosted seats, and the board.", no_args_is_help=True)

Folder = Annotated[Path, typer.Option(help="Where the class's passwords and work are kept.")]
_DEFAULT = Path("class")


@app.command()
def start(
    names: Annotated[Path, typer.Argument(metavar="ROSTER", help="A file with one name a line.")],
    folder: Folder = _DEFAULT,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = hub.Options.host,
    port: int = hub.Options.port,
    certificate: Annotated[Path | None, typer.Option(help="For TLS, as PEM.")] = None,
    key: Annotated[Path | None, typer.Option(help="The certificate's private key.")] = None,
    url: Annotated[str, typer.Option(help="The link for the slips, if not that address.")] = "",
    memory: Annotated[str, typer.Option(help="For each seat.")] = hub.Options.memory,
    cpus: Annotated[float, typer.Option(help="For each seat.")] = hub.Options.cpus,
) -> None:
    """Start JupyterHub with a seat for each name, and print the slips."""
    extras.require("classroom", "class start")
    options = hub.Options(host, port, certificate, key, memory, cpus)
    slips = roster.slips(
        hub.start(folder.absolute(), roster.read(names), options), url or options.url
    )
    write_whole(folder / "slips.txt", f"{slips}\n".encode())
    print(
        f"{slips}\n\nThe hub is at {options.url}. To print the slips, open {folder / 'slips.txt'}."
    )


@app.command()
def stop(folder: Folder = _DEFAULT) -> None:
    """Stop the hub and every seat. Everyone's work is kept."""
    if not roster.seats(folder):
        raise LabError(f"There is no class in {folder.absolute()}. Name its --folder.")
    print("Stopped." if hub.stop(folder.absolute()) else "It was not running.")
    print(f"Everyone's work is in {folder / 'seats'}")


@app.command()
def board(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Progress files, or folders of them.")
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

    if not (files or roster.seats(folder)):
        raise LabError(f"Name some progress files, or run `{settings.COMMAND} class start` first.")
    console, now = Console(), Board(folder, files or (), anonymous)
    if csv:
        write_whole(csv, now.as_csv().encode("utf-8-sig"))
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
