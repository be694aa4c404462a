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
            "frames a command", says="never text", change={"return frame": "return frame.decode()"}
        ),
        Wrong(
            "takes any number of parts, of any size",
            mistake="empty part",
            change={"in parts": "in filter(None, parts)"},
        ),
        Wrong(
            "sends text as UTF-8",
            says="counts bytes",
            change={"(len(data), data)": "(len(part), data)"},
        ),
        Wrong(
            "leaves bytes as they are",
            says="untouched",
            change={"else part": "else part.decode().encode()"},
        ),
    ],
    "sort_frames": [
        Right("""
            def sort_frames(frames):
                pushes = [f.value for f in frames if f.raw[0] == ord(">")]
                return [
                    [f.value for f in frames if f.raw[0] != ord(">")],
                    [push[-2:] for push in pushes if push[0].removeprefix(b"p") == b"message"],
                ]
        """),
        Wrong("returns a pair of lists", change={"return replies, messages": "return messages"}),
        Wrong(
            "keeps every reply", change={'not frame.raw.startswith(b">")': 'b">" not in frame.raw'}
        ),
        Wrong(
            "drops confirmations",
            says="neither list",
            change={'(b"message", b"pmessage")': "frame.value"},
        ),
        Wrong("collects messages", change={'b"message", b"pmessage"': '"message", "pmessage"'}),
        Wrong("collects pattern messages", says="four items", change={"[-2:]": "[1:3]"}),
        Wrong(
            "drops every other push",
            change={' in (b"message", b"pmessage")': '.endswith(b"message")'},
        ),
        Wrong(
            "is not fooled by a list",
            says="first byte",
            change={
                'not frame.raw.startswith(b">")': 'not frame.raw.startswith(b">") and frame.label != b"message"'
            },
        ),
        Wrong(
            "keeps every reply",
            says="#f",
            change={'not frame.raw.startswith(b">")': 'frame.kind in "+-:$*_,%~="'},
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
        Right(
            change={
                'SUBSCRIBE"': 'PSUBSCRIBE"',
                "UNP": "PUN",
                'b"message"': 'b"pmessage"',
                "frame[2]": "frame[3]",
            }
        ),
        Wrong("publishes the request", mistake="bad request", change={"json.dumps(": "str("}),
        Wrong("returns the answer", change={"frame[2]": "frame[2] or None"}),
        Wrong("asks any question, anywhere", change={'"PUBLISH", channel': '"PUBLISH", "stock"'}),
        Wrong(
            "hears an answer that comes at once",
            says="`SUBSCRIBE` first",
            change={
                '    connection.send_command("SUBSCRIBE", reply_to)\n': "",
                "        while": '        connection.send_command("SUBSCRIBE", reply_to)\n        while',
            },
        ),
        Wrong(
            "discards the news",
            says="Which channel",
            change={'[:2] == [b"message", reply_to.encode()]': '[0] == b"message"'},
        ),
        Wrong(
            "returns None after the timeout", mistake="waited too long", change={"=left": "=0.5"}
        ),
        Wrong("keeps to one deadline", says="whole call", change={"=left": "=timeout"}),
        Wrong(
            "takes no late answer for the next one",
            says="of its own",
            change={"{uuid.uuid4()}": "{question}"},
        ),
        Wrong(
            "takes no late answer for the next one",
            change={
                '[:2] == [b"message", reply_to.encode()]': '[0] == b"message" and frame[1] != b"shop:news"'
            },
        ),
        Wrong(
            "leaves the subscriptions as they were",
            says="by name",
            change={'"UNSUBSCRIBE", reply_to': '"UNSUBSCRIBE"'},
        ),
        Wrong(
            "leaves the subscriptions as they were",
            mistake="subscription left",
            change={"        return None": '        reply_to = "nothing"'},
        ),
        Wrong(
            "returns None after the timeout",
            says="Nobody is counted",
            change={
                "if isinstance(frame, list)": "if frame == 0:\n                    break\n                if isinstance(frame, list)"
            },
        ),
        Wrong(
            "waits for a slow answer",
            mistake="gave up early",
            change={
                "if connection.can_read(timeout=left):": "if not connection.can_read(timeout=min(left, 0.5)): break\n            else:"
            },
        ),
    ],
}
