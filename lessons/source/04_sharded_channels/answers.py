from lab.testing import Right, Wrong

ANSWERS = {
    "slot_of": [
        Right("""
            import binascii, re
            def slot_of(channel):
                tag = re.search(r"{(.*?)}", channel)
                return binascii.crc_hqx((tag and tag[1] or channel).encode(), 0) & 16383
        """),
        Wrong(
            "agrees with the server",
            mistake="tag ignored",
            says="between the braces",
            change={"tag if closed and tag else data": "data"},
        ),
        Wrong(
            "agrees with the server",
            mistake="empty tag",
            says="no tag",
            change={"closed and tag": "closed"},
        ),
        Wrong(
            "agrees with the server",
            mistake="wrong braces",
            says="first `}`",
            change={'.partition(b"}")': '.rpartition(b"}")', "closed and tag": "tag"},
        ),
    ],
    "order_channels": [
        Right("""
            def order_channels(n):
                return {e: "%s.{order-%d}" % (e, n) for e in "shipped packed paid".split()}
        """),
        Wrong(
            "keeps an order in one slot",
            mistake="cross slot",
            says="CROSSSLOT",
            change={'"{" + str(order_id) + "}"': 'f"{order_id}"'},
        ),
        Wrong(
            "keeps an order in one slot",
            mistake="hot slot",
            says="one node",
            change={"orders:{tag}": "{{orders}}:{order_id}"},
        ),
    ],
    "follow": [
        Right("""
            import asyncio
            async def follow(cluster, channels, on_message, on_gap, stop):
                await cluster.initialize()
                pubsub, confirmed = cluster.pubsub(), set()
                for name in channels:
                    await pubsub.ssubscribe(name)
                while not stop.is_set():
                    match await pubsub.get_sharded_message(timeout=0.05):
                        case {"type": "smessage", "channel": name, "data": data}:
                            on_message(name.decode(), data)
                        case {"type": "sunsubscribe", "channel": name}:
                            await pubsub.ssubscribe(name)
                        case {"type": "ssubscribe", "channel": name}:
                            on_gap() if name in confirmed else confirmed.add(name)
        """),
        Right("""
            def follow(rc, channels, on_message, on_gap, stop):
                pubsub, seen = rc.pubsub(), set()
                pubsub.ssubscribe(*channels)
                while not stop.is_set():
                    if m := pubsub.get_sharded_message(timeout=1):
                        name = m["channel"].decode()
                        if m["type"] == "smessage":
                            on_message(name, m["data"])
                        elif m["type"] == "sunsubscribe":
                            pubsub.ssubscribe(name)
                        else:
                            on_gap() if name in seen else seen.add(name)
        """),
        Wrong(
            "follows a slot that moves",
            mistake="fell silent",
            says="subscribe again",
            change={"break": "pass"},
        ),
        Wrong(
            "follows a slot that moves",
            mistake="gap hidden",
            says="must be told",
            change={"    on_gap()": "    pass"},
        ),
        Wrong(
            "follows a slot that moves",
            mistake="gap reported early",
            says="Wait for the confirmation",
            change={"interrupted = True": "on_gap()"},
        ),
    ],
}
