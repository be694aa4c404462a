from lab.testing import Right, Wrong

ANSWERS = {
    "announce": [
        Right("""
            async def announce(client, text):
                return await client.execute_command("PUBLISH", b"shop:news", text.encode())
        """),
        Wrong("publishes on shop:news", says="letter for letter", change={"shop:": "shop."}),
        Wrong(
            "publishes on shop:news",
            says="2 messages",
            change={"return": 'client.publish("shop:news", text); return'},
        ),
        Wrong("sends the text as it is", mistake="wrong text", change={'", text)': '", "text")'}),
        Wrong("sends the text as it is", change={'", text)': '", text.strip())'}),
        Wrong("returns the count", says="`return` it", change={"return ": ""}),
        Wrong("returns the count", says="A result of 0", change={'", text)': '", text) or 1'}),
        Wrong(
            "returns the count",
            change={
                "return ": "",
                '", text)': '", text); return client.pubsub_numsub("shop:news")[0][1] + client.pubsub_numpat()',
            },
        ),
    ]
}
