from lab.testing import Right, Wrong

ANSWERS = {
    "slot_of": [
        Right("""
            import binascii, re
            def slot_of(channel):
                tag = re.search(r"{([^}]*)}", channel)
                return binascii.crc_hqx((tag and tag[1] or channel).encode(), 0) & 16383
        """),
        Wrong("hashes a plain name", change={"16384": "16383"}),
        Wrong("takes the name as UTF-8", change={"encode()": 'encode("latin-1")'}),
        Wrong(
            "hashes only the tag",
            says="between the braces",
            change={"tag if closed and tag else data": "data"},
        ),
        Wrong(
            "ignores an empty or unclosed tag",
            mistake="empty tag",
            change={"closed and tag": "closed"},
        ),
        Wrong(
            "ignores an empty or unclosed tag",
            mistake="unclosed tag",
            change={"closed and tag": "tag"},
        ),
        Wrong(
            "picks the first braces", says="first `}`", change={"(tag if": '(tag.lstrip(b"{") if'}
        ),
    ],
    "order_channels": [
        Right("""
            def order_channels(n):
                return {e: b"%s.{order-%d}" % (e.encode(), n) for e in "shipped packed paid".split()}
        """),
        Wrong("names a channel for each event", change={'"packed", ': ""}),
        Wrong("gives no two the same name", change={":{event}": ""}),
        Wrong("gives no two the same name", change={"str(order_id)": "str(order_id % 1000)"}),
        Wrong(
            "gives an order the same names each time",
            change={"def ": "import uuid\ndef ", "str(order_id)": "uuid.uuid4().hex"},
        ),
        Wrong(
            "keeps an order in one slot",
            says="written twice",
            change={'"{" + str(order_id) + "}"': 'f"{order_id}"'},
        ),
        Wrong(
            "spreads orders across the cluster",
            says="one node",
            change={"orders:{tag}": "{{orders}}:{order_id}"},
        ),
        Wrong(
            "gives an order the same names each time",
            says="each process",
            change={"str(order_id)": "str(hash(str(order_id)))"},
        ),
        Right(change={"str(order_id)": "str(order_id % 12)", "orders:": "orders:{order_id}:"}),
        Right(change={"str(order_id)": 'f"shard{order_id % 8}"', "orders:": "orders:{order_id}:"}),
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
                    if m := pubsub.get_sharded_message(timeout=0.2):
                        name = m["channel"].decode()
                        if m["type"] == "smessage":
                            on_message(name, m["data"])
                        elif m["type"] == "sunsubscribe":
                            pubsub.ssubscribe(name)
                        else:
                            on_gap() if name in seen else seen.add(name)
        """),
        Wrong(
            "delivers each message",
            says="as a `str`",
            change={"on_message(channel.decode()": "on_message(channel"},
        ),
        Wrong("reports no gap at the start", change={"interrupted = False": "interrupted = True"}),
        Wrong(
            "subscribes again when a slot moves", says="subscribe again", change={"break": "pass"}
        ),
        Wrong("reports the gap", says="must be told", change={"    on_gap()": "    pass"}),
        Wrong("waits for every confirmation first", change={" and not unconfirmed": ""}),
        Wrong(
            "waits for every confirmation first",
            says="Wait for the confirmation",
            change={
                "not unconfirmed": "False",
                "set(channels)": "set(channels); interrupted and on_gap()",
            },
        ),
        Wrong(
            "carries on after the gap",
            says="keep on",
            change={"(), payload)": "(), payload); interrupted and not unconfirmed and on_gap()"},
        ),
        Wrong(
            "survives every later move",
            change={"interrupted = True": "interrupted = not interrupted"},
        ),
        Wrong(
            "stops when it is told to",
            change={"            while not stop.is_set()": "            while True"},
        ),
        Wrong(
            "starts afresh on another call",
            change={
                "    interrupted = False": "    global interrupted",
                "def ": "interrupted = False\ndef ",
            },
        ),
    ],
}
