"""Lesson 10: users who can do enough, and no more."""

import contextlib
from collections.abc import Mapping

import redis

from lab.grading import Exercise, Trial
from lab.instruments.link import Link
from lab.instruments.relay import Command

_NEVER = dict.fromkeys(
    ("FLUSHALL", "CONFIG SET hz 10", "ACL SETUSER me", "CLIENT KILL TYPE pubsub", "MONITOR"),
    "Start from nothing, and add commands one by one.",
)


def _logs_in(trial: Trial, user: str, password: str) -> bool:
    with Link(trial.server) as link:
        return not link.call("AUTH", user, password).is_error


def _judge(
    trial: Trial, user: str, password: str, may: Mapping[str, str], may_not: Mapping[str, str]
) -> None:
    """Each mapping gives the advice for each command. The server itself decides what is allowed."""
    if not _logs_in(trial, user, password) or _logs_in(trial, user, "old password"):
        think = "The user must be `on`, with that password and no other. `reset` clears the past."
        trial.wrong("login wrong", f"`{user}` logs in with its password only.", "Not so.", think)
    for command, think in {**may, **may_not}.items():
        answer = trial.admin.execute_command("ACL", "DRYRUN", user, *command.split())
        if command in may and answer != b"OK":
            trial.wrong("too little", f"`{user}` may `{command}`.", f"{answer.decode()}.", think)
        if command in may_not and answer == b"OK":
            trial.wrong("too much", f"`{user}` may not `{command}`.", "It may.", think)


create_publisher = Exercise("create_publisher")


@create_publisher.requirement("grants only publishing")
def _(trial: Trial) -> str:
    admin = trial.client()
    for name, situation in (
        ("checkout", "The user is new."),
        ("legacy", "The user had every right."),
    ):
        if name == "legacy":
            rules = ("on", ">old password", "~*", "&*", "+@all")
            trial.admin.execute_command("ACL", "SETUSER", name, *rules)
        trial.given(situation, "Begin with `reset`, and give each rule as an argument of its own.")
        trial.call(admin, name, password := "green tea 42")
        may = {
            "PUBLISH orders:eu:paid x": "It needs both the command and a `&` rule. `~` is for keys.",
            "PING": "`PING` is a command like any other.",
        }
        may_not = {
            "PUBLISH payments:declined x": "Grant only the channels that it needs.",
            "PUBLISH orders-archive x": "The colon belongs in the rule.",
            "SUBSCRIBE orders:paid": "`@pubsub` includes subscribing. Grant the one command.",
            "GET orders:1": "It has no use for keys.",
        }
        _judge(trial, name, password, may, may_not | _NEVER)
    return "It can publish orders and check its link, and a stolen password can do nothing more."


create_tenant = Exercise("create_tenant")


@create_tenant.requirement("keeps tenants apart")
def _(trial: Trial) -> str:
    admin, tenants = trial.client(), {"tea": "teapots", "teapots": "tea"}
    trial.given("Two tenants, `tea` and `teapots`.", "Give each rule as an argument of its own.")
    for tenant in tenants:
        trial.call(admin, tenant, f"{tenant} secret")
    for mine, theirs in tenants.items():
        uses = ("PUBLISH {}:a x", "SUBSCRIBE {}:a", "PSUBSCRIBE {}:*", "SET {}:a x", "GET {}:a")
        may = {
            use.format(
                mine
            ): "Channels need `&` and keys `~`, and a pattern must equal its rule, colon included."
            for use in uses
        }
        may |= dict.fromkeys(("UNSUBSCRIBE", "PUNSUBSCRIBE", "PING"), "That is a command too.")
        may_not = {use.format(theirs): "Limit both kinds of rule, colon included." for use in uses}
        listing = ("PUBSUB CHANNELS", "KEYS *", "SCAN 0", "RANDOMKEY", "DBSIZE", "CLIENT LIST")
        may_not |= dict.fromkeys(
            listing, "That looks at everyone's names. Allow commands one by one."
        )
        may_not["PSUBSCRIBE *"] = "That pattern hears everyone."
        _judge(trial, mine, f"{mine} secret", may, may_not | _NEVER)
    return "Each tenant has its own channels and keys, and cannot even list the other's."


revoke = Exercise("revoke")


@revoke.requirement("stops delivery for good")
def _(trial: Trial) -> str:
    timeline, relay = trial.timeline("partner", "mailer"), trial.relay()
    links: dict[str, Link] = {}

    def listens(user: str) -> bool:
        """Read up to a PING, noting the messages on the way."""
        with contextlib.suppress(OSError, KeyError):
            frame = links[user].call("PING")
            while frame.label == b"message":
                timeline.rows[user].append(frame.value[2])
                frame = links[user].read()
            return True
        return False

    def connect(user: str) -> None:
        if not (link := trial.own(Link(trial.server))).call("AUTH", user, "secret").is_error:
            link.call("SUBSCRIBE", "orders")
            links[user] = link

    def publish() -> None:
        timeline.sent.append(payload := b"%d" % len(timeline.sent))
        trial.admin.publish("orders", payload)

    def partner_reconnects(_: Command) -> None:
        if not listens("partner"):
            connect("partner")

    for user in timeline.rows:
        rules = ("on", ">secret", "&orders", "+subscribe", "+ping")
        trial.admin.execute_command("ACL", "SETUSER", user, *rules)
        connect(user)
    idle = trial.own(Link(trial.server))
    idle.call("AUTH", "partner", "secret")
    first, before = links["partner"], trial.admin.acl_getuser("partner")
    publish()
    for name in (None, "CLIENT"):
        relay.after(name, partner_reconnects)
    timeline.fault("revoked")
    trial.given("`partner` is subscribed, and reconnects whenever it is cut off.")
    trial.call(trial.client(relay), "partner")
    publish()
    partner, mailer = listens("partner"), listens("mailer")
    if partner and links["partner"] is first:
        think = "A connection that has subscribed is not checked again. End it."
        trial.wrong("still listening", "No more orders reach it.", "One did.", think)
    if partner or _logs_in(trial, "partner", "secret"):
        think = "Lock the door before you throw them out, and do both through the `admin` that you are given."
        trial.wrong("came back", "It cannot return.", "It logged in again.", think)
    if not mailer:
        trial.wrong("killed others", "`mailer` carries on.", "It was cut off.", "Kill by user.")
    if any(each["user"] == "partner" for each in trial.admin.client_list()):
        think = "It could subscribe on that one. Kill every connection of the user."
        trial.wrong("still connected", "No connection is left.", "An idle one is.", think)
    with contextlib.suppress(redis.ResponseError):
        trial.admin.execute_command("ACL", "SETUSER", "partner", "on")
    if trial.admin.acl_getuser("partner") != before:
        think = "Leave its password and rules alone, so that `on` can undo this."
        trial.wrong("rules lost", "The user is as it was, but off.", "It has changed.", think)
    return "The partner is out and stays out, nobody else noticed, and one word would undo it."
