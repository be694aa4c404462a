from lab.incidents import Incident, PostMortem


class WrongName(Incident):
    title = "Nothing since Friday"
    brief = "No {job} have gone out since Friday's release. Customers are still being charged."
    difficulty = "easy"
    dead_ends = ("idle",)
    hints = (
        "Try the channel by hand. Is the {culprit} connected, and is it subscribed?",
        "Put `PUBSUB CHANNELS` beside the name in `checkout.py`, and compare them letter by letter.",
        "Make the name in `{culprit}.py` the same as the one that the checkout publishes on.",
    )
    post_mortem = PostMortem(
        cause=(
            "The {culprit} subscribed to a name that was nearly right. Names match byte for byte."
        ),
        evidence=(
            "`PUBSUB CHANNELS` listed two look-alikes, and `PUBLISH` returned 1 in place of 2."
        ),
        repair=("Use the publisher's name, and build every name in one shared module."),
        alert=("`PUBLISH` returning fewer subscribers than expected."),
    )

    def services(self) -> dict[str, str]:
        return {
            self.cast.culprit: self.cast.pick(
                "capital.py", "upper_case.py", "no_prefix.py", "old_prefix.py"
            )
        }
