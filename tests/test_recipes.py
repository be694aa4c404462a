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


CALLBACKS = """
import concurrent.futures, functools, pytest
ran = []
async def coroutine(*_): ran.append(1); stop.set()
async def returns_coroutine(*_): return coroutine()
def generator(*_): yield ran.append(1)
async def async_generator(*_): yield ran.append(1)
class Object:
    async def __call__(self, *_): await coroutine()
ASYNC = [coroutine, lambda *_: coroutine(), functools.partial(coroutine), Object(), returns_coroutine]
GENERATORS = [generator, async_generator, lambda *_: generator()]
def threaded(*arguments):
    from resilient_subscriber import subscribe_forever
    subscribe_forever(client, *arguments, stop)
def in_asyncio(*arguments):
    from resilient_subscriber_async import subscribe_forever
    asyncio.run(subscribe_forever(redis.asyncio.from_url(url), *arguments, stop))
def in_each_role(callback):
    return ("a", callback, lambda: client.publish("a", "hi")), ("a", print, callback)
"""
UNRUN = {
    "subscribers refuse": """
        for subscribe, callbacks in (threaded, ASYNC + GENERATORS), (in_asyncio, GENERATORS):
            for arguments in (each for callback in callbacks for each in in_each_role(callback)):
                with pytest.raises(TypeError, match="A callback returned"):
                    subscribe(*arguments)
        until(lambda: not client.pubsub_channels())
    """,
    "asyncio runs": """
        for arguments in (each for callback in ASYNC for each in in_each_role(callback)):
            stop.clear()
            in_asyncio(*arguments)
        assert len(ran) == 2 * len(ASYNC)
    """,
    "consumer": """
        from stream_consumer import consume
        handlers = [*ASYNC, *GENERATORS, lambda _: concurrent.futures.Future()]
        for count, handle in enumerate(handlers, start=1):
            client.xadd("s", {"n": count})
            with pytest.raises(TypeError, match="must finish its work"):
                consume(client, "s", "g", "me", handle, stop)
            assert client.xpending("s", "g")["pending"] == count
    """,
    "cache": """
        from coherent_cache import CoherentCache
        loads = {"probe": object}
        cache = CoherentCache(client, lambda key: loads[key]())
        spawn(cache.listen, stop)
        until(lambda: cache.get("probe") is cache.get("probe"))
        for loads["a"] in ASYNC + GENERATORS:
            with pytest.raises(TypeError, match="the value itself"):
                cache.get("a")
        loads["a"] = lambda: 450
        assert cache.get("a") == 450
    """,
}


def succeeds(server, *parts):
    program = "".join(map(textwrap.dedent, (PRELUDE, *parts))) + "stop.set(); print('done')"
    result = run(sys.executable, "-c", program, cwd=ROOT / "recipes", input=server.url)
    assert result.stdout == "done\n", result.stderr


@pytest.mark.parametrize("name", PROGRAMS)
def test_needs_only_redis_py(server, name):
    succeeds(server, PROGRAMS[name])


@pytest.mark.parametrize("name", UNRUN)
def test_a_callback_is_run_or_refused(server, name):
    succeeds(server, CALLBACKS, UNRUN[name])


@pytest.mark.parametrize("subscribe", ["threaded", "in_asyncio"])
def test_channels_may_be_one_name_or_any_iterable(server, subscribe):
    program = f"""
        def resync():
            events.put(client.pubsub_channels())
            if events.qsize() == 1:
                raise OSError("so that it subscribes a second time")
            stop.set()
        for channels in "orders", b"orders", iter(["orders"]), ["orders", b"orders"]:
            stop.clear()
            {subscribe}(channels, print, resync)
            assert [events.get_nowait(), events.get_nowait()] == [[b"orders"]] * 2
        with pytest.raises(ValueError, match="at least one"):
            {subscribe}(iter([]), print, resync)
    """
    succeeds(server, CALLBACKS, program)
