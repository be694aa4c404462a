"""The roster and the board. tests/test_hub.py has the seats."""

import csv
import json
import os
import zipfile
from datetime import UTC, datetime, timedelta

import pytest
from support import command

from lab import LabError
from lab.classroom import hub, roster
from lab.classroom.board import Board


def names_in(tmp_path, content):
    (path := tmp_path / "roster").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return roster.read(path)


def hand_in(path, **exercises):
    path.write_text(json.dumps({"format": 1, "exercises": exercises}))


def tried(minutes_ago, *mistakes, passed=False):
    when = (datetime.now(UTC) - timedelta(minutes=minutes_ago)).isoformat()
    times = {"first_attempt": when, "last_attempt": when, "passed": when * passed}
    return {"attempts": 2, "mistakes": dict.fromkeys(mistakes, 1), **times}


def test_a_roster_may_be_typed_or_saved_from_a_spreadsheet(tmp_path):
    text = '\ufeffName\r\n  Zoe\u0308   O\'Neil \r\n\r\n,,\r\n"Souza, João",\r\nИван Петров;;\r\nLi\u00a0Wei\t'
    assert names_in(tmp_path, text) == ["Zoë O'Neil", "Souza, João", "Иван Петров", "Li Wei"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Zoë\nBo\nzoe\u0308", "on lines 1 and 3"),
        ("\n\n", "no names"),
        ("Zoë".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_bad_roster_is_explained(tmp_path, content, cause):
    with pytest.raises(LabError, match=cause):
        names_in(tmp_path, content)


def test_logins_are_distinct_and_outlast_a_changed_roster(tmp_path):
    first = roster.enrol(tmp_path, ["Zoë", "Zoe", "Иван", "Олег", "../etc"])
    assert [seat.login for seat in first] == ["zoe", "zoe-2", "learner", "learner-2", "etc"]
    assert len({seat.password for seat in first}) == 5
    assert roster.enrol(tmp_path, ["Zóe", "Zoe"])[1] == first[1]
    assert roster.enrol(tmp_path, ["Zoë"]) == first[:1]


def test_a_network_is_served_only_over_tls():
    with pytest.raises(LabError, match="only over TLS"):
        hub.Options(host="0.0.0.0").validate()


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
