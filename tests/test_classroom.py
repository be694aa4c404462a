"""The board, and the hub's options. tests/test_hub.py has the seats."""

import csv
import json
import os
import zipfile
from datetime import UTC, datetime, timedelta

import pytest
import trustme
from rich.console import Console
from support import command

from lab import LabError
from lab.classroom import hand_ins, hub
from lab.classroom.board import Board


def hand_in(path, **exercises):
    path.write_text(json.dumps({"format": 1, "exercises": exercises}))


def tried(minutes_ago, *mistakes, passed=False):
    when = (datetime.now(UTC) - timedelta(minutes=minutes_ago)).isoformat()
    times = {"first_attempt": when, "last_attempt": when, "passed": when * passed}
    return {"attempts": 2, "mistakes": dict.fromkeys(mistakes, 1), **times}


def test_a_network_is_served_only_over_tls():
    with pytest.raises(LabError, match="only over TLS"):
        hub.Options(host="0.0.0.0").validate()


def test_slips_never_name_the_address_that_means_all(tmp_path):
    trustme.CA().issue_cert("class").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    with pytest.raises(LabError, match="Give --url"):
        hub.Options("0.0.0.0", 8443, tmp_path / "pem", tmp_path / "pem").validate()


def test_every_hand_in_is_on_the_board_under_its_owners_name_or_is_named_as_skipped(tmp_path):
    for folder in "Ana/workspace/incidents/assam-1", "Bo", "Cy", "late":
        (tmp_path / folder).mkdir(parents=True)
    hand_in(progress := tmp_path / "Ana/workspace/progress.json", route=tried(1, passed=True))
    (tmp_path / "Ana/workspace/incidents/assam-1/server.json").write_text("{}")
    for pack, inside in {
        "Bo/my-work.zip": ["progress.json"],
        "late/Di.ZIP": ["workspace/progress.json"],
        "all.zip": ["a/progress.json", "b/progress.json"],
    }.items():
        with zipfile.ZipFile(tmp_path / pack, "w") as archive:
            for name in inside:
                archive.write(progress, name)
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("progress.json", " " * 10_000_000)
    for other in "Cy/03.ipynb", "Ed.ipynb", "torn.zip", ".DS_Store":
        (tmp_path / other).write_text("{}")
    board = Board(tmp_path / "class", [tmp_path])
    assert [it.name for it in board.learners if it.standings["route"].passed] == ["Ana", "Bo", "Di"]
    skipped = [line.partition(":")[0].removeprefix("Skipped ") for line in board.skipped]
    assert skipped == ["Cy", "Ed", "all", "bomb", "torn"]


def test_the_board_finds_who_is_stuck_and_the_commonest_mistake(tmp_path):
    hand_in(tmp_path / "Ana.json", route=tried(12, "wrong rejects", "KeyError"))
    hand_in(tmp_path / "Bo.json", route=tried(30, "KeyError"), announce=tried(1, passed=True))
    board = Board(tmp_path / "class", [tmp_path])
    assert [each.stuck(board.now) for each in board.learners] == [("route", 12), None]
    assert board.commonest_mistakes() == {"route": ("KeyError", 2)}
    hidden = command("class", "board", tmp_path, "--anonymous").stdout
    assert "route, 12 min" in hidden and "Ana" not in hidden


def test_bad_files_are_named_and_skipped_and_text_stays_text(tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    hand_in(inbox / "=cmd[red].json", route=tried(1, "@SUM(1)\x1b[2J[/x]"))
    hand_in(inbox / "badtime.json", route=tried(1) | {"first_attempt": "yesterday"})
    hand_in(inbox / "badcount.json", route=tried(1) | {"mistakes": {"a": [], "b": 1}})
    (inbox / "huge.json").write_text(" " * 300_000 + "{}")
    (inbox / "deep.json").write_text("[" * 100_000)
    (inbox / "link.json").symlink_to(inbox / "=cmd[red].json")
    os.mkfifo(inbox / "pipe.json")
    result = command("class", "board", inbox, "--csv", tmp_path / "out.csv", env={"COLUMNS": "200"})
    for name in ("badtime", "badcount", "huge", "deep", "link", "pipe"):
        assert f"Skipped {name}: " in result.stdout, result.stderr
    assert "=cmd[red]" in result.stdout and "\x1b" not in result.stdout
    rows = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    (row,) = (row for row in rows if row["exercise"] == "route")
    assert (row["learner"], row["commonest mistake"]) == ("'=cmd[red]", "'@SUM(1)?[2J[/x]")


def test_a_learner_can_pack_their_work(workspace):
    command("setup")
    (workspace / "notes é.txt").write_text("mine")
    for _ in range(2):
        assert command("pack").returncode == 0
    names = zipfile.ZipFile(workspace / "my-work.zip").namelist()
    assert {"notes é.txt", "00_start_here.ipynb"} <= set(names)
    assert not [name for name in names if name.startswith((".", "my-work"))]


@pytest.mark.parametrize("width", [50, 80, 200])
def test_a_whole_course_fits_the_terminal_with_nothing_cut(tmp_path, width):
    tasks = Board(tmp_path).tasks
    done = {name: tried(9, passed=True) for name in tasks}
    hand_in(tmp_path / "Ana 安娜.json", **done | {"route": tried(1)})
    console = Console(width=width, force_terminal=True, color_system="standard", record=True)
    console.print(Board(tmp_path / "class", [tmp_path]))
    grid = console.export_text(clear=False).partition("\n")[2]
    assert (grid.count("✔"), grid.count("✘")) == (len(tasks) - 1, 1)
    assert "Ana 安娜" in grid and "route, 1 min" in grid and "…" not in grid
    assert "\x1b[31m✘" in console.export_text(styles=True)


def test_a_live_board_reads_only_the_files_that_changed_however_many(tmp_path, monkeypatch):
    for number in range(1100):
        hand_in(tmp_path / f"{number}.json")
    Board(tmp_path / "class", [tmp_path])
    hand_in(tmp_path / "7.json", route=tried(1))
    read, paths = hand_ins.read, []
    monkeypatch.setattr(hand_ins, "read", lambda path: paths.append(path) or read(path))
    board = Board(tmp_path / "class", [tmp_path])
    assert paths == [tmp_path / "7.json"]
    assert [it.name for it in board.learners if it.standings] == ["7"]
