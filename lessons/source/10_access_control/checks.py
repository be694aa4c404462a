"""Lesson 10: users who can do enough, and no more. The server itself says what is allowed."""

import contextlib
import re
from collections.abc import Iterable

import redis

from lab.grading import Exercise, Trial, brief
from lab.grading.rights import allowed
from lab.instruments.link import Link

_RULES = "Give each rule as an argument of its own, and begin a password's with `>`."
_ADDS = "Rules add to what a user has. `reset` clears the past."


def _set_user(trial: Trial, user: str, *rules: str) -> None:
    trial.admin.execute_command("ACL", "SETUSER", user, *rules)


def _logs_in(trial: Trial, user: str, password: str) -> bool:
    with Link(trial.server) as link:
        return not link.call("AUTH", user, password).is_error


def _create(trial: Trial, user: str, password: str, situation: str) -> None:
    """Call the answer, which must let the user in with that password alone."""
    advice = _ADDS if trial.admin.acl_getuser(user) else _RULES
    trial.given(situation, raises={redis.ResponseError: advice})
    trial.call(trial.client(), user, password)
    expected = f"`{user}` logs in with {password!r}, and no other password."
    if not (rules := trial.admin.acl_getuser(user)):
        advice = "Use the `admin` and the name that you are given."
        trial.wrong("no user", expected, "There is no such user.", advice)
    if not _logs_in(trial, user, password):
        advice = "" if rules["enabled"] else "The user is off. Add the rule `on`."
        trial.wrong("login wrong", expected, "It was refused.", advice)
    if "nopass" in rules["flags"] or len(rules["passwords"]) > 1:
        trial.wrong("login wrong", expected, "Another password works too.", advice)


def _may(trial: Trial, user: str, commands: Iterable[str]) -> None:
    for command in commands:
        answer = trial.admin.execute_command("ACL", "DRYRUN", user, *command.split()).decode()
        if answer != "OK":
            advice = (
                f"Each command needs a rule, such as `+{command.split()[0].lower()}`."
                if "permissions to run" in answer
                else "`&` is for channels and `~` is for keys, and a pattern must equal its rule."
            )
            trial.wrong("too little", f"`{user}` may `{command}`.", f"{answer}.", advice)


def _may_not(trial: Trial, user: str, commands: Iterable[str]) -> None:
    for command in commands:
        if trial.admin.execute_command("ACL", "DRYRUN", user, *command.split()) == b"OK":
            rules = trial.admin.acl_getuser(user)
            happened = f"It may. It has the channels {rules['channels']} and keys {rules['keys']}."
            advice = "Grant only the names that it needs, colon included."
            trial.wrong("too much", f"`{user}` may not `{command}`.", happened, advice)


def _other_names(trial: Trial, user: str, prefix: str) -> list[str]:
    """A name for each of the user's rules for keys and channels that lacks the prefix."""
    (rules,) = (line for line in trial.admin.acl_list() if line.split()[1] == user)
    patterns = re.findall(r"[&~]([^\s)]+)", rules)
    return [re.sub(r"[*?]", "x", it) for it in patterns if not it.startswith(prefix)]


def _open_to_all(trial: Trial) -> set[str]:
    """The few commands, such as `AUTH`, that no rule can forbid."""
    _set_user(trial, "nobody", "reset")
    return allowed(trial.server, "nobody")


def _expect_none(trial: Trial, extra: set[str], expected: str) -> None:
    if extra:
        happened = f"It may also run {len(extra)}: {brief(sorted(extra))}."
        advice = "Start from nothing, and allow commands one by one. A category holds many."
        trial.wrong("too much", expected, happened, advice)


create_publisher = Exercise("create_publisher")

_ORDERS = [f"PUBLISH orders:{rest} x" for rest in ("paid", "eu:7:Sent", "1", "")]
_NOT_ORDERS = [
    f"PUBLISH {channel} x"
    for channel in ("payments:declined", "orders", "orders-archive", "orders2:a", "old:orders:a")
]


def _expect_only_publishing(trial: Trial, user: str) -> None:
    extra = allowed(trial.server, user) - trial.shared(_open_to_all) - {"publish", "ping"}
    _expect_none(trial, extra, f"`{user}` may run only `PUBLISH` and `PING`.")


@create_publisher.requirement("logs in with its password")
def _(trial: Trial) -> None:
    _create(trial, "checkout", "sencha", "The user is new.")
    _create(trial, "till-2", "green tea 42", "The user is new, and its password has spaces.")


@create_publisher.requirement("may publish orders, and ping")
def _(trial: Trial) -> None:
    trial.given("The user is new.")
    _may(trial, "checkout", [*_ORDERS, "PING"])


@create_publisher.requirement("has no other channel")
def _(trial: Trial) -> None:
    _may_not(trial, "checkout", _NOT_ORDERS)
    others = _other_names(trial, "checkout", "orders:")
    _may_not(trial, "checkout", [f"PUBLISH {channel} x" for channel in others])


@create_publisher.requirement("has no other command")
def _(trial: Trial) -> None:
    _expect_only_publishing(trial, "checkout")


@create_publisher.requirement("loses any earlier rights")
def _(trial: Trial) -> str:
    for user, rules in (
        ("legacy", ("on", ">old password", "~*", "&*", "+@all")),
        ("suspended", ("off", "nopass", "&payments:*", "+subscribe", "(+get +publish ~* &*)")),
    ):
        _set_user(trial, user, *rules)
        _create(trial, user, "oolong", f"The user exists, with the rules `{' '.join(rules)}`.")
        _may(trial, user, [*_ORDERS, "PING"])
        _expect_only_publishing(trial, user)
        _may_not(trial, user, _NOT_ORDERS)
    return "It can publish orders and check its link, and a stolen password can do nothing more."


create_tenant = Exercise("create_tenant")

_TENANTS = ("tea", "teapots", "Mugs4u")
_CHANNEL_USES = ("PUBLISH {} x", "SUBSCRIBE {}")
_KEY_USES = ("SET {} x", "GET {}")
# These name no key, and yet tell nothing of other clients or of what they store.
_HARMLESS = {
    *("publish", "subscribe", "unsubscribe", "psubscribe", "punsubscribe", "ping", "echo", "time"),
    *("multi", "exec", "discard", "unwatch", "select", "asking", "readonly", "readwrite", "wait"),
    *(f"client|{it}" for it in ("id", "info", "getname", "setname", "setinfo", "reply", "capa")),
    *("waitaof", "lolwut", "acl|whoami", "acl|cat", "acl|genpass", "script|load"),
}


def _beyond_its_own(trial: Trial, commands: set[str]) -> set[str]:
    """Those that the rules for keys and channels do not confine."""
    with Link(trial.server) as link:
        table = link.call("COMMAND", "INFO", "get", *commands).value
    return {
        name.decode()
        for name, _, flags, first_key, *_ in table
        if (b"admin" in flags or not (first_key or b"movablekeys" in flags))
        and not (name.startswith(b"command") and b"log" not in name or name.endswith(b"|help"))
    }


@create_tenant.requirement("logs in with its password")
def _(trial: Trial) -> None:
    for tenant in _TENANTS:
        _create(trial, tenant, f"secret {trial.random.getrandbits(32)}", f"`{tenant}` is new.")


@create_tenant.requirement("may use its own channels")
def _(trial: Trial) -> None:
    trial.given("There are three tenants: `tea`, `teapots` and `Mugs4u`.")
    for tenant in _TENANTS:
        names = (f"{tenant}:news", f"{tenant}:7:b")
        _may(trial, tenant, [use.format(name) for use in _CHANNEL_USES for name in names])
        _may(trial, tenant, [f"PSUBSCRIBE {tenant}:*", "UNSUBSCRIBE", "PUNSUBSCRIBE"])


@create_tenant.requirement("may use its own keys, and ping")
def _(trial: Trial) -> None:
    for tenant in _TENANTS:
        names = (f"{tenant}:stock", f"{tenant}:7:b")
        _may(trial, tenant, [*(use.format(name) for use in _KEY_USES for name in names), "PING"])


@create_tenant.requirement("has no other channels or keys")
def _(trial: Trial) -> None:
    for tenant in _TENANTS:
        names = [f"{other}:a" for other in _TENANTS if other != tenant]
        names += [
            tenant,
            f"x{tenant}:a",
            f"x:{tenant}:a",
            *_other_names(trial, tenant, f"{tenant}:"),
        ]
        names += [f"{tenant}{mark}a" for mark in "_-./"]
        uses = (*_CHANNEL_USES, *_KEY_USES)
        _may_not(trial, tenant, [*(use.format(it) for use in uses for it in names), "PSUBSCRIBE *"])


@create_tenant.requirement("has no command that sees other tenants")
def _(trial: Trial) -> str:
    extra = allowed(trial.server, "tea") - _open_to_all(trial) - _HARMLESS
    expected = "`tea` has no command that reaches beyond its own keys and channels."
    _expect_none(trial, _beyond_its_own(trial, extra), expected)
    return "Each tenant has its own channels and keys, and cannot even list the others'."


revoke = Exercise("revoke")

_THREE_USERS = "`partner` and two other users each have two subscriptions and an idle connection."


class _Customer:
    """A user with two subscribed connections and an idle one."""

    def __init__(self, trial: Trial, name: str) -> None:
        self.trial, self.name = trial, name
        _set_user(trial, name, "on", ">secret", ">spare", "&orders", "~cart:*", "+@pubsub", "+ping")
        self.rules = trial.admin.acl_getuser(name)
        self.links: list[Link] = []
        self.connect("SUBSCRIBE", "orders")
        self.connect("PSUBSCRIBE", "orders")
        self.connect("PING")

    def connect(self, *command: str) -> None:
        link = self.trial.own(Link(self.trial.server))
        if not link.call("AUTH", self.name, "secret").is_error:
            link.call(*command)
            self.links.append(link)

    def connections(self) -> int:
        return sum(each["user"] == self.name for each in self.trial.admin.client_list())

    def hears_an_order(self) -> bool:
        self.trial.admin.publish("orders", "paid")
        for link in self.links:
            with contextlib.suppress(OSError):
                if link.call("PING").label in (b"message", b"pmessage"):
                    return True
        return False


def _suspend(trial: Trial) -> list[_Customer]:
    customers = [_Customer(trial, name) for name in ("partner", "partner2", "mailer")]
    trial.given(_THREE_USERS)
    trial.call(trial.client(), "partner")
    return customers


@revoke.requirement("stops delivery at once")
def _(trial: Trial) -> None:
    if trial.shared(_suspend)[0].hears_an_order():
        advice = "A connection that has subscribed is not checked again. End it."
        trial.wrong("still listening", "No more orders reach it.", "One did.", advice)


@revoke.requirement("refuses new logins")
def _(trial: Trial) -> None:
    if _logs_in(trial, "partner", "secret") or _logs_in(trial, "partner", "spare"):
        trial.wrong("came back", "It cannot return.", "It logged in again.", "Turn the user `off`.")
    _set_user(trial, "Courier", "on", ">secret", "&orders", "+subscribe")
    trial.given("`Courier` happens to have no connection at this moment.")
    trial.call(trial.client(), "Courier")
    if _logs_in(trial, "Courier", "secret"):
        trial.wrong("came back", "It cannot return.", "It logged in.", "Turn it `off` even so.")


@revoke.requirement("disturbs nobody else")
def _(trial: Trial) -> None:
    trial.given(_THREE_USERS)
    for other in trial.shared(_suspend)[1:]:
        expected = f"`{other.name}` carries on."
        if other.connections() < len(other.links):
            trial.wrong("killed others", expected, "It was cut off.", "Kill by user.")
        if trial.admin.acl_getuser(other.name) != other.rules:
            trial.wrong("changed others", expected, "Its rules have changed.")


@revoke.requirement("leaves it no connection")
def _(trial: Trial) -> None:
    if left := trial.shared(_suspend)[0].connections():
        advice = "It could subscribe there. Kill every connection of the user."
        trial.wrong("still connected", "No connection is left.", f"It has {left}.", advice)


@revoke.requirement("can be undone with on")
def _(trial: Trial) -> None:
    _set_user(trial, "partner", "on")
    before, after = trial.shared(_suspend)[0].rules, trial.admin.acl_getuser("partner")
    if changed := [part for part in before if after.get(part) != before[part]]:
        advice = "Leave its password and rules alone, so that `on` can undo this."
        trial.wrong("rules lost", "`on` restores it.", f"These have changed: {changed}.", advice)


@revoke.requirement("outruns a client that reconnects")
def _(trial: Trial) -> str:
    reseller, relay = _Customer(trial, "reseller"), trial.relay()
    for name in (None, "CLIENT"):
        relay.after(name, lambda _: reseller.connect("SUBSCRIBE", "orders"))
        relay.after(name, lambda _: reseller.connect("PING"))
    trial.given("After each of your commands, `reseller` tries to log in twice and subscribe once.")
    trial.call(trial.client(relay), "reseller")
    if reseller.hears_an_order():
        off = not _logs_in(trial, "reseller", "secret")
        advice = "It is off now, but got in first. Lock the door before you throw them out."
        trial.wrong("came back", "No more orders reach it.", "One did.", advice if off else "")
    if left := reseller.connections():
        advice = "It could subscribe there. Once the user is off, kill every connection of it."
        trial.wrong("still connected", "No connection is left.", f"It has {left}.", advice)
    return "The partner is out and stays out, nobody else noticed, and one word would undo it."
