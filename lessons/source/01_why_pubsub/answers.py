from lab.testing import Right, Wrong

ANSWERS = {
    "publish_event": [
        Right("""
            import datetime, json, secrets
            async def publish_event(client, channel, source, data):
                now = int(datetime.datetime.now().timestamp())
                event = dict(data=data, time=now, id=secrets.token_hex(), source=source, v=1)
                await client.publish(channel, json.dumps(event, ensure_ascii=False).encode())
        """),
        Wrong(
            "publishes an envelope",
            mistake="not JSON",
            says="is not JSON",
            change={"json.dumps(envelope)": "str(envelope)"},
        ),
        Wrong(
            "publishes an envelope",
            mistake="id not unique",
            says="not the order",
            change={"str(uuid.uuid4())": 'str(data.get("id"))'},
        ),
        Wrong(
            "publishes an envelope",
            mistake="id guessable",
            says="same clock",
            change={"str(uuid.uuid4())": "str(time.time())"},
        ),
        Wrong(
            "publishes an envelope",
            mistake="wrong time",
            says="its own clock",
            change={"time.time()": "time.monotonic()"},
        ),
        Wrong(
            "publishes an envelope",
            mistake="DataError",
            says="turned into JSON",
            change={"json.dumps(envelope)": "envelope"},
        ),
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
        Wrong(
            "retries until it is heard",
            mistake="kept publishing",
            says="Any count above 0",
            change={"> 0": "== 1"},
        ),
        Wrong(
            "retries until it is heard",
            mistake="no pause",
            says="straight after",
            change={"time.sleep(pause)": "pass"},
        ),
        Wrong(
            "retries until it is heard",
            mistake="wrong number of attempts",
            says="You sent 4",
            change={"range(attempts)": "range(attempts + 1)"},
        ),
    ],
    "publish_with_history": [
        Right("""
            SCRIPT = '''redis.call('RPUSH', KEYS[1], ARGV[2])
                redis.call('LTRIM', KEYS[1], -ARGV[3], -1)
                redis.call('PUBLISH', ARGV[1], ARGV[2])'''
            def publish_with_history(client, channel, payload, keep):
                client.eval(SCRIPT, 1, "history:" + channel, channel, payload, keep)
        """),
        Wrong(
            "keeps a history, all or nothing",
            mistake="not atomic",
            says="one transaction",
            change={"pipeline()": "pipeline(transaction=False)"},
        ),
        Wrong(
            "keeps a history, all or nothing",
            mistake="not atomic",
            says="one transaction",
            change={"pipe.publish": "client.publish"},
        ),
        Wrong(
            "keeps a history, all or nothing",
            mistake="wrong history",
            says="the last `keep`",
            change={"-keep, -1": "0, keep - 1"},
        ),
        Wrong(
            "keeps a history, all or nothing",
            mistake="not published once",
            says="until `execute()`",
            change={"pipe.execute()": ""},
        ),
    ],
}
