"""The later lessons' pictures and toys: true to the server, and safe with any argument."""

import itertools

import pytest

import lab
from lab import show
from lab.waiting import eventually

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: show.timeline(5, {"a": []}), "messages as a list, not 5"),
        (lambda: show.timeline(itertools.count(), {"a": []}), "at most 1,000,000 messages"),
        (lambda: show.timeline([1], [1]), "subscribers as a dict"),
        (lambda: show.timeline([1], {"a": [{"data": 1}]}), "A message is"),
        (lambda: show.timeline([1, 1], {"a": [1]}), "sent more than once"),
        (lambda: show.timeline([1], {"a": []}, {-1: "cut"}), "from 0 to 1, not -1"),
        (lambda: show.timeline([1], {"a": []}, ["cut"]), "faults as a dict"),
        (lambda: show.bars({}), "panels as a dict"),
        (lambda: show.bars({"a": 1}), "bars as a dict"),
        (lambda: show.bars({"t": {1: 1, "1": 2}}), "read the same"),
        (lambda: show.bars({"t": dict.fromkeys(range(51), 1)}), "at most 50 bars"),
        *(
            (lambda value=value: show.bars({"t": {"a": value}}), "finite number")
            for value in ("1", None, float("nan"), float("inf"), 10**400)
        ),
        (lambda: show.freshness(1, [1]), "copies as a dict"),
        (lambda: show.choices({"a": None}), "objections as a list"),
        (lambda: show.recipe(["x"]), "no recipe"),
        (lambda: show.key_events("KE?"), "flags are a string made from KEA"),
        (lambda: show.key_events(None), "not None"),
        (lambda: show.permissions(["PING"]), "a command and a user"),
        (lambda: show.permissions([""], a="+ping"), "A command is a line"),
        (lambda: show.permissions(["PING"], a=["+ping"]), "rules are a line"),
    ],
)
def test_a_bad_argument_is_named(call, cause):
    with pytest.raises(lab.LabError, match=cause):
        call()


def test_pictures_drop_nothing():
    assert repr(show.timeline([], {1: []})) == "1: 0 sent, 0 received, 0 lost, 0 duplicated"
    assert repr(show.timeline([1], {"x" * 500: [b"1"]})).endswith("0 duplicated, 1 never sent")
    assert repr(show.bars({"a" * 300: {"x" * 300: 1}, "b": {2: -1500, "z": 1e308}})).endswith(
        "no value, 2 -1,500, z 1e+308"
    )
    assert repr(show.freshness(1, {"a": 1, "b": "1"})).endswith("1 of 2 is stale")
    assert repr(show.choices({"a": "slow", "b": [], "c": []})).splitlines() == [
        "a: ✘ slow",
        "b: ✔ use this",
        "c: – would work",
    ]


def test_the_matrix_says_what_dryrun_leaves_out():
    users = {"lab": "+@all off", "lost": "+@all resetpass", "open": "+@all nopass", "ok": "+@all"}
    lines = repr(show.permissions(["PING", "DEBUG SLEEP 0", "PNIG", "EVAL x 0"], **users))
    assert lines.startswith("PING: open, ok\nDEBUG SLEEP 0: nobody\nPNIG: nobody\n")
    for note in "lab is off", "lost has no password", "turns this", "not found", "in the script":
        assert note in lines


@pytest.mark.parametrize(("engine", "extra"), [("valkey", ""), ("redis", "a")])
def test_the_boxes_are_the_servers_flags(monkeypatch, engine, extra):
    monkeypatch.setenv("LAB_ENGINE", engine)
    ordinary = "g$lshztdxe" + extra
    view = show.key_events("KEA")
    with view.server as server, server.client() as r:
        boxes = {box.description[0]: box for box in view.widget.children[0].children[:-1]}

        def show_only(flags):
            return eventually(lambda: {f for f, box in boxes.items() if box.value} == set(flags))

        def reported():
            return set(r.config_get("notify-keyspace-events")["notify-keyspace-events"])

        assert set(boxes) == set(filter(view._accepts, map(chr, range(33, 127))))
        view.console.send("CONFIG SET notify-keyspace-events EAn")
        assert show_only("EAn" + ordinary) and reported() == set("EA")
        boxes["m"].value = True  # the hidden flag outlasts a tick
        r.set("fresh", 1)
        view.feed.catch_up()
        assert b"__keyevent@0__:new" in [message.channel for message in view.feed.messages]
        boxes["$"].value = False
        assert reported() == set("Enm" + ordinary) - {"$"} and show_only(reported())

        r.config_set("notify-keyspace-events", "Kz")
        assert show_only("Kz")
        boxes["A"].value = True
        assert reported() == set("KA") and show_only("KA" + ordinary)
        boxes["A"].value = False
        assert reported() == set("Kz") and show_only("Kz")
    assert eventually(lambda: boxes["A"].disabled and "stopped" in view.widget.children[1].value)


def test_showing_the_boxes_changes_no_flag():
    view = show.key_events("KEA")
    with view.server:
        assert "&quot;AKE&quot;" in view.widget.children[1].value and 'gives "AKE"' in repr(view)
