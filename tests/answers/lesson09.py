from support import ROOT

from answers import Right, Wrong

ANSWERS = {
    "GapDetector": [
        Right("""
            class GapDetector(dict):
                def see(self, publisher, number):
                    expected = self.setdefault(publisher, number)
                    if number < expected:
                        return 0
                    self[publisher] = number + 1
                    return number - expected
        """),
        Wrong("rewound", "move your place back", "max(last, number)", "number"),
        Wrong("joining is no gap", "sets the start", "number - 1)", "0)"),
        Wrong("duplicate miscounted", "A repeat", "max(0, number - last - 1)", "number - last - 1"),
    ],
    "wait_for_result": [
        Right("""
            import asyncio
            async def wait_for_result(client, job_id, timeout):
                async with client.pubsub() as pubsub:
                    await pubsub.subscribe("done:" + job_id)
                    await pubsub.get_message(timeout=timeout)
                    if not await client.exists("result:" + job_id):
                        await pubsub.get_message(timeout=timeout)
                return await client.get("result:" + job_id)
        """),
        Wrong(
            "timed out",
            "and then look",
            "    with client",
            '    if value := client.get(f"result:{job_id}"):\n        return value\n    with client',
            "if pubsub.get_message(",
            "if pubsub.get_message(True, ",
        ),
        Wrong(
            "timed out",
            "read the confirmation",
            "        while",
            '        if value := client.get(f"result:{job_id}"):\n            return value\n        while',
            "if pubsub.get_message(",
            "if pubsub.get_message(True, ",
        ),
        Wrong("polled", "only when something", "(timeout=left):", "(timeout=0.02) or True:"),
    ],
    "subscribe_forever": [
        Right((ROOT / "recipes/resilient_subscriber_async.py").read_text()),
        Wrong("no pause", "flatten", "random.uniform(backoff / 2, backoff)", "0"),
        Wrong(
            "TimeoutError",
            "does not answer",
            "except Exception as error",
            "except redis.ConnectionError as error",
            "raise redis.TimeoutError",
            "raise redis.ConnectionError",
        ),
        Wrong("no heartbeat", "quiet channel", "pubsub.ping()", "pass"),
        Wrong("gap hidden", "demand an answer", "if pinged:", "if False:"),
        Wrong(
            "resync too early",
            "only sends",
            "                        result = on_resync()\n",
            "",
            "                for message in",
            "                on_resync()\n                for message in",
        ),
        Wrong(
            "gap hidden",
            "without raising",
            'message["data"] == len(wanted):',
            'message["data"] == len(wanted) and not hasattr(pubsub, "told"):\n'
            "                        pubsub.told = True",
        ),
    ],
}
