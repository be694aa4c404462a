from lab.testing import Right, Wrong

ANSWERS = {
    "announce": [
        Right("""
            async def announce(client, text):
                return await client.execute_command("PUBLISH", b"shop:news", text.encode())
        """),
        Wrong(
            "announces the text",
            mistake="wrong channel",
            says="letter for letter",
            change={"shop:news": "shop.news"},
        ),
        Wrong(
            "announces the text", mistake="wrong count", says="`return` it", change={"return ": ""}
        ),
        Wrong(
            "announces the text",
            mistake="wrong text",
            says="as it is",
            change={'", text)': '", "text")'},
        ),
    ]
}
