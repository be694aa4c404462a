from lab.incidents import Incident, PostMortem, Shop


class NoResubscribe(Incident):
    title = "Fine until the small hours"
    brief = "The {job} stop on some nights, and flow again once somebody restarts the {culprit}."
    difficulty = "medium"
    dead_ends = ("idle",)
    hints = (
        "Find the {culprit} in `CLIENT LIST`. How many subscriptions does it hold?",
        "Restart it, kill its connection with `CLIENT KILL USER {culprit}`, and watch what it does.",
        "After an error it makes a new `PubSub`. What has that one subscribed to?",
    )
    post_mortem = PostMortem(
        cause=(
            "After losing its connection, the {culprit} made a new `PubSub` and never subscribed on it."
        ),
        evidence=(
            "Its connection was in `CLIENT LIST` with `sub=0`, and `CLIENT KILL` reproduced the silence."
        ),
        repair=("Subscribe inside the retry loop, and reload whatever was missed."),
        alert=(
            "`PUBSUB NUMSUB` below the number of services, or a test message that gets no answer."
        ),
    )

    def services(self) -> dict[str, str]:
        return {self.cast.culprit: "subscriber.py"}

    def trigger(self, shop: Shop) -> None:
        shop.admin.client_kill_filter(user=self.cast.culprit)
