"""Lesson 12: choosing a tool, and using lists and streams without loss."""

import itertools
import threading
from collections.abc import Hashable
from typing import Any

import redis

from lab.errors import Crash
from lab.grading import LIMIT, Exercise, Trial, brief
from lab.instruments.relay import Command
from lab.instruments.timeline import Timeline

# For each case: whether everyone gets a copy, whether absentees catch up, and what that means.
_CASES = {
    "typing": (True, False, "Both windows hear what is live, and nothing old."),
    "labels": (False, True, "Each label is printed once, and none is lost."),
    "orders": (True, True, "Both services get every order."),
    "presence": (True, False, "Both agents hear what is live, and nothing old."),
    "audit": (True, True, "Both readers get the whole history."),
}


pick_tools = Exercise("pick_tools")


@pick_tools.requirement("picks a tool that fits")
def _(trial: Trial) -> str:
    tools = trial.call()
    for case, (copies, catch_up, expected) in _CASES.items():
        if not isinstance(tools, dict) or tools.get(case) not in ("pubsub", "list", "stream"):
            expected = f'`"pubsub"`, `"list"` or `"stream"` for `{case}`.'
            trial.wrong("no such tool", expected, f"You returned {brief(tools)}.", "")
        trial.given(
            f"`{case}` by {tools[case]}: three messages are sent early, and three to two readers."
        )
        timeline = trial.timeline("first", "second")
        _deliver(trial, tools[case], case, timeline)
        first, second = (set(row) for row in timeline.rows.values())
        for wrong, mistake, happened in (
            (
                copies and first != second,
                "shared out",
                "The readers took messages from one another.",
            ),
            (catch_up and len(first | second) < 6, "lost", "The early messages were lost."),
            (
                not catch_up and len(first | second) > 3,
                "replayed",
                "Old messages were kept, and came as if new.",
            ),
            (
                not copies and trial.admin.exists(case),
                "kept",
                "The finished items are still stored.",
            ),
        ):
            if wrong:
                think = "Does each reader need a copy? Does an old message still matter?"
                trial.wrong(mistake, expected, happened, think)
    return "Each of the five cases was run with your choice, and got what it needs."


def _deliver(trial: Trial, tool: str, name: str, timeline: Timeline) -> None:
    admin, panes = trial.admin, []
    for number in range(6):
        if number == 3:
            timeline.fault("readers arrive")
            panes = [trial.watch(name) for _ in timeline.rows]
        timeline.sent.append(item := b"%d" % number)
        send = {"pubsub": admin.publish, "list": admin.lpush}.get(tool)
        send(name, item) if send else admin.xadd(name, {"n": item})
    for row, pane in zip(timeline.rows.values(), panes, strict=True):
        pane.catch_up()
        row += [message.data for message in pane.messages]
        if tool == "list":
            row += admin.rpop(name, 3)
        elif tool == "stream":
            row += [fields[b"n"] for _, fields in admin.xrange(name)]


work_through = Exercise("work_through")


@work_through.requirement("loses no job")
def _(trial: Trial) -> str:
    _crash_and_restart(trial, "no crash", commands=None, job=None)
    _crash_and_restart(trial, "crash in the handler", commands=None, job=b"b")
    for commands in range(1, 8):
        _crash_and_restart(trial, f"crash after command {commands}", commands, None)
    _two_workers(trial)
    return "Wherever the worker died, its next start finished every job, in order."


def _two_workers(trial: Trial) -> None:
    timeline, busy, free = trial.timeline("handled"), threading.Event(), threading.Event()
    timeline.sent += [b"a", b"b"]
    trial.admin.lpush("jobs", *timeline.sent)

    def handle_slowly(item: bytes) -> None:
        timeline.rows["handled"].append(item)
        busy.set()
        free.wait(1 if trial.is_async else LIMIT)  # an async answer's colleague shares its thread

    trial.given("While `w1` is handling a job, `w2` starts on the same queue.")
    first = trial.start(trial.client(), "jobs", "w1", handle_slowly)
    busy.wait(LIMIT)
    trial.call(trial.client(), "jobs", "w2", timeline.rows["handled"].append)
    free.set()
    trial.finish(first)
    if sorted(map(str, timeline.rows["handled"])) != list(map(str, timeline.sent)):
        think = "Move a job off the queue before you handle it, to a list named after this worker."
        trial.wrong(
            "job shared", "Each job once.", f"They handled {timeline.rows['handled']}.", think
        )


def _crash_and_restart(trial: Trial, fault: str, commands: int | None, job: bytes | None) -> None:
    trial.admin.flushall()
    relay, timeline, count = trial.relay(), trial.timeline("handled"), itertools.count(1)
    handled, dead = timeline.rows["handled"], threading.Event()
    timeline.sent += [b"a", b"b", b"c"]
    trial.admin.lpush("jobs", *timeline.sent)

    def die() -> None:
        dead.set()
        timeline.faults[len(handled)] = fault
        relay.cut(for_good=True)

    def handle(item: bytes) -> None:
        if item == job and not dead.is_set():
            die()
            raise Crash
        handled.append(item)

    relay.after(None, lambda _: die() if next(count) == commands else None)
    trial.given("Three jobs wait. If you crash, you are started again under the same name.")
    trial.call(trial.client(relay), "jobs", "w1", handle, may_raise=(Crash, redis.ConnectionError))
    if dead.is_set():
        trial.call(trial.client(), "jobs", "w1", handle)
    counts, happened = timeline.counts("handled"), f"You handled {handled}."
    if counts["lost"]:
        think = (
            "Keep a job on a list until it is handled, and look at your own list when you start."
        )
        trial.wrong("job lost", "Every job is handled.", happened, think)
    if list(dict.fromkeys(handled)) != timeline.sent:
        trial.wrong(
            "wrong order",
            "Oldest first.",
            happened,
            "Finish your own list first, then take from the right.",
        )
    if counts["duplicated"] > dead.is_set() or trial.admin.dbsize():
        think = "Remove a job from your own list once it is handled."
        trial.wrong(
            "not cleared", "Only a crash repeats a job, and no key is left.", happened, think
        )


consume = Exercise("consume")


@consume.requirement("handles every entry")
def _(trial: Trial) -> str:
    admin, relay, timeline = trial.admin, trial.relay(), trial.timeline("handled")
    handled, stop, failed = timeline.rows["handled"], threading.Event(), set[Hashable]()

    def add(count: int) -> None:
        for _ in range(count):
            timeline.sent.append(item := b"%d" % len(timeline.sent))
            admin.xadd("orders", {"n": item})

    def handle(fields: dict[bytes, bytes]) -> None:
        if (item := fields[b"n"]) in (b"2", b"6") and item not in failed:
            failed.add(item)
            if item == b"2":
                relay.crash()
            raise ValueError("the printer is out of paper")
        handled.append(item)

    def start(name: str, client: Any, min_idle_ms: int) -> Any:
        stop.clear()
        return trial.start(client, "orders", "packers", name, handle, stop, min_idle_ms)

    def expect(call: Any, items: list[Hashable], mistake: str, think: str) -> None:
        if not trial.until(call, lambda: set(items) <= set(handled)):
            trial.wrong(
                mistake,
                f"{items} are handled.",
                f"Of those, you handled {[each for each in items if each in handled]}.",
                think,
            )

    trial.given("The stream does not exist yet.", "`mkstream=True` creates it with the group.")
    quiet, reads = trial.relay(), list[Command]()
    quiet.before("XREADGROUP", reads.append)
    call = trial.start(trial.client(quiet), "empty", "packers", "a", handle, stop, 60_000)
    if not trial.until(call, lambda: any(b"BLOCK" in map(bytes.upper, read) for read in reads)):
        happened = f"You read {len(reads)} times, and never with `BLOCK`."
        think = "With a short `block`, the server answers as soon as there is an entry."
        trial.wrong("polled", "You wait on the server for new entries.", happened, think)
    trial.stop(call, stop)
    stop.clear()

    add(3)
    timeline.faults[2] = "worker crashed"
    think = "A new group must start at `0`, or it skips what is there already."
    trial.given("Three entries wait, and there is no group yet. `a` crashes on the third.", think)
    trial.call(trial.client(relay), "orders", "packers", "a", handle, stop, 60_000, may_raise=Crash)
    if not admin.xpending("orders", "packers")["pending"]:
        think = "Acknowledge after `handle` has returned, never before."
        trial.wrong("acknowledged too soon", "The third is pending.", "Nothing is.", think)

    trial.given(
        "`b` starts, with `min_idle_ms` 60000.", "The group exists now: expect `BUSYGROUP`."
    )
    call = start("b", trial.client(), 60_000)
    add(3)
    expect(call, timeline.sent[3:], "not read", "Read new entries with `>`.")
    if b"2" in handled:
        think = "For all you know, `a` is still working on it. Pass `min_idle_ms` on."
        trial.wrong("stole an entry", "`a`'s entry is left alone.", "You took it at once.", think)
    trial.stop(call, stop)

    trial.given("`c` starts, with `min_idle_ms` 100.", "Catch what `handle` raises, and carry on.")
    call = start("c", trial.client(), 100)
    expect(call, [b"2"], "never reclaimed", "A pending entry never comes back by itself. Claim it.")
    timeline.fault("handler raised once")
    add(2)
    think = (
        "An entry that failed must stay pending, and you must keep claiming, not only at the start."
    )
    expect(call, timeline.sent[6:], "not retried", think)
    if not trial.until(call, lambda: not admin.xpending("orders", "packers")["pending"], LIMIT):
        trial.wrong("not acknowledged", "Nothing is pending.", "Something is.", "Call `xack`.")
    trial.stop(call, stop)
    return "Through a crash and a failing handler, every entry was handled and acknowledged."
