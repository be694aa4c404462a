"""Answers that test the check: another right one, and a wrong one for each requirement."""

from lab.testing import Right, Wrong

ANSWERS = {
    "open_branch": [
        Right("""
            async def open_branch(client, city):
                return bool(await client.publish("branch:" + city, b"open"))
        """),
        Wrong("publishes on the branch's channel", change={"{city}": "porto"}),
        Wrong("says whether anyone listened", change={"> 0": "== 1"}, says="You returned False"),
    ]
}
