from lab.incidents import Incident, PostMortem, Shop, fail, requirement
from lab.instruments.relay import Relay


class HalfOpen(Incident):
    title = "Everything is green"
    brief = (
        "The {job} have stopped, yet every monitor is green. The shop's rule is that no service "
        "may be deaf for more than ten seconds."
    )
    difficulty = "hard"
    dead_ends = ("idle",)
    hints = (
        "`PUBLISH` counts the {culprit}, and its buffer is empty. Where else can a message be lost?",
        "Something between them drops all traffic, and you cannot mend that. How could it notice?",
        "After two quiet seconds, `pubsub.ping()`. After two more, raise `redis.TimeoutError`.",
    )
    post_mortem = PostMortem(
        cause=("A proxy dropped the {culprit}'s traffic, and kept both ends open."),
        evidence=(
            "The server counted it and `omem` stayed at 0, while its log showed nothing at all."
        ),
        repair=(
            "A heartbeat with a deadline. `health_check_interval` and TCP keepalive demand no answer "
            "from the server itself."
        ),
        alert=("The age of the last message or `pong` that each subscriber has read."),
    )
    recovery = 11.0

    def prepare(self, shop: Shop) -> None:
        shop.relay = Relay(shop.server)
        shop.add_service(self.cast.culprit, self.cast.culprit, self.cast.env, shop.relay)

    def trigger(self, shop: Shop) -> None:
        assert shop.relay
        shop.relay.go_silent()
        self._attempts = shop.relay.attempts

    @requirement("the proxy stays")
    def the_proxy_stays(self, shop: Shop) -> None:
        if shop.relay and shop.relay.attempts == self._attempts:
            fail(
                "proxy avoided",
                f"The {self.cast.culprit} goes round the proxy, and would be as deaf on any other link.",
            )
