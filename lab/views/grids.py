"""Grids of yes and no: who may do what, and whose copy is fresh."""

import html
from collections.abc import Mapping, Sequence

from lab.probes.link import Link
from lab.resp.typed import split
from lab.servers.server import Server
from lab.views.base import Html
from lab.views.markup import AMBER, BLUE, GREEN, RED, card, code, table


def permissions(server: Server, users: Mapping[str, str], commands: Sequence[str]) -> Html:
    """What ACL DRYRUN says of each command, for users with these rules."""
    with Link(server) as link:
        for user, rules in users.items():
            if (reply := link.call("ACL", "SETUSER", user, "reset", *rules.split())).is_error:
                error = reply.value.decode(errors="replace")
                return Html(
                    error,
                    card(f"The rules of {user} were refused", f"<div>{code(error)}</div>", RED),
                )
        allowed = {
            command: [
                link.call("ACL", "DRYRUN", user, *split(command)).value == b"OK" for user in users
            ]
            for command in commands
        }
    yes = f'<b style="color:{GREEN}">✔ yes</b>'
    rows = (
        [code(command), *(yes if ok else "– no" for ok in row)] for command, row in allowed.items()
    )
    text = "\n".join(
        f"{command}: {', '.join(user for user, ok in zip(users, row, strict=True) if ok) or 'nobody'}"
        for command, row in allowed.items()
    )
    return Html(text, card("ACL DRYRUN", table(("Command", *users), rows), BLUE))


def freshness(truth: object, copies: Mapping[str, object]) -> Html:
    tiles = "".join(
        f'<div style="border:2px {"solid " + GREEN if value == truth else "dashed " + RED};'
        f'border-radius:4px;padding:4px;min-width:76px;text-align:center">{html.escape(name)}<br>'
        f"<b>{html.escape(str(value))}</b><br>{'✔ fresh' if value == truth else '✘ stale'}</div>"
        for name, value in copies.items()
    )
    stale = [name for name, value in copies.items() if value != truth]
    heading = f"The database says {truth}: {len(stale)} of {len(copies)} are stale"
    body = f'<div style="display:flex;flex-wrap:wrap;gap:6px;margin:4px 0">{tiles}</div>'
    return Html(heading, card(heading, body, AMBER if stale else GREEN))


def choices(objections: Mapping[str, Sequence[str]]) -> Html:
    """Options in order of preference, each with what speaks against it."""
    best = next((name for name, against in objections.items() if not against), None)
    verdicts = {
        name: "✔ use this"
        if name == best
        else f"✘ {'; '.join(against)}"
        if against
        else "– would work"
        for name, against in objections.items()
    }
    rows = ([f"<b>{html.escape(name)}</b>", html.escape(said)] for name, said in verdicts.items())
    text = "\n".join(f"{name}: {said}" for name, said in verdicts.items())
    return Html(text, card("Which tool?", table(("Tool", "Verdict"), rows), BLUE))
