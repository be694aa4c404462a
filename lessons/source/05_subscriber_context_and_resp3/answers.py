from lab.testing import Right, Wrong

ANSWERS = {
    "encode_command": [
        Right("""
            def encode_command(*parts):
                lines = [f"*{len(parts)}".encode()]
                for part in parts:
                    part = part if type(part) is bytes else bytes(part, "utf-8")
                    lines += [f"${len(part)}".encode(), part]
                return b"\\r\\n".join(lines + [b""])
        """),
        Wrong(
            "encodes any command",
            mistake="characters counted",
            says="counts bytes",
            change={"(len(data), data)": "(len(part), data)"},
        ),
        Wrong(
            "encodes any command",
            mistake="bytes altered",
            says="untouched",
            change={"else part": "else str(part).encode()"},
        ),
        Wrong(
            "encodes any command",
            mistake="not bytes",
            says="never text",
            change={"return frame": "return frame.decode()"},
        ),
    ],
    "sort_frames": [
        Right("""
            def sort_frames(frames):
                pushes = [f.value for f in frames if f.raw[0] == ord(">")]
                return [
                    [f.value for f in frames if f.raw[0] != ord(">")],
                    [push[-2:] for push in pushes if push[0].endswith(b"message")],
                ]
        """),
        Wrong(
            "tells pushes from replies",
            mistake="fooled by a list",
            says="first byte",
            change={'not frame.raw.startswith(b">")': "not isinstance(frame.value, list)"},
        ),
        Wrong(
            "tells pushes from replies",
            mistake="pattern message misread",
            says="four items",
            change={"[-2:]": "[1:3]"},
        ),
        Wrong(
            "tells pushes from replies",
            mistake="kept a confirmation",
            says="neither list",
            change={'(b"message", b"pmessage")': "frame.value"},
        ),
    ],
    "ask": [
        Right("""
            import asyncio, json, secrets
            async def ask(connection, channel, question, timeout):
                me = secrets.token_hex()
                await connection.send_command("SUBSCRIBE", me)
                body = json.dumps(dict(question=question, reply_to=me))
                await connection.send_command("PUBLISH", channel, body)
                answer = None
                try:
                    async with asyncio.timeout(timeout):
                        while answer is None:
                            match await connection.read_response(
                                push_request=True, disconnect_on_error=False
                            ):
                                case [b"message", name, data] if name.decode() == me:
                                    answer = data
                except TimeoutError:
                    pass
                await connection.send_command("UNSUBSCRIBE", me)
                return answer
        """),
        Wrong(
            "asks and tidies up",
            mistake="timeout restarted",
            says="whole call",
            change={"timeout=left": "timeout=timeout"},
        ),
        Wrong(
            "asks and tidies up",
            mistake="reply channel reused",
            says="of its own",
            change={"{uuid.uuid4()}": "chat"},
        ),
        Wrong(
            "asks and tidies up",
            mistake="took the news",
            says="Which channel",
            change={'[:2] == [b"message", reply_to.encode()]': '[0] == b"message"'},
        ),
        Wrong(
            "asks and tidies up",
            mistake="subscriptions changed",
            says="by name",
            change={'"UNSUBSCRIBE", reply_to': '"UNSUBSCRIBE"'},
        ),
        Wrong(
            "asks and tidies up",
            mistake="subscribed too late",
            says="`SUBSCRIBE` first",
            change={
                '    connection.send_command("SUBSCRIBE", reply_to)\n': "",
                "        while": '        connection.send_command("SUBSCRIBE", reply_to)\n        while',
            },
        ),
    ],
}
