from answers import Right, Wrong

ANSWERS = {
    "announce": [
        Right("""
            async def announce(client, text):
                return await client.execute_command("PUBLISH", b"shop:news", text.encode())
        """),
        Wrong("wrong channel", "letter for letter", "shop:news", "shop.news"),
        Wrong("wrong count", "`return` it", "return ", ""),
        Wrong("wrong text", "as it is", '", text)', '", "text")'),
    ]
}
