"""Lesson 12: choosing a tool, and using lists and streams without loss."""

import functools
from collections.abc import Mapping

import redis

from lab.grading import LIMIT, Exercise, Trial, brief
from lab.instruments.timeline import Timeline

from .workers import Group, Queue

# For each case: whether everyone gets a copy, whether absentees catch up, and what that means.
_CASES = {
    "typing": (True, False, "Both windows hear what is live, and nothing old."),
    "labels": (False, True, "Each label is printed once, and none is lost."),
    "orders": (True, True, "Both services get every order."),
    "presence": (True, False, "Both agents hear what is live, and nothing old."),
    "audit": (True, True, "Both readers get the whole history."),
}


pick_tools = Exercise("pick_tools")


@pick_tools.requirement("names a tool for each case")
def _(trial: Trial) -> str:
    tools = trial.shared(Trial.call)
    for case in _CASES:
        if not isinstance(tools, Mapping) or tools.get(case) not in ("pubsub", "list", "stream"):
            expected = f'A dict with `"pubsub"`, `"list"` or `"stream"` for `{case}`.'
            trial.wrong("no such tool", expected, f"You returned {brief(tools)}.")
    return "Each of the five cases was run with your choice, and got what it needs."


def _fits(case: str, trial: Trial) -> None:
    tool, (copies, catch_up, expected) = trial.shared(Trial.call)[case], _CASES[case]
    trial.given(f"`{case}` by {tool}: three messages are sent early, and three to two readers.")
    _deliver(trial, tool, case, timeline := trial.timeline("first", "second"))
    first, second = (set(row) for row in timeline.rows.values())
    advice = "Does each reader need a copy? Does an old message still matter?"
    if copies and first != second:
        trial.wrong("shared out", expected, "The readers took messages from one another.", advice)
    if catch_up and len(first | second) < 6:
        trial.wrong("lost", expected, "The early messages were lost.", advice)
    if not catch_up and len(first | second) > 3:
        trial.wrong("replayed", expected, "Old messages were kept, and came as if new.", advice)
    if not copies and trial.admin.exists(case):
        trial.wrong("kept", expected, "The finished items are still stored.", advice)


for _case in _CASES:
    pick_tools.requirement(f"fits {_case}")(functools.partial(_fits, _case))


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

_JOBS = ("mug", "tea", "cup")
_MOST_COMMANDS = 40  # far more than three jobs take


@work_through.requirement("handles each job, oldest first")
def _(trial: Trial) -> None:
    many = [str(number) for number in trial.random.sample(range(1000), 120)]
    for name, jobs, advice in (
        ("jobs", _JOBS, ""),
        ("labels:eu", ("tea", "tea", "mug", "tea"), "Equal jobs are still separate jobs."),
        ("notes", ("0", "", "olá"), "An empty job is a job. Only `None` means that none is left."),
        ("backlog", many, ""),
    ):
        queue = Queue(trial, jobs, name)
        trial.given(f"{len(jobs)} jobs wait on `{name}`.", hangs="Return when no job is left.")
        queue.work(f"worker of {name}")
        queue.expect_all(advice)
        if queue.handled != list(jobs):
            queue.wrong(
                "wrong order", "Oldest first.", "Jobs come on the left: take from the right."
            )


@work_through.requirement("returns when none is left")
def _(trial: Trial) -> None:
    queue = Queue(trial, ())
    trial.given("The queue is empty.", hangs="Return when no job is left.")
    queue.work()
    queue.expect_all()

    def handle(job: object) -> None:
        queue.handle(job)
        if len(queue.handled) == 1:
            queue.push("late")

    queue.push("early")
    trial.given("A second job is pushed while you handle the first.")
    queue.work(handle=handle)
    queue.expect_all("Ask the server for the next job each time.")


@work_through.requirement("leaves no key")
def _(trial: Trial) -> None:
    queue = Queue(trial, _JOBS)
    trial.given("Three jobs wait, and nothing goes wrong.")
    queue.work()
    queue.expect_no_key()


@work_through.requirement("shares the queue")
def _(trial: Trial) -> None:
    for command in range(2, _MOST_COMMANDS):
        queue = Queue(trial, _JOBS)
        trial.given(
            f"`w1` pauses before its command {command}, while `w2` works on the same queue."
        )
        if not queue.work_in_turns(command):
            break
        queue.expect_all("Move a job off the queue in one step, to a list named after this worker.")
        queue.expect_no_key()


@work_through.requirement("loses no job that comes late")
def _(trial: Trial) -> None:
    for command in range(1, _MOST_COMMANDS):
        trial.given(f"A job is pushed just after your command {command}. Later you run again.")
        if not (queue := Queue(trial, ["early"])).work_and_push(command, "late"):
            break
        queue.work()
        queue.expect_all("The queue may change between any two of your commands.")


@work_through.requirement("loses no job in a crash")
def _(trial: Trial) -> None:
    advice = "Keep a job on a list until it is handled, and look at your own list when you start."
    trial.given("Three jobs wait. You are killed, and started again under the same name.")
    for job in (*_JOBS, ""):
        (queue := Queue(trial, _JOBS if job else ("mug", "", "cup"))).work_and_die(job=job)
        queue.work()
        queue.expect_all(advice, may_repeat=True)
    for command in range(1, _MOST_COMMANDS):
        if not (queue := Queue(trial, _JOBS)).work_and_die(command):
            break
        queue.work()
        queue.expect_all(advice, may_repeat=True)
        queue.expect_no_key()

    trial.given("You are killed on the first job, and again while you recover from that.")
    for command in range(1, 6):
        (queue := Queue(trial, _JOBS)).work_and_die(job="mug")
        queue.work_and_die(command)
        queue.work()
        queue.expect_all("While you recover a job, too, it must stay on a list.", may_repeat=True)

    trial.given("You are killed, and started again so much later that any expiry has passed.")
    (queue := Queue(trial, _JOBS)).work_and_die(job="mug")
    for key in trial.admin.keys("*"):
        if trial.admin.ttl(key) != -1:
            trial.admin.delete(key)
    queue.work()
    queue.expect_all("A key that holds a job must not expire.", may_repeat=True)

    trial.given("`w1` is killed. `w2` empties the queue, and then `w1` is started again.")
    (queue := Queue(trial, _JOBS)).work_and_die(job="mug")
    queue.work("w2")
    queue.work()
    queue.expect_all("Leave other workers' lists alone.", may_repeat=True)


@work_through.requirement("loses no job that fails")
def _(trial: Trial) -> None:
    queue, errors = Queue(trial, _JOBS), [ValueError("the printer is out of paper")]

    def handle(job: object) -> None:
        if errors:
            raise errors.pop()
        queue.handle(job)

    trial.given("`handle` raises once, which may end your call. Then you are started again.")
    trial.call(trial.client(), queue.name, "w1", handle, may_raise=ValueError)
    queue.work()
    queue.expect_all("Remove a job only once `handle` has returned.", may_repeat=True)


@work_through.requirement("keeps the order after a crash")
def _(trial: Trial) -> str:
    trial.given("You are killed on the first job, and again on the second, and started each time.")
    queue = Queue(trial, _JOBS)
    for job in _JOBS[:2]:
        queue.work_and_die(job=job)
    queue.work()
    if tuple(dict.fromkeys(queue.handled)) != _JOBS:
        queue.wrong("wrong order", "Oldest first.", "Finish your own list before you take more.")
    return "Wherever the worker died, its next start finished every job, in order."


consume = Exercise("consume")

_CARRY_ON = "Catch any `Exception` that `handle` raises, and carry on."


class PaperJam(Exception):
    """An error that an answer cannot name."""

    __module__ = "printer"  # as an answer's log will show it


@consume.requirement("starts a new group at the first entry")
def _(trial: Trial) -> None:
    (group := trial.shared(Group)).add("mug", "tea", "cup")
    trial.given("Three entries wait, and there is no group yet.")
    group.start("ana")
    group.until(lambda: len(set(group.handled)) >= 3)
    skipped = not group.handled and not group.pending() and trial.admin.xinfo_groups(group.stream)
    advice = "None is pending either. Does the group start at `0`, and do you read with `>`?"
    if len(set(group.handled)) < 3:
        happened = f"You handled {brief(group.handled)}."
        trial.wrong("not read", "All three are handled.", happened, advice if skipped else "")


@consume.requirement("handles each new entry once")
def _(trial: Trial) -> None:
    group = trial.shared(Group)
    trial.given("After a quiet moment, 25 more entries come.")
    group.settle()
    group.add(*map(str, trial.random.sample(range(100), 25)))
    group.expect(group.timeline.sent, "not read")
    group.settle()
    if len(group.handled) > len(group.timeline.sent):
        happened = f"`handle` was called {len(group.handled)} times."
        trial.wrong("repeated", f"{len(group.timeline.sent)} calls of `handle`.", happened)

    trial.given("An entry comes with the same fields as an earlier one.")
    del group.ids["tea"]
    group.add("tea")
    if not group.until(lambda: group.handled.count("tea") > 1):
        trial.wrong("not read", "It is handled too.", "It was not.", "Only ids tell entries apart.")


@consume.requirement("acknowledges after handling")
def _(trial: Trial) -> None:
    group = trial.shared(Group)
    if group.not_pending:
        expected = f"An entry is pending in `{group.name}` while `handle` runs."
        advice = (
            "A crash then would lose it. Acknowledge after `handle` has returned, never before."
        )
        trial.wrong(
            "acknowledged too soon", expected, f"{brief(group.not_pending)} were not.", advice
        )
    group.expect_pending({}, "Call `xack` for each entry that you have handled.")


@consume.requirement("waits with a short block")
def _(trial: Trial) -> None:
    expected, blocks = "You wait on the server, briefly.", trial.shared(Group).blocks()
    if not blocks:
        advice = "With a short `block`, the server answers as soon as there is an entry."
        trial.wrong("polled", expected, "You read, but never with `BLOCK`.", advice)
    for block in blocks:
        if not 0 < block <= 1000 * LIMIT:
            advice = "While it waits, you can neither stop nor take over. 0 means for ever."
            trial.wrong("long block", expected, f"You read with `BLOCK {block}`.", advice)


@consume.requirement("stops when told")
def _(trial: Trial) -> None:
    trial.shared(Group).end()
    group = Group(trial, "rush")
    group.on_handle = lambda item: group.add(str(int(item) + 1))
    group.add("0")
    trial.given("There is always another entry.")
    group.start("ana")
    group.expect(["3"], "not read")
    group.end()


@consume.requirement("creates the group if need be")
def _(trial: Trial) -> None:
    group = Group(trial, "refunds", "clerks")
    advice = "`mkstream=True` creates the stream with the group."
    trial.given("The stream does not exist yet.", raises={redis.ResponseError: advice})
    group.start("bo")
    group.settle()
    group.add("first")
    group.expect(["first"], "not read")
    group.end()

    group = Group(trial, "refunds", "auditors")
    trial.given("Another group has read the stream, and yours does not exist yet.")
    group.start("cy")
    gone = "" if trial.admin.xlen("refunds") else "The entry has gone. Other groups need it too."
    group.expect(["first"], "not read", gone)
    group.end()


@consume.requirement("joins a group that exists")
def _(trial: Trial) -> None:
    group = Group(trial, "parcels")
    trial.admin.xadd(group.stream, {"item": "done", "note": ""})
    group.create()
    group.add("waiting")
    advice = "If the group exists, `xgroup_create` raises an error that says `BUSYGROUP`."
    trial.given(
        "The group exists, and is past the first entry.", raises={redis.ResponseError: advice}
    )
    group.start("bo")
    group.expect(["waiting"], "not read")
    if "done" in group.handled:
        trial.wrong(
            "group reset", "The group keeps its place.", "You handled the first entry again."
        )
    group.end()


@consume.requirement("leaves a failed entry pending")
def _(trial: Trial) -> None:
    group = Group(trial, "labels", "printers")
    group.add("jam", "mug", "offline", "tea")
    group.failures = {
        "jam": [PaperJam()] * 100_000,
        "offline": [redis.ConnectionError("the printer is offline")] * 100_000,
    }
    trial.given(
        "`di` is the consumer, and `handle` raises for `jam` and `offline`.",
        raises={(PaperJam, redis.ConnectionError): _CARRY_ON},
    )
    group.start("di")
    group.expect(["mug", "tea"], "held up", "One failure must not cost the entries after it.")
    group.settle()
    group.expect_pending({"jam": "di", "offline": "di"})
    group.end()
    if len(left := group.pending()) < 2:
        expected = "`jam` and `offline` are still pending when you have returned."
        trial.wrong("dropped at the end", expected, f"Pending: {brief(left)}.")

    trial.given(
        "`di` starts again, with both still pending and still failing. A new entry waits.",
        raises={(PaperJam, redis.ConnectionError): _CARRY_ON},
    )
    group.add("cup")
    group.start("di")
    group.expect(["cup"], "held up", "An entry that keeps failing must not keep you from new ones.")
    group.end()


@consume.requirement("takes over abandoned entries")
def _(trial: Trial) -> None:
    (group := Group(trial, "returns", "porters")).create()
    group.abandon("mug")
    group.abandon("tea")
    trial.given("A colleague has died with two entries pending. `min_idle_ms` is 20.")
    group.start("eve", 20)
    advice = "A pending entry never comes back by itself. Claim it, and handle it."
    group.expect(["mug", "tea"], "never reclaimed", advice)
    group.expect_pending({}, "Acknowledge these as you do new ones.")

    trial.given("Another colleague dies while you run.")
    group.settle()
    group.abandon("cup")
    group.expect(["cup"], "claimed only once", "Keep claiming, not only at the start.")
    group.end()


@consume.requirement("takes over while it is busy")
def _(trial: Trial) -> None:
    (group := Group(trial, "sale")).create()
    trial.timeline()  # an endless one would show nothing
    group.abandon("mug")
    group.on_handle = lambda _: group.add(str(len(group.handled) + 1))
    group.add("0")
    trial.given("A colleague has died with `mug` pending, and there is always a new entry.")
    group.start("eve", 100)
    group.expect(["mug"], "claimed only when idle", "Claim even when there is something new.")
    group.end()


@consume.requirement("takes over only after min_idle_ms")
def _(trial: Trial) -> None:
    for limit in (100_000, 900_000):
        (group := Group(trial, f"idle:{limit}")).create()
        group.abandon("recent", young := limit * 7 // 10)
        group.abandon("old", old := limit * 11 // 10)
        group.failures = {"old": [PaperJam()] * 1000}
        trial.given(
            f"`min_idle_ms` is {limit}, and you are `flo`. A colleague has held `recent` for "
            f"{young} ms, and `old` for {old} ms. `handle` raises for `old`.",
            raises={PaperJam: _CARRY_ON},
        )
        group.start("flo", limit)
        group.settle()
        if group.pending().get("recent") != "gone":
            advice = (
                "For all you know, the colleague is still working on it. Pass `min_idle_ms` on."
            )
            trial.wrong("stole an entry", "`recent` is left alone.", "You took it.", advice)
        # An answer may look for such entries only now and then.
        looked = any(each[0].upper() in (b"XAUTOCLAIM", b"XPENDING") for each in list(group.sent))
        if looked and not group.until(lambda: group.pending().get("old") != "gone"):  # noqa: B023
            trial.wrong("claimed too late", "You take `old` over.", "You looked, and left it.")
        if (owner := group.pending().get("old", "flo")) not in ("flo", "gone"):
            trial.wrong("wrong consumer", "`flo` holds `old`.", f"`{owner}` does.")
        group.end()


@consume.requirement("treats those in the same way")
def _(trial: Trial) -> str:
    (group := Group(trial, "leftovers")).create()
    for item in ("jam", "mug"):
        group.abandon(item, 100_000)
    group.failures = {"jam": [PaperJam()] * 1000}
    trial.given(
        "A colleague abandoned `jam` and `mug` long ago, and `handle` raises for `jam`.",
        raises={PaperJam: _CARRY_ON},
    )
    group.start("gus")
    group.settle()
    if group.pending().get("mug") != "gone":  # an answer may not have looked yet
        group.expect(["mug"], "held up", "One failure must not cost the entries claimed with it.")
    group.end()

    (group := Group(trial, "retries")).create()
    group.abandon("abandoned")
    group.add("new")
    group.failures = {"abandoned": [PaperJam()], "new": [PaperJam(), PaperJam()]}
    trial.given(
        "`handle` raises once for `abandoned`, and twice for `new`. `min_idle_ms` is 30.",
        raises={PaperJam: _CARRY_ON},
    )
    group.start("gus", 30)
    advice = (
        "Whoever had it first, an entry stays pending until `handle` returns, and is claimed again."
    )
    group.until(lambda: not group.failures["abandoned"])
    group.expect(["abandoned"], "not retried", advice)
    group.expect(["new"], "not retried", advice)
    group.expect_pending({})
    group.end()
    return (
        "Through dead colleagues and a failing handler, every entry was handled and acknowledged."
    )
