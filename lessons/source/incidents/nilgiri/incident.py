import redis

from lab.errors import LabError
from lab.incidents import ARRIVAL, START, SUBSCRIBERS, Incident, PostMortem, Shop, fail, requirement
from lab.servers import WithSentinel

# What a service may do on Sentinel: ask the way, and hear its announcements.
_QUESTIONS = ("masters", "master", "get-master-addr-by-name", "replicas", "slaves", "sentinels")
_ON_SENTINEL = ("&*", "+@connection", "+@pubsub", *(f"+sentinel|{each}" for each in _QUESTIONS))


class OldPrimary(Incident):
    title = "Sent, and never seen"
    brief = (
        "Since last night's failover there have been no e-mails and no parcels. The checkout "
        "takes every order, and reports no error."
    )
    difficulty = "medium"
    dead_ends = ("idle",)
    hints = (
        "Run `ROLE` and `CLIENT LIST` on both nodes. Which service is on which?",
        "A replica accepts `PUBLISH`, and passes it to nobody. How did the mailer find the new "
        "primary, and why did the checkout not?",
        "Make the client in `checkout.py` as `mailer.py` makes its own, with `sentinel.master_for`.",
    )
    post_mortem = PostMortem(
        cause=(
            "The checkout had a fixed address. That node became a replica, which accepts `PUBLISH` "
            "and keeps the message to itself, while the subscribers followed Sentinel."
        ),
        evidence=(
            "The checkout was in `CLIENT LIST` on the node whose `ROLE` was `slave`, and "
            "`PUBSUB NUMSUB` was 0 there and 2 on the primary."
        ),
        repair=(
            "Ask Sentinel for the address at every connection. A publisher never meets the "
            "`READONLY` error that would warn a writer."
        ),
        alert=("`PUBLISH` returning 0, and any client of a replica whose `cmd` is `publish`."),
    )
    topology = WithSentinel()
    trigger_reconnects = True

    def services(self) -> dict[str, str]:
        return {"dashboard": "dashboard.py", **dict.fromkeys(SUBSCRIBERS, "subscriber.py")}

    def prepare(self, shop: Shop) -> None:
        (sentinel,) = shop.broker.sentinels
        # Ten minutes, so that a busy machine causes no failover of its own.
        sentinel.call("SENTINEL", "SET", shop.broker.service, "down-after-milliseconds", 600_000)
        shop.broker.window = 0.4
        for name, service in shop.services.items():
            password = shop.passwords[name]
            sentinel.call("ACL", "SETUSER", name, "on", f">{password}", *_ON_SENTINEL)
            service.environment |= {
                "SENTINEL_PORT": str(sentinel.port),
                "BROKER_PASSWORD": password,
            }
            shop.may_run[name] = {"info", "role"}

    def trigger(self, shop: Shop) -> None:
        shop.broker.failover()
        shop.move_website()
        shop.wait_for_dashboard()
        shop.wait(lambda: len(shop.listeners()) >= len(SUBSCRIBERS), START)

    def replay(self, shop: Shop) -> None:
        """With two nodes, a fixed address is right on one side of a failover, so both are tried."""
        try:
            shop.broker.sentinels[0].call("SENTINEL", "CKQUORUM", shop.broker.service)
            shop.broker.settle()
            shop.move_website()
            self._before = self._copies(shop)
            self._needed = self._needs_the_replica(shop)
            self.trigger(shop)
        except (LabError, redis.ResponseError) as error:
            fail(
                "no failover",
                f"Sentinel could not fail over: {str(error).splitlines()[0]}",
                advice="The shop would stop when its primary did. Undo what prevents a failover.",
            )

    @requirement("orders go to the primary alone")
    def orders_go_to_the_primary_alone(self, shop: Shop) -> None:
        for on_primary, on_replica in self._before, self._copies(shop):
            if not on_primary:
                fail(
                    "published on a replica",
                    "The checkout announced an order on the replica, and a listener on the primary "
                    "heard nothing.",
                    advice="That holds only while everyone uses that one node, and it stays up.",
                )
            if on_replica > on_primary:
                fail(
                    "sent twice",
                    f"A listener on the replica heard one order {on_replica} times.",
                    advice="The primary passes on each message to its replicas by itself.",
                )

    @requirement("the checkout can do without the replica")
    def the_checkout_can_do_without_the_replica(self, shop: Shop) -> None:
        if node := self._needed or self._needs_the_replica(shop):
            fail(
                "tied to one node",
                f"Node {node} was only the replica. While it turned the checkout away, as it would "
                f"if it were down, the checkout took no order in {ARRIVAL:g} s.",
                advice="Look for a second client in `checkout.py`, with a fixed address.",
            )

    def _needs_the_replica(self, shop: Shop) -> str:
        """The replica's name, if the checkout takes no order while it is shut out of that node."""
        replica = next(node for node in shop.nodes if node is not shop.server)
        replica.call("ACL", "SETUSER", "checkout", "off")
        try:
            replica.call("CLIENT", "KILL", "USER", "checkout")
            return replica.name if shop.reaches(shop.order, "order", ["checkout"], ARRIVAL) else ""
        finally:
            replica.call("ACL", "SETUSER", "checkout", "on")

    def _copies(self, shop: Shop) -> tuple[int, int]:
        """How often one order is heard on the primary, and on the replica."""
        heard = [each.node is shop.server for each in shop.overhear("checkout", shop.nodes)]
        return heard.count(True), heard.count(False)
