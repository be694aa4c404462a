from answers import Right, Wrong

ANSWERS = {
    "pick_tools": [
        Right("""
            def pick_tools():
                live = dict.fromkeys(["presence", "typing"], "pubsub")
                return dict(live, labels="list", orders="stream", audit="stream")
        """),
        Wrong("shared out", "from one another", '"orders": "stream"', '"orders": "list"'),
        Wrong("lost", "were lost", '"labels": "list"', '"labels": "pubsub"'),
        Wrong("replayed", "as if new", '"typing": "pubsub"', '"typing": "stream"'),
    ],
    "work_through": [
        Right("""
            async def work_through(client, queue, worker, handle):
                while await client.lmove(worker, queue, "LEFT", "RIGHT"):
                    pass
                while job := await client.rpoplpush(queue, worker):
                    handle(job)
                    await client.delete(worker)
        """),
        Wrong(
            "job lost", "crash in the handler", 'lmove(queue, mine, "RIGHT", "LEFT")', "rpop(queue)"
        ),
        Wrong("job lost", "your own list when", "client.lindex(mine, -1)", "None"),
        Wrong("job shared", "named after this worker", "{worker}", "busy"),
        Wrong("wrong order", "from the right", '"RIGHT", "LEFT"', '"LEFT", "LEFT"'),
    ],
    "consume": [
        Right("""
            import contextlib, redis
            async def consume(client, stream, group, me, handle, stop, idle):
                with contextlib.suppress(redis.ResponseError):
                    await client.xgroup_create(stream, group, 0, True)
                while not stop.is_set():
                    entries = (await client.xautoclaim(stream, group, me, idle))[1]
                    for _, new in await client.xreadgroup(group, me, {stream: ">"}, block=500):
                        entries += new
                    for name, fields in entries:
                        with contextlib.suppress(Exception):
                            handle(fields)
                            await client.xack(stream, group, name)
        """),
        Wrong("acknowledged too soon", "never before", "block=200", "block=200, noack=True"),
        Wrong(
            "never reclaimed",
            "by itself",
            "consumer, min_idle_ms, cursor",
            "consumer, 10**9, cursor",
        ),
        Wrong(
            "stole an entry",
            "still working",
            "consumer, min_idle_ms, cursor",
            "consumer, 0, cursor",
        ),
        Wrong("polled", "never with `BLOCK`", ", block=200", ""),
        Wrong("timed out", "start at `0`", 'id="0"', 'id="$"'),
    ],
}
