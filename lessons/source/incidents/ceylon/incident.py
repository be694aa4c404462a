from lab.incidents import ARRIVAL, Incident, PostMortem, Shop, fail, requirement
from lab.waiting import eventually


class DrainedPool(Incident):
    title = "The first customers are lucky"
    brief = "After each restart the checkout takes a few orders, and then fails every one."
    hints = (
        "Make the checkout print the error that it catches, and count its connections in `CLIENT LIST`.",
        "What takes a connection from the pool for each order? What gives it back?",
        "`unsubscribe` keeps the connection. Close the `PubSub`, or use `with`.",
    )
    post_mortem = PostMortem(
        cause=(
            "Each order's `PubSub` was unsubscribed but never closed, and kept its pooled connection."
        ),
        evidence=(
            "The checkout held as many connections as its pool allows, all with `cmd=unsubscribe`."
        ),
        repair=("Close every `PubSub`, and keep subscriptions off the pool that commands use."),
        alert=("Connections for each client name, and `MaxConnectionsError` in the logs."),
    )

    def services(self) -> dict[str, str]:
        return {"checkout": "checkout.py"}

    def trigger(self, shop: Shop) -> None:
        self._subscribes_before = self._subscribes(shop)
        orders = [shop.order() for _ in range(60)]
        eventually(
            lambda: any(orders[-1] in line for line in shop.services["checkout"].lines()), ARRIVAL
        )

    @requirement("orders are screened, on few connections")
    def orders_are_screened_on_few_connections(self, shop: Shop) -> None:
        if (
            self._subscribes(shop) - self._subscribes_before < 30
            and not shop.admin.pubsub_channels("*fraud*")
            and not shop.admin.pubsub_numpat()
        ):
            fail(
                "screening removed",
                "The checkout no longer listens for the fraud team's objections.",
            )
        if (held := sum(each["user"] == "checkout" for each in shop.admin.client_list())) > 12:
            fail(
                "limit raised",
                f"The checkout holds {held} connections. A larger pool only drains later.",
            )

    def _subscribes(self, shop: Shop) -> int:
        return int(shop.admin.info("commandstats").get("cmdstat_subscribe", {"calls": 0})["calls"])

    def traffic(self, shop: Shop, tick: int) -> None:
        if shop.admin.info("clients")["connected_clients"] < 300:  # whatever the pool's size
            super().traffic(shop, tick)
