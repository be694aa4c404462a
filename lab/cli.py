"""The `pubsub-lab` command."""

import errno
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from lab import api, extras, settings
from lab.classroom import commands
from lab.course import catalog
from lab.errors import LabError
from lab.grading.drill import FAULTS, OUTAGE, TO_RECOVER
from lab.learner import doctor, home, launch, workspace
from lab.learner.room import membership, report, wire
from lab.servers import binaries, janitor

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.add_typer(commands.app, name="class")
_PASS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}


@app.callback()
def course() -> None:
    """A hands-on course on Valkey and Redis Pub/Sub. With no command, opens it in JupyterLab."""


@app.command("open", context_settings=_PASS_ON)
def open_course(context: typer.Context) -> None:
    """Set up, and open the course where you left it. Options such as --no-browser go to JupyterLab."""
    if not all(release.is_fetched for release in binaries.for_lessons()):
        launch.compile_meanwhile()
    setup()
    launch.jupyterlab(context.args)


@app.command()
def setup() -> None:
    """Fetch the servers and fill the workspace, without opening anything."""
    for release in binaries.for_lessons():
        release.fetch()
    for line in workspace.update():
        print(line)
    print(f"Your lessons are in {settings.workspace()}")


@app.command("doctor")
def examine() -> None:
    """Try everything that a lesson needs, and print a report to paste."""
    healthy = True
    for finding in doctor.examine():
        print(finding, flush=True)
        healthy &= not finding.failed
    raise typer.Exit(0 if healthy else 1)


@app.command(context_settings=_PASS_ON)
def cli(
    context: typer.Context,
    lesson: Annotated[str | None, typer.Option(help="Which lesson, if several are open.")] = None,
) -> None:
    """Run the real valkey-cli on the open lesson's server. Other arguments go to it."""
    launch.command_line(context.args, lesson)


@app.command()
def progress() -> None:
    """Show which exercises you have passed."""
    print(home.Progress())


@app.command()
def reset(lesson: Annotated[str, typer.Argument(help="Its number or name, such as 03.")]) -> None:
    """Restore a lesson, keeping a backup of your notebook and all your progress."""
    if backup := workspace.reset(found := catalog.lesson(lesson)):
        print(f"Your notebook is kept as {backup}")
    print(f"Restored {found.name}. If it is open in the course's JupyterLab, it reloads by itself.")


@app.command()
def clean() -> None:
    """Remove servers, containers and networks whose kernel has gone."""
    print(f"Leftovers removed: {janitor.clean()}")


@app.command()
def pack() -> None:
    """Put your notebooks and progress in one zip file, to take elsewhere."""
    print(f"Wrote {workspace.pack()}. In JupyterLab, right-click it and choose Download.")


@app.command()
def join(
    words: Annotated[list[str] | None, typer.Argument(metavar="[CODE] [YOUR NAME]")] = None,
) -> None:
    """Appear on your instructor's board, which is sent your progress and votes, and never your code.

    With no code, it asks for one or, if you have joined, says how things stand.
    """
    if words:
        print(membership.join(*wire.code_and_rest(" ".join(words))))
    elif membership.has_joined():
        print(membership.catch_up())
    else:
        print(report.NOTICE)
        print(membership.join(typer.prompt("The room's code"), typer.prompt("Your name")))


@app.command()
def leave() -> None:
    """Take your row off the instructor's board, and send nothing more."""
    print(membership.leave())


@app.command(context_settings={"allow_interspersed_args": False})
def drill(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND", help="Starts your program.")
    ],
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    patience: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long it may take to recover.")
    ] = TO_RECOVER,
    outage: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long the long outage lasts.")
    ] = OUTAGE,
    fault: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help=f"Only these: {', '.join(FAULTS)}.")
    ] = None,
    one_at_a_time: Annotated[
        bool, typer.Option("--one-at-a-time", help="Never run two copies of it at once.")
    ] = False,
) -> None:
    """Take your own subscriber, in any language, through seven faults on private servers.

    It finds REDIS_URL and CHANNEL in its environment. It prints each payload on a line, and the line `resync` whenever it is subscribed and may have missed something.

    Exits with 0 if it survives them all, 1 if it does not, and 2 if the drill could not be run.
    """  # noqa: E501
    try:
        if junit:  # so that a bad path is found now, and no older report outlives this run
            junit.parent.mkdir(parents=True, exist_ok=True)
            junit.write_bytes(b"<testsuites/>")
        if sys.stderr.isatty():
            print("Drilling...", end="\r", file=sys.stderr, flush=True)
        report = api.drill(
            command, fault or (), patience=patience, outage=outage, one_at_a_time=one_at_a_time
        )
        typer.echo(repr(report).encode())
        if junit:
            junit.write_bytes(report.junit())
    except (LabError, OSError) as error:
        print(f"The drill could not be run. {error}", file=sys.stderr)
        raise typer.Exit(2) from None
    raise typer.Exit(report.exit_code)


@app.command()
def kit(
    folder: Path,
    lessons: commands.Lessons = None,
    solutions: Annotated[bool, typer.Option(help="Whether it holds the solutions.")] = True,
    platform: Annotated[
        list[str] | None, typer.Option(help="linux- or macos-, then x86_64 or arm64. Repeatable.")
    ] = None,
    python: Annotated[list[str] | None, typer.Option(help="Such as 3.13. Repeatable.")] = None,
) -> None:
    """For instructors: gather the course and all that it needs, for use with no network."""
    extras.require("site", "kit")
    from lab.classroom import edition, kit, wheels

    chosen = edition.Edition.of(lessons or (), solutions)
    kit.make(folder, chosen, wheels.targets(platform or (), python or ()))
    print(f"It has {chosen}. Its README.md names the systems that it is for.")
    print(f"Copy {folder} to a laptop's own disk, and run `python3 start.py` in it.")


@app.command()
def site(
    folder: Path,
    lessons: commands.Lessons = None,
    solutions: Annotated[bool, typer.Option(help="Whether it holds the solutions.")] = True,
    repository: Annotated[
        str, typer.Option(metavar="URL", help="Where its readers can get the course.")
    ] = "",
) -> None:
    """Write the course as static pages, with real outputs and every answer folded."""
    extras.require("site", "site")
    from lab.authoring.site import make, sources
    from lab.classroom.edition import Edition

    edition, folder = Edition.of(lessons or (), solutions), folder.expanduser().resolve()
    changed = make(folder, edition.chosen, solutions, repository)
    print(f"The site {'has' if changed else 'already had'} {edition}.")
    if not sources.DOCS.is_dir():
        print("It has no manual or cheat sheet, since only a clone has those.")
    print(f"Open {folder / 'index.html'}, or copy its folder to any static host.")


@app.command(hidden=True, context_settings=_PASS_ON)
def seat(context: typer.Context) -> None:
    """What JupyterHub runs in a learner's container."""
    workspace.update()
    launch.seat(context.args)


@app.command()
def new(folder: Path) -> None:
    """For authors: start a course of your own, with one lesson that works."""
    from lab.authoring.new import write

    print(f"Wrote {write(folder := folder.expanduser().resolve())}. Next:\n")
    print(
        f"export LAB_COURSES={shlex.quote(os.pathsep.join(map(str, [*settings.courses(), folder])))}"
    )
    print(*(f"{settings.COMMAND} {then}".strip() for then in ("build", "test", "")), sep="\n")


@app.command()
def build(
    lessons: Annotated[
        list[str] | None, typer.Argument(help="By default, all those of LAB_COURSES, or else ours.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Only find stale notebooks.")] = False,
) -> None:
    """For authors: write each lesson's notebook, and its executed solution."""
    from lab.authoring import build as builder

    if not check:
        for lesson in builder.chosen(lessons or []):
            print(builder.build(lesson), flush=True)
    elif stale := [line for course in catalog.courses() for line in builder.stale(course)]:
        raise LabError("\n".join([*stale, f"Run `{settings.COMMAND} build`."]))
    else:
        print("The notebooks match their sources.")


@app.command(context_settings=_PASS_ON, add_help_option=False)
def test(context: typer.Context) -> None:
    """For authors: run the notebooks, and try the checks. Other arguments go to pytest."""
    extras.require("test", "test")
    from lab.authoring.test import run_pytest

    run_pytest(context.args)


def main() -> None:
    arguments = sys.argv[1:]
    if not arguments or (arguments[0].startswith("-") and arguments[0] != "--help"):
        arguments.insert(0, "open")
    try:
        settings.pin_courses()
        app(arguments, prog_name=settings.COMMAND)
    except LabError as error:
        sys.exit(str(error))
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = (
            "Free some space"
            if full
            else "Put that right (LAB_WORKSPACE and LAB_CACHE move the course's folders)"
        )
        sys.exit(f"{error}\n{remedy}, then run the same command again.")
