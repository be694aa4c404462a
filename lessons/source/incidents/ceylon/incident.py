from lab.incidents import Incident, PostMortem, Shop, fail, requirement


class DrainedPool(Incident):
    title = "The first customers are lucky"
    brief = "After each restart the checkout takes a few orders, and then fails every one."
    difficulty = "medium"
    dead_ends = ("retrying",)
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
    checkout_keeps_orders = True  # for its audit page

    def services(self) -> dict[str, str]:
        return {"checkout": "checkout.py"}

    def trigger(self, shop: Shop) -> None:
        orders = [shop.order() for _ in range(60)]
        shop.wait(lambda: any(orders[-1] in line for line in shop.services["checkout"].lines()))

    @requirement("connections are given back")
    def connections_are_given_back(self, shop: Shop) -> None:
        """It is looked at after each order, since a pool that is emptied now and then still leaks."""
        checkout = shop.services["checkout"]
        for order in (shop.order() for _ in range(12)):
            shop.wait(lambda: any(order in line for line in checkout.lines()))  # noqa: B023
            if (held := sum(each["user"] == "checkout" for each in shop.clients())) > 4:
                fail(
                    "still leaking",
                    f"The checkout takes one order at a time, and holds {held} connections.",
                    advice="Whatever the pool's size, and however often it is emptied, it fills again.",
                )

    def traffic(self, shop: Shop, tick: int) -> None:
        if shop.admin.info("clients")["connected_clients"] < 300:  # whatever the pool's size
            super().traffic(shop, tick)
