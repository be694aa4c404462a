"""Lesson 14: the checklist as a function."""

from collections.abc import Callable

from lab.grading import Exercise, Trial, as_set, brief
from lab.instruments.link import Link
from lab.instruments.relay import Command
from lab.resp.frames import encode
from lab.waiting import eventually

_READS = (
    *(b"HELLO", b"AUTH", b"PING", b"INFO", b"PUBSUB", b"CONFIG GET", b"SLOWLOG GET", b"MEMORY"),
    *(
        b"CLIENT LIST",
        b"CLIENT INFO",
        b"CLIENT SETINFO",
        b"CLIENT MAINT",
        b"ACL LOG",
        b"ACL GETUSER",
    ),
)
_LIMIT = "client-output-buffer-limit"


diagnose = Exercise("diagnose")


@diagnose.requirement("finds each fault")
def _(trial: Trial) -> str:
    admin, relay = trial.admin, trial.relay()

    def only_reads(command: Command) -> None:
        line = b" ".join(command[:3]).upper()
        if not line.startswith(_READS) or line == b"ACL LOG RESET":
            think = "On a production server, even a test message reaches real subscribers."
            trial.protest("not read-only", "Only reads.", f"You sent {brief(line)}.", think)

    def connect(*command: str) -> Link:
        (link := trial.own(Link(trial.server))).call(*command)
        return link

    def stall() -> None:
        connect("PSUBSCRIBE", "photos*")
        while max(int(each["omem"]) for each in admin.client_list(_type="pubsub")) < 3_000_000:
            admin.publish("photos", b"x" * 65536)

    def export() -> None:
        admin.set("report", b"x" * 65536)
        connect("PING").send(encode("GET", "report") * 300)
        eventually(lambda: any(int(each["omem"]) > 2_000_000 for each in admin.client_list()))

    def be_refused() -> None:
        admin.execute_command("ACL", "SETUSER", "mailer", "on", ">x", "+@all")
        connect("AUTH", "mailer", "x").call("SUBSCRIBE", "orders")

    def drop_the_stalled() -> None:
        admin.config_set(_LIMIT, "pubsub 1mb 0 0")
        admin.publish("photos", b"x" * 65536)

    def leak() -> None:
        link = connect("PSUBSCRIBE", *(f"viewer:{number}:*" for number in range(1500)))
        while link.read().value[-1] < 1500:
            pass

    for name in (None, "CLIENT"):
        relay.before(name, only_reads)
    client, expected = trial.client(relay), set[str]()
    steps: list[tuple[str, Callable[[], object], set[str], str]] = [
        (
            "Nobody is subscribed",
            lambda: None,
            {"nobody listens"},
            "Is `normal 0 0 0` fooling you?",
        ),
        (
            "A pattern is added",
            lambda: connect("PSUBSCRIBE", "ord*"),
            {"nobody listens"},
            "`NUMSUB` ignores patterns.",
        ),
        (
            "Someone mistypes a password",
            lambda: connect("AUTH", "typo"),
            set(),
            "Read each entry's `reason`.",
        ),
        (
            "The soft limit is turned off",
            lambda: admin.config_set(_LIMIT, "pubsub 32mb 0 0"),
            set(),
            "The hard limit still protects it.",
        ),
        ("An export is slow to read its replies", export, set(), "That one is no subscriber."),
        (
            "Both limits are off",
            lambda: admin.config_set(_LIMIT, "pubsub 0 0 0"),
            {"no buffer limit"},
            "Look after the word `pubsub`.",
        ),
        ("A subscriber stalls", stall, {"slow subscriber"}, "Compare `omem` as a number."),
        (
            "A new limit drops it",
            drop_the_stalled,
            {"slow subscriber", "no buffer limit", "subscribers dropped"},
            "`INFO stats` remembers.",
        ),
        ("A user lacks a channel", be_refused, {"channel refused"}, "See `ACL LOG`."),
        ("Patterns leak", leak, {"too many patterns"}, "See `PUBSUB NUMPAT`."),
        (
            "Connections run short",
            lambda: admin.config_set("maxclients", len(admin.client_list())),
            {"nearly full"},
            "Compare with `maxclients`.",
        ),
    ]
    for story, change, flips, think in steps:
        change()
        expected ^= flips
        trial.given(f"{story}. `channel` is `orders`, and earlier changes still stand.", think)
        result = trial.call(client, "orders")
        if (found := as_set(result)) != expected:
            mistake = "false alarm" if found and found - expected else "missed a fault"
            trial.wrong(mistake, f"{sorted(expected)}.", f"You returned {brief(result)}.", think)
    return "You found all seven faults, raised no false alarm, and changed nothing."
