"""Lesson 00: a first message."""

from lab.grading import Exercise, Trial, brief
from lab.instruments.recorder import Message

announce = Exercise("announce")


@announce.requirement("publishes on shop:news")
def _(trial: Trial) -> None:
    if (channel := _announced(trial, "Doors open at nine").channel) != b"shop:news":
        advice = "The channel is the first argument, and its name must match letter for letter."
        happened = f"It went to {brief(channel)}."
        trial.wrong("wrong channel", "A message on `shop:news`.", happened, advice)


@announce.requirement("sends the text as it is")
def _(trial: Trial) -> None:
    for text in ("Café is closed", ' "Tea"  at {half} price\n', "", "Sale! " * 200):
        message = _announced(trial, text)
        if (message.channel, message.data) != (b"shop:news", text.encode()):
            trial.wrong(
                "wrong text",
                f"The message {brief(text)} on `shop:news`.",
                f"{brief(message.data)} came on {brief(message.channel)}.",
                "Send the `text` that your function was given, as it is.",
            )


@announce.requirement("returns the count")
def _(trial: Trial) -> str:
    client = trial.shared(Trial.client)
    for count in range(4):
        trial.given(f"`announce(client, 'Doors open at nine')`, with {count} listening.")
        result = trial.call(client, "Doors open at nine")
        if result != count or isinstance(result, bool):
            advice = "`publish` returns the count. Does your function `return` it?"
            happened = f"Your function returned {brief(result)}."
            trial.wrong("wrong count", f"A result of {count}.", happened, advice)
        trial.watch(patterns="shop:*") if count == 1 else trial.watch("shop:news")
    return "Every announcement arrived, and you counted its listeners."


def _announced(trial: Trial, text: str) -> Message:
    """The one message that a call publishes."""
    pane = trial.watch(patterns="*")
    trial.given(f"`announce(client, {brief(text)})`")
    result = trial.call(trial.shared(Trial.client), text)
    pane.catch_up()
    pane.close()
    if pane.received != 1:
        advice = "Call `client.publish` once, whatever the text."
        if not pane.received and isinstance(result, int):
            advice += " The check hears only what goes through `client`, not the notebook's `r`."
        happened = f"{pane.received} messages were published."
        trial.wrong("not published once", "One message.", happened, advice)
    return pane.messages[0]
