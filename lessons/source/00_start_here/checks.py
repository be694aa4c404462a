"""Lesson 00: a first message."""

from lab.grading import Exercise, Trial, brief

announce = Exercise("announce")


@announce.requirement("announces the text")
def _(trial: Trial) -> str:
    client, listeners = trial.client(), []
    for text in ("Doors open at nine", "Café is closed"):
        listeners.append(trial.watch(patterns="*"))
        trial.given(f"`announce(client, {text!r})`, with {len(listeners)} listening.")
        result = trial.call(client, text)
        listeners[-1].catch_up()
        heard = listeners[-1].messages
        if len(heard) != 1:
            trial.wrong(
                "not published once",
                "One message.",
                f"{len(heard)} messages were published.",
                "Publish once, through `client`. The notebook's `r` talks to another server "
                "than the one that the check is watching.",
            )
        if heard[0].channel != b"shop:news":
            trial.wrong(
                "wrong channel",
                "A message on `shop:news`.",
                f"It went to {brief(heard[0].channel)}.",
                "The channel is the first argument, and its name must match letter for letter.",
            )
        if heard[0].data != text.encode():
            trial.wrong(
                "wrong text",
                f"The message {text!r}.",
                f"The message was {brief(heard[0].data)}.",
                "Send the `text` that your function was given, as it is.",
            )
        if result != len(listeners):
            trial.wrong(
                "wrong count",
                f"A result of {len(listeners)}.",
                f"The message arrived, but your function returned {brief(result)}.",
                "`publish` returns the count. Does your function `return` it?",
            )
    return "Both announcements arrived, and you counted their listeners."
