from lab import settings
from lab.testing import Right, Wrong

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
        Wrong(
            "counts what was missed",
            mistake="rewound",
            says="move your place back",
            change={"max(last, number)": "number"},
        ),
        Wrong(
            "counts what was missed",
            mistake="joining is no gap",
            says="sets the start",
            change={"number - 1)": "0)"},
        ),
        Wrong(
            "counts what was missed",
            mistake="duplicate miscounted",
            says="A repeat",
            change={"max(0, number - last - 1)": "number - last - 1"},
        ),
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
            "waits with no race",
            mistake="timed out",
            says="and then look",
            change={
                "    with client": '    if value := client.get(f"result:{job_id}"):\n        return value\n    with client',
                "if pubsub.get_message(": "if pubsub.get_message(True, ",
            },
        ),
        Wrong(
            "waits with no race",
            mistake="timed out",
            says="read the confirmation",
            change={
                "        while": '        if value := client.get(f"result:{job_id}"):\n            return value\n        while',
                "if pubsub.get_message(": "if pubsub.get_message(True, ",
            },
        ),
        Wrong(
            "waits with no race",
            mistake="polled",
            says="only when something",
            change={"(timeout=left):": "(timeout=0.02) or True:"},
        ),
    ],
    "subscribe_forever": [
        Right((settings.RECIPES / "resilient_subscriber_async.py").read_text(encoding="utf-8")),
        Wrong(
            "notices every gap",
            mistake="no pause",
            says="flatten",
            change={"random.uniform(backoff / 2, backoff)": "0"},
        ),
        Wrong(
            "notices every gap",
            mistake="TimeoutError",
            says="does not answer",
            change={
                "except Exception as error": "except redis.ConnectionError as error",
                "raise redis.TimeoutError": "raise redis.ConnectionError",
            },
        ),
        Wrong(
            "notices every gap",
            mistake="no heartbeat",
            says="quiet channel",
            change={"pubsub.ping()": "pass"},
        ),
        Wrong(
            "notices every gap",
            mistake="gap hidden",
            says="demand an answer",
            change={"if pinged:": "if False:"},
        ),
        Wrong(
            "notices every gap",
            mistake="resync too early",
            says="only sends",
            change={
                "                        result = on_resync()\n": "",
                "                for message in": "                on_resync()\n                for message in",
            },
        ),
        Wrong(
            "notices every gap",
            mistake="gap hidden",
            says="without raising",
            change={
                'message["data"] == len(wanted):': 'message["data"] == len(wanted) and not hasattr(pubsub, "told"):\n'
                "                        pubsub.told = True"
            },
        ),
    ],
}
