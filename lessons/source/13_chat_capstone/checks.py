"""Lesson 13: the chat, piece by piece."""

import gc
import itertools
import statistics
from collections.abc import Callable

import redis

from lab.grading import LIMIT, Exercise, Trial, brief
from lab.instruments.chat import Browser

from .fixtures import Phone, Site, Table

# Names that begin alike, and one that careless trimming of `room:` would spoil.
_ROOMS = ((0, "tea"), (0, "tea"), (1, "tea"), (0, "teapots"), (1, "room:Olá"))


def _publishes(trial: Trial) -> None:
    trial.given("Users type in three rooms, on two workers.")
    site = trial.shared(Site)
    for user in [site.join(*place) for place in _ROOMS][2:]:
        site.say(user)


def _delivers(trial: Trial) -> None:
    trial.given("Another program publishes in each of the rooms.")
    trial.shared(Site).reach()


def _keeps_rooms_apart(trial: Trial) -> None:
    site = trial.shared(Site)
    for speaker in (site.users[0], site.users[3]):
        trial.given(f"A user in `{speaker.room}` types, and three rooms are occupied.")
        site.talk(speaker)


bridge = Exercise("bridge")
bridge.requirement("publishes what the user types")(_publishes)
bridge.requirement("sends the room's messages as text")(_delivers)
bridge.requirement("sends each once, and nothing else")(_keeps_rooms_apart)


@bridge.requirement("outlasts a quiet spell")
def _(trial: Trial) -> None:
    site = trial.shared(Site)
    trial.given("Nobody talks for so long that a `get_message` with a timeout returns `None`.")
    site.lulls = 3
    for _ in range(2):  # the first ends the reads that had begun
        site.reach()
    site.lulls = 0


@bridge.requirement("leaves no subscription")
def _(trial: Trial) -> None:
    site = trial.shared(Site)
    trial.given("One of the users in `tea` closes the browser, and the others talk on.")
    site.leave(site.users[0])
    site.talk(site.users[0])
    trial.given("The others close their browsers too.")
    for user in list(site.users):
        site.leave(user)
    trial.expect_no_subscription()


@bridge.requirement("tidies up however the user leaves")
def _(trial: Trial) -> str:
    site = Site(trial, max_connections=4)
    before = site.tasks()
    for number in range(6):
        abruptly = number % 2 == 0
        trial.given(
            f"Users come one at a time, and the client's pool holds 4 connections. User {number + 1} "
            + (
                "loses its link, so that `async for` raises." if abruptly else "closes the browser."
            ),
            raises={
                redis.exceptions.MaxConnectionsError: "Only closing a `PubSub` frees its connection."
            },
        )
        user = site.join(0, "tea")
        site.reach()
        site.leave(user, abruptly)
        trial.expect_no_subscription()
    if not site.until(lambda: site.tasks() < before + 3):
        happened = f"{site.tasks() - before} more tasks are running than before they came."
        trial.wrong(
            "task left", "Their tasks end.", happened, "Cancel the forwarding in a `finally`."
        )
    return "Users on different workers talked, rooms stayed apart, and nothing was left behind."


rooms = Exercise("Rooms")


@rooms.requirement("knows who is in each room")
def _(trial: Trial) -> None:
    table = Table(trial)
    for steps in ("", "+tea", "+tea +tea +mugs", "-tea", "-tea -tea", "+tea -mugs"):
        trial.given(f"Members join (+) and leave (-): {steps or 'none yet'}.")
        table.change(*steps.split())
        table.expect_members("tea", "mugs")
    trial.given("The member of `tea` also joins `mugs`, and then leaves `tea`.")
    _, member = table.present.pop()
    table.present.append(("mugs", member))
    trial.invoke(table.rooms.join, "mugs", member)
    table.expect_members("mugs")
    trial.invoke(table.rooms.leave, "tea", member)
    table.expect_members("tea", "mugs")


@rooms.requirement("keeps a table of its own")
def _(trial: Trial) -> None:
    trial.given("There are two `Rooms`, and each has one member in `tea`.")
    for table in [Table(trial, "tea"), Table(trial, "tea")]:
        table.expect_members("tea")


@rooms.requirement("subscribes to the occupied rooms")
def _(trial: Trial) -> None:
    table = trial.shared(Table)
    for steps in ("", "+tea +tea +mugs", "+room:Olá"):
        trial.given(
            f"Members join: {steps or 'none yet'}. You are asked who is in `empty`, and to `sync`."
        )
        table.change(*steps.split())
        table.expect_members("empty")
        table.sync("wrong subscriptions")


@rooms.requirement("unsubscribes from the empty ones")
def _(trial: Trial) -> None:
    table = trial.shared(Table)
    for steps in ("-tea", "-room:Olá", "-tea +cups", "-cups -mugs", "+tea +mugs"):
        trial.given(f"Next, members join (+) and leave (-): {steps}. Then `sync`.")
        table.change(*steps.split())
        table.sync("wrong subscriptions")


@rooms.requirement("sends nothing needlessly")
def _(trial: Trial) -> None:
    table = trial.shared(Table)
    for steps in ("", "+tea", "-mugs +mugs", "+cups -cups"):
        trial.given(
            f"The same rooms are occupied as at the last `sync`. Changes: {steps or 'none'}."
        )
        table.change(*steps.split())
        if sent := table.sync("wrong subscriptions"):
            advice = "`sync` runs many times a second. With no change, it must send nothing."
            trial.wrong("chatty", "No command.", f"You sent {brief(sent)}.", advice)


@rooms.requirement("keeps its own record")
def _(trial: Trial) -> None:
    table = trial.shared(Table)
    trial.given("`mugs` empties, and you `sync`. It fills again before the confirmation is read.")
    table.change("-mugs")
    trial.invoke(table.rooms.sync, table.pubsub)
    table.change("+mugs")
    table.sync("trusted redis-py", "`pubsub.channels` lags. Keep your own set.")


@rooms.requirement("catches up with changes during an await")
def _(trial: Trial) -> None:
    advice = "Work from one copy of the occupied rooms, and record only what you sent."
    for command, steps in itertools.product(range(1, 5), ("+jugs", "-c -d", "+a +b")):
        (table := Table(trial, "a", "b", "tea")).sync("wrong subscriptions")
        table.change("-a", "-b", "+c", "+d")
        trial.given(
            f"`a` and `b` have emptied, and `c` and `d` filled. While `sync` awaits its command "
            f"{command}, members join (+) or leave (-): {steps}. Then `sync` runs again.",
            raises={RuntimeError: advice},
        )
        table.change_during(command, *steps.split())
        table.sync("missed a change", advice)


@rooms.requirement("starts afresh on a new PubSub")
def _(trial: Trial) -> str:
    (table := Table(trial, "tea", "mugs")).sync("wrong subscriptions")
    for steps in ("", "-mugs +cups"):
        trial.given(f"`sync` is given a new `PubSub`. Changes meanwhile: {steps or 'none'}.")
        table.reconnect()
        if steps:  # as `ChatWorker` will
            trial.prepare(table.pubsub.connect)
        table.change(*steps.split())
        table.sync("forgot after a reconnect", "A new `PubSub` has no subscriptions.")
        if sent := table.sync("forgot after a reconnect"):
            trial.wrong("chatty", "A second `sync` sends nothing.", f"You sent {brief(sent)}.")
    return "One connection held exactly the occupied rooms, before a reconnect and after it."


outbox = Exercise("Outbox")


def _texts(trial: Trial, count: int) -> list[str]:
    return [f"#{number}" for number in trial.random.sample(range(1000), count)]


@outbox.requirement("sends in order")
def _(trial: Trial) -> None:
    trial.given("`limit` is 10. Five texts are put, and then `run` starts.")
    (phone := Phone(trial, 10)).put(*(texts := ["tea", "", "mug", "mug", "olá"]))
    phone.run()
    phone.expect(texts, "wrong texts")


@outbox.requirement("runs until it is cancelled")
def _(trial: Trial) -> None:
    trial.given("`run` starts with nothing to send, and texts come now and then.")
    (phone := Phone(trial, 10)).run()
    for count in (1, 3, 2):
        trial.until(phone.call, lambda: False, 0.02)
        phone.put(*(texts := _texts(trial, count)))
        phone.expect(texts, "wrong texts")
    trial.given("The task of `run` is cancelled.", hangs="Let `asyncio.CancelledError` through.")
    phone.cancel()


@outbox.requirement("keeps a queue of its own")
def _(trial: Trial) -> None:
    trial.given(
        "There are two outboxes, with limits of 3 and 1, and each is given that many texts."
    )
    phones = [(Phone(trial, limit), _texts(trial, limit)) for limit in (3, 1)]
    for phone, texts in phones:
        phone.put(*texts)
    for phone, texts in phones:
        phone.run()
        phone.expect(texts, "mixed up")


@outbox.requirement("drops the oldest at the limit")
def _(trial: Trial) -> None:
    for limit, count in ((3, 4), (1, 5), (7, 7), (20, 50), (120, 121)):
        trial.given(f"`limit` is {limit}. {count} texts are put, and then `run` starts.")
        (phone := Phone(trial, limit)).put(*(texts := _texts(trial, count)))
        phone.run()
        phone.expect(texts[-limit:], "wrong texts kept", "Keep the newest `limit` texts.")

    trial.given("`limit` is 3. 50 texts are put, and `run` has not started.")
    if (held := Phone(trial, 3).held_of(50)) > 10:  # a variable may hold one that was dropped
        advice = "Drop the oldest in `put`. While a user is stalled, `run` cannot."
        trial.wrong("unbounded", "You hold 3 texts.", f"You hold {held}.", advice)


@outbox.requirement("can be cancelled during a send")
def _(trial: Trial) -> None:
    trial.given(
        "The websocket stalls on the first of 3 texts, and the task of `run` is cancelled.",
        hangs="Let `asyncio.CancelledError` through, even from `send`, and send nothing more.",
    )
    (phone := Phone(trial, 4)).stall()
    phone.put(*_texts(trial, 3))
    phone.run()
    trial.until(phone.call, lambda: phone.stalled)
    phone.cancel()


@outbox.requirement("never waits for a stalled user")
def _(trial: Trial) -> str:
    trial.given(
        "`limit` is 4. The websocket stalls for an hour on the first of 3 texts, and 9 more are put."
    )
    phone, texts = Phone(trial, 4), _texts(trial, 12)
    phone.stall()
    phone.put(*texts[:3])
    phone.run()
    trial.until(phone.call, lambda: phone.stalled)
    for text in texts[3:]:
        phone.put(text)
    phone.resume()
    advice = "Take one text from the queue, and await its `send`, however long, before the next."
    phone.expect([texts[0], *texts[-4:]], "wrong texts kept", advice)
    return "The stalled user held nobody up, cost a bounded queue, and woke to the newest messages."


chat_worker = Exercise("ChatWorker")
chat_worker.requirement("publishes what users type")(_publishes)
chat_worker.requirement("sends the rooms' messages as text")(_delivers)
chat_worker.requirement("sends each once, to its own room")(_keeps_rooms_apart)

_PADDING = " " * 16_000
_BURST = 200
_BROKER_DOWN = "Catch `redis.ConnectionError`, both around `publish` and in `run`, and carry on."


@chat_worker.requirement("reads with a short timeout")
def _(trial: Trial) -> None:
    site, expected = trial.shared(Site), "`get_message` waits for about 0.05 s."
    trial.given("Nobody is talking.")
    (reads := site.reads[0]).clear()
    site.until(lambda: len(reads) > 2 and reads[-1] - reads[0] > 0.2)
    gaps = [later - earlier for earlier, later in itertools.pairwise(list(reads))]
    if len(gaps) > 10 and statistics.median(gaps) < 0.004:
        advice = "With no timeout, the loop keeps a processor busy."
        trial.wrong("busy loop", expected, f"You read {len(gaps)} times with no wait.", advice)
    if gaps and min(gaps) > 0.9:
        advice = "Until the next `sync`, a user in a new room hears nothing."
        trial.wrong("long read", expected, f"You read every {min(gaps):.1f} s.", advice)


@chat_worker.requirement("subscribes to new rooms while it is busy")
def _(trial: Trial) -> None:
    site = trial.shared(Site)
    trial.given("`teapots` is never quiet, and a user on the same worker opens `jugs`.")
    site.busy_room = "teapots"
    site.until(lambda: site.users[3].messages.count("chatter") > 2)
    user = site.join(0, "jugs")
    if not site.until(lambda: trial.admin.pubsub_channels("room:jugs")):
        advice = "Call `sync` before each read, whether or not the last one brought a message."
        trial.wrong("starved", "You subscribe to `room:jugs`.", "You did not.", advice)
    site.busy_room = ""
    site.leave(user)


@chat_worker.requirement("forgets users who leave")
def _(trial: Trial) -> None:
    site = trial.shared(Site)
    trial.given(
        "Twenty users enter `brief` or `tea`. Half close the browser, and half lose the link."
    )
    trial.defer(gc.enable)
    gc.disable()  # a forgotten task could otherwise be collected before it is counted
    before, earlier = site.tasks(), len(site.sockets)
    visitors = [site.join(0, "brief" if number > 1 else "tea") for number in range(20)]
    site.reach()
    for number, visitor in enumerate(visitors):
        site.leave(visitor, abruptly=number % 2 == 0)
    if not site.until(lambda: not trial.admin.pubsub_channels("room:brief")):
        advice = "Call `leave` in a `finally`, and go on calling `sync`."
        trial.wrong("never left", "You unsubscribe from `room:brief`.", "You did not.", advice)
    if not site.until(lambda: site.tasks() < before + 5):
        happened = f"{site.tasks() - before} more tasks are running than before they came."
        advice = "An outbox's `run` waits for ever. Cancel its task when its user leaves."
        trial.wrong("task left", "Their tasks end.", happened, advice)
    gc.enable()

    def kept() -> int:
        gc.collect()
        return sum(socket() is not None for socket in site.sockets[earlier:])

    if not site.until(lambda: kept() < 5):  # a loop's variable may hold one
        advice = "Take the outbox out of `Rooms`, and out of the set of all the outboxes."
        trial.wrong("user kept", "You let go of them.", f"You hold {kept()} websockets.", advice)
    site.reach()


@chat_worker.requirement("carries 200 users on one PubSub each")
def _(trial: Trial) -> None:
    site = trial.shared(Site)
    trial.given("200 users are connected to the two workers.")
    for number in range(200 - len(site.users)):
        site.join(number % 2, f"r{number % 9}")
    site.reach()
    connections, patterns = len(trial.admin.client_list("pubsub")), trial.admin.pubsub_numpat()
    if connections > 2 or patterns:
        expected = "One subscribed connection for each worker, and no pattern."
        happened = f"They use {connections} connections, and {patterns} patterns."
        advice = "Share one `PubSub` among a worker's users, subscribed to its rooms by name."
        trial.wrong("too many connections", expected, happened, advice)


def _stall_one(trial: Trial) -> list[int]:
    """The numbers of the messages that a stalled user gets in the end."""
    site, timeline = trial.shared(Site), trial.timeline("stalled user", "its neighbour")
    slow, quick = site.join(0, "tunnel"), site.join(0, "tunnel")
    site.reach()
    timeline.fault("one browser stalls")
    slow.stall()

    def numbers(user: Browser) -> list[int]:
        return [int(text[1:]) for text in user.messages if text.endswith(_PADDING)]

    def caught_up(name: str, user: Browser) -> bool:
        timeline.rows[name] = [*numbers(user)]
        return timeline.sent[-1] in timeline.rows[name]

    while len(timeline.sent) < _BURST:
        for _ in range(20):
            timeline.sent.append(number := len(timeline.sent))
            trial.admin.publish("room:tunnel", f"#{number}{_PADDING}")
        if not site.until(lambda: caught_up("its neighbour", quick)):
            advice = "Whoever reads the channel must never wait for one user's `send`."
            trial.wrong("held up", "Its neighbour gets everything.", "It fell behind too.", advice)
    slow.resume()
    site.until(lambda: caught_up("stalled user", slow))
    site.leave(slow)
    site.leave(quick)
    return numbers(slow)


@chat_worker.requirement("lets no stalled user hold others up")
def _(trial: Trial) -> None:
    trial.given(f"One user stalls, and {_BURST} long messages are sent to its room.")
    trial.shared(_stall_one)


@chat_worker.requirement("keeps the newest 100 for a stalled user")
def _(trial: Trial) -> None:
    got = trial.shared(_stall_one)
    kept = _BURST - 1 - max(set(range(_BURST)) - set(got), default=-1)
    if not 100 <= kept <= 103:  # a full socket may still take a little more
        advice = "Give each user an `Outbox` with a limit of 100."
        trial.wrong(
            "wrong limit", "It wakes to the newest 100.", f"It got the newest {kept}.", advice
        )


@chat_worker.requirement("keeps trying, several times a second")
def _(trial: Trial) -> None:
    site, expected = trial.shared(Site), "Several attempts to connect each second."
    trial.timeline()
    trial.given("The broker is down.", raises={redis.ConnectionError: _BROKER_DOWN})
    (pauses := site.pauses[0]).clear()
    trial.server.kill()
    # Pauses are judged, and not a rate, since a busy machine cannot make a pause shorter.
    while len(rests := [pause for pause in pauses[1:] if pause > 0.019]) < 7:
        attempts = len(pauses)
        if attempts > 60 or any(sum(pauses[at : at + 3]) < 0.019 for at in range(attempts - 3)):
            happened = f"You tried {attempts} times, with next to no pause."
            trial.wrong("no pause", expected, happened, "`await asyncio.sleep` between attempts.")
        if len(rests) > 1 and min(rests[-2:]) > 0.7:
            trial.wrong("slow retries", expected, f"You paused for {rests[-1]:.1f} s.")
        if not site.until(lambda: len(pauses) > attempts):  # noqa: B023
            trial.wrong("gave up", expected, f"After {attempts}, there was none for {LIMIT:g} s.")


@chat_worker.requirement("tells a user that it could not publish")
def _(trial: Trial) -> None:
    site = trial.shared(Site)
    trial.given(
        "While the broker is down, one user speaks twice, and another opens a new room.",
        raises={redis.ConnectionError: _BROKER_DOWN},
    )
    site.join(1, "new")
    speaker, neighbour = site.users[:2]

    def private() -> list[str]:
        general = {"anyone there?", *neighbour.messages}
        return [text for text in speaker.messages[start:] if text not in general]

    for _ in range(2):
        start = len(speaker.messages)
        speaker.send("anyone there?")
        if not site.until(lambda: private() or not speaker.connected):
            happened = f"It got {brief(speaker.messages[start:])}, and no word of its own."
            trial.wrong(
                "failure hidden", "The speaker is told.", happened, "`put` a text in its outbox."
            )
        site.expect_connected()


@chat_worker.requirement("announces each new connection, once subscribed")
def _(trial: Trial) -> None:
    site = trial.shared(Site)
    trial.given("The broker comes back.", raises={redis.ConnectionError: _BROKER_DOWN})
    _expect_notices(trial, site, trial.server.restart)

    trial.given(
        "Later, one user stalls with a full socket, and the broker drops both workers.",
        raises={redis.ConnectionError: _BROKER_DOWN},
    )
    slow = site.join(0, "tunnel")
    site.reach()
    slow.stall()
    site.users.remove(slow)
    for _ in range(60):
        trial.admin.publish("room:tunnel", _PADDING)
    site.reach()
    _expect_notices(trial, site, lambda: trial.admin.client_kill_filter(_type="pubsub"))
    slow.vanish()
    site.empty()


@chat_worker.requirement("can start while the broker is down")
def _(trial: Trial) -> str:
    trial.given(
        "Two new workers start while the broker is down. Then it comes back.",
        raises={
            redis.ConnectionError: "The first `connect` can fail too. Put it inside the `try`."
        },
    )
    trial.server.kill()
    site = Site(trial)
    site.until(lambda: all(len(pauses) > 1 for pauses in site.pauses))
    trial.server.restart()
    for worker in range(2):
        site.join(worker, "early")
    site.reach()
    site.empty()
    return "200 users on two workers chatted on through a stalled browser and a broker restart."


def _expect_notices(trial: Trial, site: Site, fault: Callable[[], object]) -> None:
    site.held_back.clear()
    site.may_subscribe.clear()
    fault()
    if not site.until(lambda: len(site.held_back) == 2, 2 * LIMIT):
        advice = "Make a new `PubSub`, and `sync` it."
        trial.wrong("not resubscribed", "Both workers subscribe again.", "Not both did.", advice)
    site.until(lambda: False, 0.15)  # for a notice that was sent too soon to arrive
    starts = [len(user.messages) for user in site.users]
    site.may_subscribe.set()

    def notices() -> list[int]:
        recent = (user.messages[start:] for user, start in zip(site.users, starts, strict=True))
        return [sum(text.startswith("*") for text in texts) for texts in recent]

    site.reach()
    if not site.until(lambda: all(notices())):
        expected = "After the first `sync`, every user gets a text that starts with `*`."
        advice = "Messages may be lost until you have subscribed. Send the notice after that."
        trial.wrong("gap hidden", expected, f"{notices().count(0)} got none after it.", advice)
    site.talk(site.users[0])
    if (most := max(notices())) > 2:
        trial.wrong("notice repeated", "One notice for a new connection.", f"A user got {most}.")
