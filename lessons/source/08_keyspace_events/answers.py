from lab.testing import Right, Wrong

ANSWERS = {
    "enable_expiry_events": [
        Right("""
            async def enable_expiry_events(client):
                ((name, flags),) = (await client.config_get("notify-keyspace-*")).items()
                await client.config_set(name, "".join({"x", "E", *flags}))
        """),
        Wrong(
            "adds the fewest flags",
            mistake="flags lost",
            says="Another service",
            change={'flags + "Ex"': '"Ex"'},
        ),
        Wrong(
            "adds the fewest flags",
            mistake="too many flags",
            says="extra class",
            change={'"Ex"': '"KEA"'},
        ),
        Wrong(
            "adds the fewest flags",
            mistake="flags missing",
            says="kind of channel",
            change={'"Ex"': '"x"'},
        ),
    ],
    "watch_sessions": [
        Right("""
            def watch_sessions(client, db, on_expired, stop):
                def on_event(message):
                    key = message["channel"].decode("latin-1").split(":", 1)[1]
                    if message["data"] == b"expired" and client.get(key) is None:
                        on_expired(key[len("session:") :])
                pubsub = client.pubsub()
                pubsub.psubscribe(**{f"__keyspace@{db}__:session:*": on_event})
                thread = pubsub.run_in_thread(sleep_time=0.05)
                stop.wait()
                thread.stop()
        """),
        Wrong(
            "reports real expiries",
            mistake="believed the event",
            says="still exists",
            change={" and not client.exists(key)": ""},
        ),
        Wrong(
            "reports real expiries",
            mistake="UnicodeDecodeError",
            says="even after",
            change={'errors="replace"': ""},
        ),
        Wrong(
            "reports real expiries",
            mistake="wrong database",
            says="database 0",
            change={"pubsub.subscribe": "pubsub.psubscribe", "{db}": "*"},
        ),
    ],
    "subscribe_everywhere": [
        Right("""
            def subscribe_everywhere(cluster, channel):
                found = []
                for node in cluster.get_nodes():
                    if node.server_type == "primary":
                        found.append(node.redis_connection.pubsub(ignore_subscribe_messages=True))
                        found[-1].subscribe(channel)
                        found[-1].get_message(timeout=5)
                return found
        """),
        Wrong(
            "hears every event once",
            mistake="node missed",
            says="every primary",
            change={"get_primaries()": "get_primaries()[:1]"},
        ),
        Wrong(
            "hears every event once",
            mistake="not confirmed",
            says="before you return",
            change={"pubsub.get_message(timeout=5)": "pass"},
        ),
        Wrong(
            "hears every event once",
            mistake="heard twice",
            says="replicas out",
            change={"get_primaries()": "get_nodes()"},
        ),
    ],
}
