import functools
import time

from lab.incidents import ARRIVAL, Incident, PostMortem, Shop, expect_once, requirement, silence
from lab.servers import Clustered
from lab.servers.server import Server


class OneNodesEvents(Incident):
    title = "Stock that never comes back"
    brief = "Tins from abandoned baskets should go back on the shelf. Since the move, only some do."
    difficulty = "hard"
    dead_ends = ("idle",)
    hints = (
        "Which baskets are restocked, and which not? Try `CLUSTER KEYSLOT` on a few of each.",
        "Run `PUBSUB CHANNELS` on each node.",
        "In `warehouse.py`, subscribe on each of `redis.RedisCluster.from_url(...).get_primaries()`.",
    )
    post_mortem = PostMortem(
        cause=(
            "The warehouse listened for keyspace events on one node, and they never leave their own."
        ),
        evidence=("A third of the baskets came back, all from one node's slots."),
        repair=("Subscribe on every primary, again after a failover, and scan now and then."),
        alert=("Baskets restocked against `expired_keys`, summed over the nodes."),
    )
    topology = Clustered(config={"notify-keyspace-events": "Ex"})

    def services(self) -> dict[str, str]:
        return {"warehouse": "warehouse.py"}

    def traffic(self, shop: Shop, tick: int) -> None:
        super().traffic(shop, tick)
        self._abandon(shop)

    @requirement("every basket is restocked")
    def every_basket_is_restocked(self, shop: Shop) -> None:
        for node in shop.nodes:  # gives its listener the time to subscribe
            send = functools.partial(self._abandon, shop, node)
            if silence(shop, send, "basket", ["warehouse"], ARRIVAL):
                break
        baskets = [self._abandon(shop) for _ in range(24)]
        expect_once(shop, baskets, "basket", ["warehouse"], lambda: self._abandon(shop))

    def _abandon(self, shop: Shop, node: Server | None = None) -> str:
        key = f"basket:{(basket := shop.new_id('basket'))}"
        if node and shop.broker.owner(key) is not node:
            return self._abandon(shop, node)
        shop.broker.owner(key).call("SET", key, "tea", "PX", 1)
        time.sleep(0.002)
        shop.broker.owner(key).call(
            "EXISTS", key
        )  # so that it expires now, and not at some later sweep
        return basket
