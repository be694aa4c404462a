import random
import threading

import pytest
from support import run

import lab
from lab.servers import binaries
from lab.waiting import PATIENCE, eventually

LINES = [
    "PING",
    "ECHO olá",
    r'ECHO "two  words\n\t\x00\xff\"\\ \q"',
    r"ECHO 'it\'s \n'",
    'ECHO ""',
    'ECHO a"b c"',
    'ECHO "a"b',
    "ECHO #not-a-comment",
    "   ECHO    spaced  ",
    "GET nothing",
    "NOSUCH command",
    "LRANGE nothing 0 -1",
    "LRANGE long 0 -1",
    "HGETALL hash",
    "HGETALL nothing",
    "SMEMBERS set",
    "SMEMBERS nothing",
    "ZRANGE zset 0 -1 WITHSCORES",
    "ZSCORE zset a",
    "XRANGE stream - +",
    "XREAD STREAMS stream 0",
    "COMMAND DOCS publish",
    "PUBSUB NUMSUB a b",
    "MEMORY DOCTOR",
    *(f"DEBUG PROTOCOL {kind}" for kind in ("double", "null", "map", "true", "verbatim")),
]


def real_cli(server, protocol, lines):
    result = run(
        binaries.program("valkey", "valkey-cli"),
        *("-h", server.host, "-p", str(server.port), f"-{protocol}", "--no-raw"),
        input="".join(f"{line}\n" for line in lines),
        env={"REDISCLI_AUTH": server.password},
    )
    return result.stdout.removesuffix("\n")


@pytest.mark.parametrize("protocol", [2, 3])
def test_prints_what_the_real_cli_prints(protocol):
    with lab.server(config={"enable-debug-command": "yes"}) as server, server.client() as r:
        r.rpush("long", *range(12))
        r.hset("hash", mapping={"a": 1, "é": 2})
        r.sadd("set", 1, 2)
        r.zadd("zset", {"a": 1.5, "b": 2})
        r.xadd("stream", {"a": 1, "b": 2}, id="1-1")
        console = server.console(protocol)
        for line in LINES:
            assert str(console.send(line)).rstrip() == real_cli(server, protocol, [line]).rstrip()


def test_splits_random_lines_as_the_real_cli_does(server):
    pieces = ['"', '"', "'", " ", " ", "\\", "a", "é", "\\x41", "\\n", "x4", "\t"]
    chance, console = random.Random(1), server.console()
    words = ("".join(chance.choices(pieces, k=chance.randint(1, 7))) for _ in range(400))
    lines = [f'EVAL "return ARGV" 0 {word}' for word in words]
    ours = [str(console.send(line)).partition(": a ")[0] for line in lines]
    assert 50 < ours.count("Invalid argument(s)") < 350
    assert "\n".join(ours) == real_cli(server, 2, lines)


@pytest.mark.parametrize(
    ("line", "cause"), [("SET k “a b”", "curly quote"), ('SET k "a b', "never closed")]
)
def test_a_bad_line_is_explained_and_not_sent(server, r, line, cause):
    assert cause in str(server.console().send(line))
    assert r.dbsize() == 0


def test_a_blocking_command_is_explained_and_its_reply_still_arrives(server, r):
    console = server.console()
    assert "Still waiting for the reply to BLPOP" in str(console.send("BLPOP jobs 0", timeout=0.05))
    assert "Nothing was sent" in str(console.send("PING"))
    r.rpush("jobs", "one")
    lab.wait_until(lambda: '2) "one"' in repr(console))
    assert str(console.send("PING")) == "PONG"


def test_a_closed_connection_is_explained_and_can_be_replaced(server, r):
    console = server.console()
    r.client_kill_filter(_id=console.send("CLIENT ID").value)
    lab.wait_until(lambda: not console.connected)
    assert "Press Reconnect" in str(console.send("PING"))
    console.reconnect()
    assert console.send("PING").raw == b"+PONG\r\n"


@pytest.mark.parametrize("protocol", [2, 3])
def test_pushes_are_never_taken_for_replies(server, r, protocol):
    console = server.console(protocol)
    assert len(console.send("SUBSCRIBE a b a").frames) == 3
    r.publish("a", "first")
    assert "pong" in str(console.send("PING")).lower()
    assert console.receive().value == [b"message", b"a", b"first"]
    assert len(console.send("UNSUBSCRIBE").frames) == 2
    r.rpush("forged", "message", "a", "b")
    assert console.send("LRANGE forged 0 -1").value == [b"message", b"a", b"b"]


def test_logs_in_again_after_reset_without_showing_the_password(server):
    console = server.console(3)
    console.send("RESET")
    assert "NOAUTH" in str(console.send("GET k"))
    assert str(console.login()) == "OK"
    assert console.status() == "RESP2"
    assert server.password not in repr(console.rows())


def test_a_console_replaces_its_namesake_only(server, r):
    first, other = server.console(name="a"), server.console(name="b")
    for console in (first, other):
        console.send("SUBSCRIBE news")
    server.console(name="a")
    assert r.publish("news", "") == 1
    assert "A newer console" in str(first.send("PING"))


def test_a_large_message_to_oneself_arrives_whole(server):
    console = server.console(3)
    console.send("SUBSCRIBE me")
    assert console.send("PUBLISH me " + "x" * 20_000).value == 1
    assert console.receive().value[-1] == b"x" * 20_000


@pytest.mark.parametrize("protocol", [2, 3])
def test_client_reply_silences_commands_without_locking_the_console(server, protocol):
    console = server.console(protocol)
    lines = ["client reply off", "INCR n", "NOSUCH", "CLIENT REPLY SKIP", "CLIENT REPLY ON"]
    lines += ["CLIENT REPLY SKIP", "INCR n", "INCR n", "CLIENT REPLY OFF", "RESET"]
    values = [reply.value if reply.frames else None for reply in map(console.send, lines)]
    assert values == [None, None, None, None, b"OK", None, None, 3, None, b"RESET"]


def test_a_refused_client_reply_changes_nothing(server):
    console = server.console()
    console.send("SUBSCRIBE a")
    console.send("CLIENT REPLY OFF")
    lab.wait_until(lambda: "Can't execute" in repr(console))
    assert console.send("PING").value == [b"pong", b""]


def test_a_push_that_has_arrived_stays_above_the_next_command(server, r, monkeypatch):
    monkeypatch.setattr("lab.instruments.console._DRAIN_TIMEOUT", PATIENCE)
    console = server.console()
    console.send("SUBSCRIBE news")
    link, read, resume = console._link, console._link.read, threading.Event()
    link.read = lambda: resume.wait(PATIENCE) and read()  # a reader that is slow to get its turn
    assert eventually(lambda: link.is_drained)
    r.publish("news", "early")
    assert eventually(lambda: not link.is_drained)
    threading.Timer(0.05, resume.set).start()
    console.send("PING")
    assert [it.kind for it in console.transcript()[0][-3:]] == ["push", "sent", "reply"]
