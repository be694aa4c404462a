"""Each recipe runs in a Python that cannot import lab."""

import sys
import textwrap

import pytest
from support import ROOT, run

PRELUDE = """
import asyncio, queue, sys, threading, time
sys.modules["lab"] = None
import redis, redis.asyncio
url = input()
client, stop, events = redis.Redis.from_url(url), threading.Event(), queue.Queue()
def spawn(*call): threading.Thread(target=call[0], args=call[1:], daemon=True).start()
def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
"""
SUBSCRIBER = """
    from {module} import subscribe_forever
    arguments = ["a"], lambda *got: events.put(got), lambda: events.put("resync"), stop
    spawn(lambda: {call})
    for _ in range(2):
        assert events.get(timeout=20) == "resync"
        client.publish("a", "hi")
        assert events.get(timeout=20) == (b"a", b"hi")
        client.client_kill_filter(_type="pubsub")
"""
PROGRAMS = {
    "threaded": SUBSCRIBER.format(
        module="resilient_subscriber", call="subscribe_forever(client, *arguments)"
    ),
    "asyncio": SUBSCRIBER.format(
        module="resilient_subscriber_async",
        call="asyncio.run(subscribe_forever(redis.asyncio.from_url(url), *arguments))",
    ),
    "cache": """
        from coherent_cache import CoherentCache
        loads = iter(range(10**9))
        cache = CoherentCache(client, lambda key: next(loads), size=2)
        assert cache.get("a") != cache.get("a")
        spawn(cache.listen, stop)
        until(lambda: cache.get("a") == cache.get("a"))
        first = cache.get("a")
        cache.get("b"), cache.get("c")
        assert (second := cache.get("a")) != first
        client.publish("invalidate", "a")
        until(lambda: cache.get("a") != second)
    """,
    "consumer": """
        from stream_consumer import consume
        for n in (0, 1):
            client.xadd("s", {"n": n})
        spawn(consume, client, "s", "g", "me", lambda f: events.put(1 / int(f[b"n"])), stop, 50, 2)
        assert events.get(timeout=20) == 1
        until(lambda: client.xlen("s:dead") and not client.xpending("s", "g")["pending"])
        assert [fields for _, fields in client.xrange("s:dead")] == [{b"n": b"0"}]
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_needs_only_redis_py(server, name):
    program = PRELUDE + textwrap.dedent(PROGRAMS[name]) + "stop.set(); print('done')"
    result = run(sys.executable, "-c", program, cwd=ROOT / "recipes", input=server.url)
    assert result.stdout == "done\n", result.stderr
