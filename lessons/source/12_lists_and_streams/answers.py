from lab.testing import Right, Wrong

_CONSUME = """
    import contextlib, redis
    async def consume(client, stream, group, me, handle, stop, idle):
        with contextlib.suppress(redis.ResponseError):
            await client.xgroup_create(stream, group, 0, True)
        while not stop.is_set():
            entries = (await client.xautoclaim(stream, group, me, idle))[1]
            for _, new in await client.xreadgroup(group, me, {stream: ">"}, block=2000):
                entries += new
            for name, fields in entries:
                with contextlib.suppress(Exception):
                    handle(fields)
                    await client.xack(stream, group, name)
"""
_REMOVE = "client.lrem(mine, 1, job)"

ANSWERS = {
    "pick_tools": [
        Right("""
            def pick_tools():
                live = dict.fromkeys(["presence", "typing"], "pubsub")
                return dict(live, labels="list", orders="stream", audit="stream")
        """),
        Wrong("names a tool for each case", change={'"list"': '"queue"'}),
        Wrong("fits typing", says="as if new", change={'ing": "pubsub"': 'ing": "stream"'}),
        Wrong("fits labels", says="were lost", change={'"list"': '"pubsub"'}),
        Wrong("fits labels", says="still stored", change={'"list"': '"stream"'}),
        Wrong("fits orders", says="from one another", change={'ers": "stream"': 'ers": "list"'}),
        Wrong("fits presence", change={'ence": "pubsub"': 'ence": "list"'}),
        Wrong("fits audit", change={'it": "stream"': 'it": "pubsub"'}),
    ],
    "work_through": [
        Right("""
            async def work_through(client, queue, worker, handle):
                while await client.lmove(worker, queue, "LEFT", "RIGHT") is not None:
                    pass
                while (job := await client.rpoplpush(queue, worker)) is not None:
                    handle(job.decode())
                    await client.delete(worker)
        """),
        Right("""
            import redis
            def work_through(client, queue, worker, handle):
                take = client.register_script(
                    "return redis.call('LINDEX', KEYS[2], 0) or redis.call('RPOPLPUSH', unpack(KEYS))"
                )
                while True:
                    try:
                        if (job := take([queue, worker])) is None:
                            return
                        handle(job)
                        client.lpop(worker)
                    except (redis.ConnectionError, ValueError):
                        continue
        """),
        Right("""
            def work_through(client, queue, worker, handle):
                while client.exists(worker, queue):
                    for _ in range(3 - client.llen(worker)):
                        client.lmove(queue, worker, "RIGHT", "RIGHT")
                    for job in client.lrange(worker, 0, -1):
                        handle(job)
                    client.delete(worker)
        """),
        Wrong(
            "handles each job, oldest first", says="from the right", change={'"RIGHT"': '"LEFT"'}
        ),
        Wrong(
            "handles each job, oldest first", says="An empty job", change={"job is None": "not job"}
        ),
        Wrong(
            "returns when none is left",
            change={"while True": "for _ in range(client.llen(queue) + client.llen(mine))"},
        ),
        Wrong("leaves no key", change={_REMOVE: 'client.lmove(mine, "done")'}),
        Wrong("shares the queue", says="named after this worker", change={"{worker}": "busy"}),
        Wrong(
            "loses no job that comes late", change={"    return": "    return client.delete(queue)"}
        ),
        Wrong(
            "loses no job in a crash",
            says="crash in the handler",
            change={'lmove(queue, mine, "RIGHT", "LEFT")': "rpop(queue)"},
        ),
        Wrong("loses no job in a crash", change={"client.lindex(mine, -1)": "None"}),
        Wrong(
            "loses no job in a crash",
            says="after command",
            change={"lindex(mine, -1)": "rpop(mine)"},
        ),
        Wrong(
            "loses no job in a crash",
            says="must not expire",
            change={"handle(job)": "client.expire(mine, 60); handle(job)"},
        ),
        Wrong(
            "loses no job that fails",
            change={
                f"handle(job)\n        {_REMOVE}": f"try: handle(job)\n        finally: {_REMOVE}"
            },
        ),
        Wrong(
            "keeps the order after a crash",
            change={
                "lindex(mine, -1)": "rpoplpush(queue, mine)",
                'lmove(queue, mine, "RIGHT", "LEFT")': "lindex(mine, -1)",
            },
        ),
    ],
    "consume": [
        Right(_CONSUME),
        Right("""
            import time
            def consume(client, stream, group, me, handle, stop, idle):
                groups = client.xinfo_groups(stream) if client.exists(stream) else []
                if group.encode() not in [each["name"] for each in groups]:
                    client.xgroup_create(stream, group, "0-0", mkstream=True)
                looked = time.monotonic()
                while not stop.is_set():
                    reply = client.xreadgroup(group, me, {stream: ">"}, count=10, block=100)
                    entries, done = reply[0][1] if reply else [], []
                    if time.monotonic() - looked > idle / 1000:
                        looked = time.monotonic()
                        for each in client.xpending_range(stream, group, "-", "+", 10, idle=idle):
                            entries += client.xclaim(stream, group, me, idle, [each["message_id"]])
                    for name, fields in entries:
                        try:
                            handle(fields)
                            done.append(name)
                        except Exception:
                            pass
                    if done:
                        client.xack(stream, group, *done)
        """),
        Wrong(
            "starts a new group at the first entry",
            says="start at `0`",
            change={'id="0"': 'id="$"'},
        ),
        Wrong(
            "starts a new group at the first entry",
            mistake="wrong argument",
            change={"= handle(fields)": "= handle(entry_id)"},
        ),
        Wrong(
            "handles each new entry once",
            change={"= handle(fields)": "= handle(fields), handle(fields)"},
        ),
        Wrong(
            "acknowledges after handling",
            says="never before",
            change={"block=200": "block=200, noack=True"},
        ),
        Wrong(
            "acknowledges after handling",
            says="Call `xack`",
            change={"client.xack(stream, group, entry_id)": "pass"},
        ),
        Wrong("waits with a short block", says="never with `BLOCK`", change={", block=200": ""}),
        Wrong("waits with a short block", says="for ever", change={"block=200": "block=0"}),
        Wrong("stops when told", change={"not stop.is_set()": "True"}),
        Wrong(
            "creates the group if need be",
            says="mkstream",
            source=_CONSUME,
            change={"0, True": "0"},
        ),
        Wrong(
            "joins a group that exists",
            says="says `BUSYGROUP`",
            source=_CONSUME,
            change={"redis.ResponseError": ""},
        ),
        Wrong(
            "joins a group that exists",
            mistake="group reset",
            change={"has_group = True": "has_group = client.xgroup_setid(stream, group, 0)"},
        ),
        Wrong(
            "leaves a failed entry pending",
            says="Catch any",
            change={"except Exception": "except ValueError"},
        ),
        Wrong(
            "leaves a failed entry pending",
            change={
                "                else:": "                    client.xack(stream, group, entry_id)\n                else:"
            },
        ),
        Wrong(
            "leaves a failed entry pending",
            mistake="dropped at the end",
            change={
                "stop.wait(0.5)": "stop.wait(0.5)\n    client.xgroup_delconsumer(stream, group, consumer)"
            },
        ),
        Wrong(
            "takes over abandoned entries",
            says="by itself",
            change={"min_idle_ms, cursor": "60_000, cursor"},
        ),
        Wrong(
            "takes over while it is busy",
            source=_CONSUME,
            change={
                "(await client.xautoclaim(stream, group, me, idle))[1]": "[]",
                "in entries:": "in entries or (await client.xautoclaim(stream, group, me, idle))[1]:",
            },
        ),
        Wrong(
            "takes over only after min_idle_ms",
            says="still working",
            change={"min_idle_ms, cursor": "min(min_idle_ms, 30_000), cursor"},
        ),
        Wrong(
            "treats those in the same way",
            says="claimed with it",
            source=_CONSUME,
            change={
                "entries = (await client.xautoclaim(stream, group, me, idle))[1]": """entries = []
        with contextlib.suppress(Exception):
            for name, fields in (await client.xautoclaim(stream, group, me, idle))[1]:
                handle(fields)
                await client.xack(stream, group, name)"""
            },
        ),
        Wrong(
            "treats those in the same way",
            change={
                "            if not entries:": "            for each, _ in entries:\n                client.xack(stream, group, each)\n            if not entries:"
            },
        ),
    ],
}
