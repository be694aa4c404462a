from answers import Right, Wrong

ANSWERS = {
    "enable_expiry_events": [
        Right("""
            async def enable_expiry_events(client):
                ((name, flags),) = (await client.config_get("notify-keyspace-*")).items()
                await client.config_set(name, "".join({"x", "E", *flags}))
        """),
        Wrong("flags lost", "Another service", 'flags + "Ex"', '"Ex"'),
        Wrong("too many flags", "extra class", '"Ex"', '"KEA"'),
        Wrong("flags missing", "kind of channel", '"Ex"', '"x"'),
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
        Wrong("believed the event", "still exists", " and not client.exists(key)", ""),
        Wrong("UnicodeDecodeError", "even after", 'errors="replace"', ""),
        Wrong("wrong database", "database 0", "pubsub.subscribe", "pubsub.psubscribe", "{db}", "*"),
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
        Wrong("node missed", "every primary", "get_primaries()", "get_primaries()[:1]"),
        Wrong("not confirmed", "before you return", "pubsub.get_message(timeout=5)", "pass"),
        Wrong("heard twice", "replicas out", "get_primaries()", "get_nodes()"),
    ],
}
