from answers import Right, Wrong

ANSWERS = {
    "publish_event": [
        Right("""
            import datetime, json, secrets
            async def publish_event(client, channel, source, data):
                now = int(datetime.datetime.now().timestamp())
                event = dict(data=data, time=now, id=secrets.token_hex(), source=source, v=1)
                await client.publish(channel, json.dumps(event, ensure_ascii=False).encode())
        """),
        Wrong("not JSON", "is not JSON", "json.dumps(envelope)", "str(envelope)"),
        Wrong("id not unique", "not the order", "str(uuid.uuid4())", 'str(data.get("id"))'),
        Wrong("id guessable", "same clock", "str(uuid.uuid4())", "str(time.time())"),
        Wrong("wrong time", "its own clock", "time.time()", "time.monotonic()"),
        Wrong("DataError", "turned into JSON", "json.dumps(envelope)", "envelope"),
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
        Wrong("kept publishing", "Any count above 0", "> 0", "== 1"),
        Wrong("no pause", "straight after", "time.sleep(pause)", "pass"),
        Wrong("wrong number of attempts", "You sent 4", "range(attempts)", "range(attempts + 1)"),
    ],
    "publish_with_history": [
        Right("""
            SCRIPT = '''redis.call('RPUSH', KEYS[1], ARGV[2])
                redis.call('LTRIM', KEYS[1], -ARGV[3], -1)
                redis.call('PUBLISH', ARGV[1], ARGV[2])'''
            def publish_with_history(client, channel, payload, keep):
                client.eval(SCRIPT, 1, "history:" + channel, channel, payload, keep)
        """),
        Wrong("not atomic", "one transaction", "pipeline()", "pipeline(transaction=False)"),
        Wrong("not atomic", "one transaction", "pipe.publish", "client.publish"),
        Wrong("wrong history", "the last `keep`", "-keep, -1", "0, keep - 1"),
        Wrong("not published once", "until `execute()`", "pipe.execute()", ""),
    ],
}
