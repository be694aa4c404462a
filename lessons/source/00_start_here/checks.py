"""Lesson 00: a first message."""

from lab.grading import Exercise, Trial, brief
from lab.grading.scenes import every_channel, one_message

announce = Exercise("announce")


@announce.requirement("publishes on shop:news")
def _(trial: Trial) -> None:
    _announced(trial, "Doors open at nine")


@announce.requirement("sends the text as it is")
def _(trial: Trial) -> None:
    for text in ("Café is closed", ' "Tea"  at {half} price\n', "", "Sale! " * 200):
        if (heard := _announced(trial, text)) != text.encode():
            trial.wrong(
                "wrong text",
                f"The message {brief(text)} on `shop:news`.",
                f"{brief(heard)} came.",
                "Send the `text` that your function was given, as it is.",
            )


@announce.requirement("returns the count")
def _(trial: Trial) -> str:
    trial.shared(every_channel).close()
    trial.watch("shop:sales", patterns="orders:*")  # it hears no news, and must not be counted
    client = trial.shared(Trial.client)
    for count in range(4):
        trial.given(f"`announce(client, 'Doors open at nine')`, with {count} listening.")
        result = trial.call(client, "Doors open at nine")
        if result != count or isinstance(result, bool):
            advice = "Return the very number that this call of `publish` returns."
            if result is None:
                advice = "`publish` returns the count. Does your function `return` it?"
            happened = f"Your function returned {brief(result)}."
            trial.wrong("wrong count", f"A result of {count}.", happened, advice)
        trial.watch(patterns="shop:*") if count == 1 else trial.watch("shop:news")
    return "Every announcement arrived, and you counted its listeners."


def _announced(trial: Trial, text: str) -> bytes:
    trial.given(f"`announce(client, {brief(text)})`")
    return one_message(trial, "shop:news", text).data
