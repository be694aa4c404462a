from lab.testing import Right, Wrong

ANSWERS = {
    "pick_tools": [
        Right("""
            def pick_tools():
                live = dict.fromkeys(["presence", "typing"], "pubsub")
                return dict(live, labels="list", orders="stream", audit="stream")
        """),
        Wrong(
            "picks a tool that fits",
            mistake="shared out",
            says="from one another",
            change={'"orders": "stream"': '"orders": "list"'},
        ),
        Wrong(
            "picks a tool that fits",
            mistake="lost",
            says="were lost",
            change={'"labels": "list"': '"labels": "pubsub"'},
        ),
        Wrong(
            "picks a tool that fits",
            mistake="replayed",
            says="as if new",
            change={'"typing": "pubsub"': '"typing": "stream"'},
        ),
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
            "loses no job",
            mistake="job lost",
            says="crash in the handler",
            change={'lmove(queue, mine, "RIGHT", "LEFT")': "rpop(queue)"},
        ),
        Wrong(
            "loses no job",
            mistake="job lost",
            says="your own list when",
            change={"client.lindex(mine, -1)": "None"},
        ),
        Wrong(
            "loses no job",
            mistake="job shared",
            says="named after this worker",
            change={"{worker}": "busy"},
        ),
        Wrong(
            "loses no job",
            mistake="wrong order",
            says="from the right",
            change={'"RIGHT", "LEFT"': '"LEFT", "LEFT"'},
        ),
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
        Wrong(
            "handles every entry",
            mistake="acknowledged too soon",
            says="never before",
            change={"block=200": "block=200, noack=True"},
        ),
        Wrong(
            "handles every entry",
            mistake="never reclaimed",
            says="by itself",
            change={"consumer, min_idle_ms, cursor": "consumer, 10**9, cursor"},
        ),
        Wrong(
            "handles every entry",
            mistake="stole an entry",
            says="still working",
            change={"consumer, min_idle_ms, cursor": "consumer, 0, cursor"},
        ),
        Wrong(
            "handles every entry",
            mistake="polled",
            says="never with `BLOCK`",
            change={", block=200": ""},
        ),
        Wrong(
            "handles every entry",
            mistake="timed out",
            says="start at `0`",
            change={'id="0"': 'id="$"'},
        ),
    ],
}
