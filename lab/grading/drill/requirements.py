"""What the drill asks of a program. Loss during a fault is never held against it."""

from typing import NoReturn

from lab.grading.drill.program import clean
from lab.grading.drill.run import CHANNEL, ROW, Run
from lab.grading.verdict import Failed, Status

TO_START = 15.0  # seconds, or the patience if that is more
TO_PRINT = 5.0  # seconds, at the least, for what the server has delivered
_BEFORE, _AFTER = 3, 10  # messages that must arrive in a row, on each side of the fault


def prints_each_payload(run: Run) -> None:
    """With no fault, so that a slip is never blamed on one."""
    run.deadline = max(TO_START, run.patience)
    run.until(lambda: run.ever_subscribed, run.deadline)
    if not run.ever_subscribed:
        _never_subscribed(run)
    run.deadline = min(run.deadline, run.waited + run.patience)
    run.until(lambda: run.printed_at or "payload" in run.near_misses, _soon(run))
    if not run.until(lambda: run.printed_at, run.waited + TO_PRINT * bool(run.near_misses)):
        _printed_nothing(run)
    run.first = min(run.printed_at)
    if missing := _steady(run, run.first, _BEFORE):
        happened = f"With no fault, it left out {len(missing)} of the first messages."
        _fail("loses messages", happened, "Print every payload, and flush after each line.")


def recovers(run: Run, advice: str) -> None:
    def later() -> list[int]:
        return [number for number in run.printed_at if number >= (run.mended or 0)]

    if run.until(later, run.deadline):
        run.back = back = min(later())
        # With the traffic still on, since a silence could bring on a `resync` by accident.
        run.until(lambda: is_announced(run, back), run.deadline)
        return
    if run.relay.attempts == run.attempts_before:
        seen = "It made no new connection."
    elif run.subscribed_at:
        seen, advice = "It did subscribe again.", "Is anything reading the new subscription?"
    else:
        seen = "It connected again, and did not subscribe."
        advice = "A new connection has no subscriptions. Subscribe on each one."
    happened = f"It printed no new message in the {run.patience:g} s after the fault. {seen}"
    _fail("stayed deaf", happened, advice, "timed out")


def loses_nothing_once_back(run: Run) -> None:
    if missing := _steady(run, run.back or 0, _AFTER):
        happened = f"It was printing messages again, and then left out {len(missing)}."
        advice = "Look for a second reconnect, or a second reader of the same connection."
        _fail("lost more", happened, advice)


def prints_nothing_twice(run: Run) -> None:
    if run.timeline.counts(ROW)["duplicated"]:
        happened = "It printed the same message more than once."
        if run.listeners > 1:
            happened += f" The server counts {run.listeners} subscriptions that match the channel."
        _fail("duplicates", happened, "Hold one subscription, and close the old before the new.")


def announces_the_gap(run: Run) -> None:
    if is_announced(run, len(run.sent_at)):
        return
    if not any(
        place >= (run.struck or 0) and at > run.struck_at for place, at in run.resyncs.items()
    ):
        happened = "It came back with messages missing, and did not print `resync`."
        if line := run.near_misses.get("resync"):
            happened += f" The word must be alone on its line, unlike in: {_quoted(line)}"
        _fail("silent gap", happened, "Print `resync` each time that it is subscribed again.")
    if max(run.resyncs) < run.subscribed_at:
        happened = (
            "It printed `resync` before it was subscribed again, and lost a message after that."
        )
        advice = "Print `resync` each time that the server confirms the subscription."
        _fail("early resync", happened, advice)
    happened = "It was subscribed and had printed `resync`, and still left out a later message."
    _fail("lost more", happened, "From `resync` on, print every message.")


def is_announced(run: Run, before: int) -> bool:
    """Whether a `resync` follows the last lost message, of those `before` this one."""
    lost = [number for number in run.missing(run.first) if number < before]
    return max(lost, default=-1) < max(run.resyncs, default=0)


def cries_wolf(run: Run) -> bool:
    return len(run.resyncs) > run.subscribes + 1


def _steady(run: Run, first: int, count: int) -> list[int]:
    """Send `count` more messages, and return those from `first` on that are never printed."""
    enough = len(run.sent_at) + count
    run.until(lambda: len(run.sent_at) >= enough, float("inf"))
    run.until(lambda: not run.missing(first), _soon(run), quiet=True)
    return run.missing(first)


def _soon(run: Run) -> float:
    return max(run.deadline, run.waited + TO_PRINT)


def _never_subscribed(run: Run) -> NoReturn:
    if run.subscription:
        asked = _quoted(b" ".join(run.subscription))
        happened = f"It sent {asked}, which did not subscribe it to what `PUBLISH {CHANNEL}` sends."
    elif run.relay.attempts:
        happened = f"It connected, and did not subscribe within {run.deadline:g} s."
    else:
        happened = f"It did not connect within {run.deadline:g} s."
    advice = (
        "Connect and log in with the variable `REDIS_URL`, and `SUBSCRIBE` to the variable "
        "`CHANNEL`. If it is only slow to start, give the drill more patience."
    )
    _fail("never subscribed", happened, advice)


def _printed_nothing(run: Run) -> NoReturn:
    if line := run.near_misses.get("payload"):
        example = _quoted(line)
        advice = "Print the payload alone on its line."
        if b"b'message-" in line:
            advice += " `b'...'` is how Python prints bytes, so decode them first."
        _fail("wrong format", f"It printed lines such as {example}.", advice)
    if b"message-" in run.program.stdout.unfinished:
        _fail("wrong format", "It printed payloads with no line ends.", "End each with a newline.")
    if "message-" in run.program.stderr.tail():
        happened = "It printed no payload on its standard output, only on its standard error."
        _fail("wrong format", happened, "Print them on its standard output.")
    if ending := run.program.ending:
        happened = f"It {ending}, and left a subscriber in the background that printed nothing."
        _fail("daemonised", happened, "Run it in the foreground.")
    for _ in range(4):  # enough to fill any buffer that holds the earlier lines
        run.send(b"x" * 2**15)
    flush = "Flush after each line: in Python, `print(..., flush=True)` or `python -u`."
    if run.until(lambda: run.printed_at or "payload" in run.near_misses, run.waited + 2):
        happened = "It buffers its output: its lines came only when a burst pushed them out."
        _fail("buffers its output", happened, flush)
    happened = "It subscribed, and printed none of the messages that it was sent."
    _fail("prints nothing", happened, f"Print each payload on its standard output. {flush}")


def _quoted(line: bytes) -> str:
    """Colours are shown as escapes, since they may be the very thing that is wrong."""
    text = clean(line.replace(b"\x1b", b"\\x1b")[:2000]).replace("`", "'").replace("\n", " ")
    return f"`{text[:160].strip()}`"


def _fail(mistake: str, happened: str, advice: str, status: Status = "wrong") -> NoReturn:
    raise Failed(status, mistake=mistake, happened=happened, advice=advice)
