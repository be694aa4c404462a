"""An Exercise for each stub in lesson.py, with a requirement for each clause of its statement."""

from lab.grading import Exercise, Trial, brief

open_branch = Exercise("open_branch")


@open_branch.requirement("publishes on the branch's channel")
def _(trial: Trial) -> None:
    for city in ("porto", "faro"):
        pane = trial.watch(patterns="*")
        trial.given(f"`open_branch(client, {city!r})`")
        trial.call(trial.client(), city)
        pane.catch_up()
        heard = [(message.channel, message.data) for message in pane.messages]
        if heard != [(f"branch:{city}".encode(), b"open")]:
            trial.wrong(
                "wrong message",
                expected=f"One message, `open`, on `branch:{city}`.",
                happened=f"These were published: {brief(heard)}.",
                advice="The channel comes first, and the payload second.",
            )
        pane.close()


@open_branch.requirement("says whether anyone listened")
def _(trial: Trial) -> str:
    for listeners in (0, 1, 2):
        if listeners:
            trial.watch("branch:braga")
        trial.given(f"The number of listeners is {listeners}.")
        if (result := trial.call(trial.client(), "braga")) is not (listeners > 0):
            trial.wrong(
                "wrong result",
                expected=f"`{listeners > 0}`.",
                happened=f"You returned {brief(result)}.",
                advice="`publish` returns a count. Which counts mean that someone listened?",
            )
    return "Each sign heard its own branch, and you knew when nobody had."
