from answers import Right, Wrong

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
        Wrong("characters counted", "counts bytes", "(len(data), data)", "(len(part), data)"),
        Wrong("bytes altered", "untouched", "else part", "else str(part).encode()"),
        Wrong("not bytes", "never text", "return frame", "return frame.decode()"),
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
            "fooled by a list",
            "first byte",
            'not frame.raw.startswith(b">")',
            "not isinstance(frame.value, list)",
        ),
        Wrong("pattern message misread", "four items", "[-2:]", "[1:3]"),
        Wrong("kept a confirmation", "neither list", '(b"message", b"pmessage")', "frame.value"),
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
        Wrong("timeout restarted", "whole call", "timeout=left", "timeout=timeout"),
        Wrong("reply channel reused", "of its own", "{uuid.uuid4()}", "chat"),
        Wrong(
            "took the news",
            "Which channel",
            '[:2] == [b"message", reply_to.encode()]',
            '[0] == b"message"',
        ),
        Wrong("subscriptions changed", "by name", '"UNSUBSCRIBE", reply_to', '"UNSUBSCRIBE"'),
        Wrong(
            "subscribed too late",
            "`SUBSCRIBE` first",
            '    connection.send_command("SUBSCRIBE", reply_to)\n',
            "",
            "        while",
            '        connection.send_command("SUBSCRIBE", reply_to)\n        while',
        ),
    ],
}
