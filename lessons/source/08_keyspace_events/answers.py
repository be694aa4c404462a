from lab.testing import Right, Wrong

IN_A_THREAD = """
    def watch_sessions(client, db, on_expired, stop):
        def on_event(message):
            key = message["channel"].split(b":", 1)[1]
            if message["data"] == b"expired" and client.ttl(key) == -2:
                on_expired(key[len("session:") :].decode(errors="ignore"))
        pubsub = client.pubsub()
        pubsub.psubscribe(**{f"__keyspace@{db}__:session:*": on_event})
        thread = pubsub.run_in_thread(sleep_time=0.05)
        stop.wait()
        thread.stop()
"""

ANSWERS = {
    "enable_expiry_events": [
        Right("""
            async def enable_expiry_events(client):
                ((name, flags),) = (await client.config_get("notify-keyspace-*")).items()
                await client.config_set(name, "".join({"x", "E", *flags}))
        """),
        Wrong("turns on expiry events", says="kind of channel", change={'"Ex"': '"Kx"'}),
        Wrong(
            "turns on expiry events",
            change={'flags + "Ex"': 'flags if "x" in flags else flags + "Ex"'},
        ),
        Wrong(
            "keeps the flags that were set", says="another team", change={'flags + "Ex"': '"Ex"'}
        ),
        Wrong("adds the fewest flags", says="extra flag", change={'"Ex"': '"EA"'}),
        Wrong(
            "keeps the flags that were set",
            change={'flags + "Ex"': 'flags.replace("n", "") + "Ex"'},
        ),
        Wrong("adds the fewest flags", change={'"Ex"': '("KE" if "A" in flags else "Ex")'}),
    ],
    "watch_sessions": [
        Right(IN_A_THREAD),
        Wrong(
            "reports each expired session's id, as a `str`",
            says="'a'",
            change={"removeprefix": "lstrip"},
        ),
        Wrong(
            "ignores all other keys", change={'key.startswith(b"session:")': 'b"session:" in key'}
        ),
        Wrong(
            "reports nothing but expiries",
            change={':expired")': ':expired", f"__keyevent@{db}__:del")'},
        ),
        Wrong(
            "keeps to database `db`", change={"pubsub.subscribe": "pubsub.psubscribe", "{db}": "*"}
        ),
        Wrong(
            "skips a session that exists",
            says="still exists",
            change={"not client.exists(key)": "client.ttl(key) < 0"},
        ),
        Wrong(
            "survives a key that is not UTF-8", says="even after", change={'errors="replace"': ""}
        ),
        Wrong(
            "runs until `stop` is set",
            mistake="ended early",
            change={
                "ignore_subscribe_messages=True": "",
                "timeout=0.1)": "timeout=1)\n            if not message:\n                break",
                "if message else": 'if message["type"] == "message" else',
            },
        ),
        Wrong(
            "survives a key that is not UTF-8",
            mistake="misled by a key",
            change={'message["data"] if': 'message["data"].decode(errors="ignore").encode() if'},
        ),
        Wrong(
            "runs until `stop` is set",
            says="after a message too",
            change={
                "while not stop.is_set():": "key = None\n        while key or not stop.is_set():",
                "timeout=0.1": "timeout=1",
            },
        ),
        Wrong(
            "runs until `stop` is set",
            mistake="still running",
            source=IN_A_THREAD,
            change={"thread.stop()": "pass"},
        ),
        Wrong(
            "runs until `stop` is set",
            mistake="deaf for a moment",
            source="""
                def watch_sessions(client, db, on_expired, stop):
                    while not stop.is_set():
                        with client.pubsub() as pubsub:
                            pubsub.subscribe(f"__keyevent@{db}__:expired")
                            while not stop.is_set() and (message := pubsub.get_message(timeout=0.5)):
                                key = message["data"] if message["type"] == "message" else b""
                                if key.startswith(b"session:") and not client.exists(key):
                                    on_expired(key[8:].decode(errors="replace"))
            """,
        ),
    ],
    "subscribe_everywhere": [
        Right("""
            def subscribe_everywhere(cluster, channel):
                found = []
                for name, facts in cluster.cluster_nodes().items():
                    if "master" in facts["flags"]:
                        direct = cluster.get_node(node_name=name).redis_connection
                        found.append(direct.pubsub(ignore_subscribe_messages=True))
                        found[-1].psubscribe(channel)
                        found[-1].get_message(timeout=5)
                return tuple(found)
        """),
        Wrong("returns a list of `PubSub` objects", change={"return pubsubs": "return pubsub"}),
        Wrong(
            "subscribes each to `channel`",
            change={"subscribe(channel)": 'subscribe("__keyevent@0__:set")'},
        ),
        Wrong(
            "hears every event", says="every primary", change={"get_primaries()": "get_replicas()"}
        ),
        Wrong(
            "hears no event twice", says="replicas out", change={"get_primaries()": "get_nodes()"}
        ),
        Wrong("reads each confirmation", says="Wait for it", change={"timeout=5": ""}),
    ],
}
