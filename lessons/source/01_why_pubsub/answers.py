from lab.testing import Right, Wrong


def _id(expression: str, setup: str = "") -> dict[str, str]:
    return {"str(uuid.uuid4())": expression, "import uuid": f"import uuid\n{setup}"}


_COUNTER = "import itertools\nserial = itertools.count()"

ANSWERS = {
    "publish_event": [
        Right("""
            import datetime, json, secrets
            async def publish_event(client, channel, source, data):
                now = int(datetime.datetime.now().timestamp())
                event = dict(data=data, time=now, id=secrets.token_hex(), source=source, v=1)
                await client.publish(channel, json.dumps(event, ensure_ascii=False).encode())
        """),
        Right(change=_id('str(client.incr("serial"))')),
        Right(change=_id('f"{ME}/{next(serial)}"', f"{_COUNTER}\nME = uuid.uuid4()")),
        Wrong("publishes one JSON object", mistake="not JSON", change={"json.dumps(": "str("}),
        Wrong("publishes one JSON object", says="turned into JSON", change={"json.dumps(": "("}),
        Wrong("carries the source and the data", change={'"data": data': '"data": data or None'}),
        Wrong("carries the source and the data", change={": source": ': "checkout"'}),
        Wrong("tells the time", says="its own clock", change={"time.time()": "time.monotonic()"}),
        Wrong("tells the time", change={"time.time()": "NOW", "\ndef": "NOW = time.time()\ndef"}),
        Wrong(
            "gives each event its own id", says="not the order", change=_id('str(data.get("id"))')
        ),
        Wrong(
            "gives each event its own id", mistake="id not a string", change=_id("uuid.uuid4().int")
        ),
        Wrong("shares no id with another process", says="one tick", change=_id("str(time.time())")),
        Wrong(
            "shares no id with another process",
            change=_id("str(datetime.now())", "from datetime import datetime"),
        ),
        Wrong(
            "shares no id with another process",
            change=_id('f"{next(serial)} of {source}"', _COUNTER),
        ),
        Wrong(
            "shares no id with another process",
            says="vary too little",
            change=_id("uuid.uuid4().hex[:8]"),
        ),
        Wrong(
            "shares no id with another process",
            says="just after",
            change=_id('str((n := int(client.get("n") or 0), client.set("n", n + 1)))'),
        ),
        Wrong(
            "shares no id with another process",
            says="holds a hash",
            change={"uuid.uuid4()": "uuid.uuid5(uuid.NAMESPACE_OID, str(time.perf_counter()))"},
        ),
        Wrong(
            "shares no id with another process",
            says="holds a hash",
            source="""
            import itertools, json, time
            from hashlib import sha256
            numbers = itertools.count()
            def publish_event(client, channel, source, data):
                name = sha256(f"{source}{next(numbers)}".encode()).hexdigest()
                event = {"id": name, "source": source, "time": time.time(), "data": data}
                client.publish(channel, json.dumps(event))
        """,
        ),
        Right(change={"uuid.uuid4()": "uuid.uuid5(uuid.NAMESPACE_OID, uuid.uuid4().hex)"}),
        Right("""
            import itertools, json, secrets, time
            process, numbers = secrets.token_urlsafe(), itertools.count()
            def publish_event(client, channel, source, data):
                name = f"{process}.{next(numbers)}"
                event = {"id": name, "source": source, "time": time.time(), "data": data}
                client.publish(channel, json.dumps(event))
        """),
    ],
    "publish_until_heard": [
        Right("""
            import asyncio
            async def publish_until_heard(client, channel, payload, attempts, pause):
                while attempts and not await client.publish(channel, payload):
                    attempts -= 1
                    await asyncio.sleep(pause)
                return attempts > 0
        """),
        Right(
            change={
                "client.publish(": """client.eval("return redis.call('PUBLISH', unpack(ARGV))", 0, """
            }
        ),
        Wrong("publishes the payload", change={"(channel, payload)": "(channel, str(payload))"}),
        Wrong("stops once it is heard", says="Any count above 0", change={"> 0": "== 1"}),
        Wrong(
            "tries again while nobody hears", change={"range(attempts)": "range(min(attempts, 5))"}
        ),
        Wrong(
            "gives up after the last attempt",
            mistake="wrong result",
            change={"return False": "pass"},
        ),
        Wrong(
            "gives up after the last attempt",
            says="You sent 4",
            change={"(attempts)": "(attempts + 1)"},
        ),
        Wrong(
            "pauses between attempts",
            mistake="pause too short",
            change={"sleep(pause)": "sleep(0.05)"},
        ),
        Wrong(
            "pauses between attempts",
            mistake="pause too long",
            change={"sleep(pause)": "sleep(pause * attempt**2)"},
        ),
        Wrong("pauses between attempts", mistake="timed out", change={"if attempt:": "if True:"}),
        Wrong(
            "pauses between attempts",
            mistake="pause too long",
            change={"sleep(pause)": "sleep(pause * (attempt + 1) / 2)"},
        ),
    ],
    "publish_with_history": [
        Right("""
            SCRIPT = '''redis.call('RPUSH', KEYS[1], ARGV[2])
                redis.call('LTRIM', KEYS[1], -ARGV[3], -1)
                redis.call('PUBLISH', ARGV[1], ARGV[2])'''
            def publish_with_history(client, channel, payload, keep):
                client.register_script(SCRIPT)(["history:" + channel], [channel, payload, keep])
        """),
        Wrong("publishes the payload", says="0 messages were", change={"pipe.execute()": ""}),
        Wrong("adds it to the history", says="history:{channel}", change={'f"history': '"history'}),
        Wrong("adds it to the history", says="on the right", change={"rpush": "lpush"}),
        Wrong("keeps only the latest", says="the last `keep`", change={"-keep, -1": "0, keep - 1"}),
        Wrong("keeps only the latest", change={"-keep, -1": "-10, -1"}),
        Wrong(
            "keeps it when nobody listens",
            change={"pipe.execute()": "pipe.execute()[-1] or client.rpop(key)"},
        ),
        Wrong("does all of it or none", change={"pipeline()": "pipeline(transaction=False)"}),
        Wrong(
            "does all of it or none",
            says="one transaction",
            change={"pipe.publish": "client.publish"},
        ),
        Wrong(
            "keeps it when nobody listens", change={"pipe.execute": "pipe.expire(key, 60).execute"}
        ),
        Wrong(
            "allows for another publisher",
            change={"pipe.rpush(key, ": "pipe.delete(key).rpush(key, *client.lrange(key, 0, -1), "},
        ),
    ],
}
