import contextlib
import time

import redis

from lab.incidents import (
    ARRIVAL,
    START,
    Incident,
    PostMortem,
    Shop,
    expect_once,
    fail,
    requirement,
    silence,
)
from lab.servers import Single


class SettingLostAtRestart(Incident):
    title = "Baskets that last for ever"
    brief = (
        "Since Sunday's maintenance, no tin from an abandoned basket has gone back on the shelf. "
        "Nothing was released, and orders are fine."
    )
    difficulty = "easy"
    dead_ends = ("idle",)
    hints = (
        "Do the baskets expire? Watch `expired_keys` in `INFO stats`. Then subscribe to the channel "
        "that `warehouse.py` waits on.",
        "Read `CONFIG GET notify-keyspace-events`, and `uptime_in_seconds` in `INFO server`. It "
        "worked until Sunday, so where had that setting been kept?",
        "`CONFIG SET notify-keyspace-events Ex` lasts until the next restart. `CONFIG REWRITE` then "
        "saves it in the server's configuration file.",
    )
    post_mortem = PostMortem(
        cause=(
            "Somebody had turned keyspace events on with `CONFIG SET`, and never saved that. The "
            "maintenance restarted the server from its file, in which they were off."
        ),
        evidence=(
            "`expired_keys` climbed and the warehouse was subscribed, but `notify-keyspace-events` "
            "was empty, and the uptime was short."
        ),
        repair=(
            "Keep the setting in the configuration file, or the provider's equivalent, on replicas "
            "too. Then count the shelves, since the missed events are gone."
        ),
        alert=("A key that is set to expire every minute, and whose event does not come."),
    )
    topology = Single({"enable-debug-command": "local"})
    trigger_reconnects = trigger_restarts = True

    def services(self) -> dict[str, str]:
        return {"warehouse": "warehouse.py"}

    def prepare(self, shop: Shop) -> None:
        shop.may_run["warehouse"] = {"config|get"}
        shop.provision()
        shop.server.call("CONFIG", "REWRITE")
        shop.server.call("CONFIG", "SET", "notify-keyspace-events", "Ex")

    def trigger(self, shop: Shop) -> None:
        """Unlike `Server.restart`, this reads the server's own file again, as it now is."""

        def run_id() -> str | None:
            with contextlib.suppress(redis.ConnectionError):
                return str(shop.server.fields("INFO", "server")["run_id"])
            return None

        first = run_id()
        with contextlib.suppress(redis.ConnectionError):  # it goes without a reply
            shop.server.call("DEBUG", "CRASH-AND-RECOVER")
        if not shop.wait(lambda: run_id() not in (first, None), 2 * START):
            last_words = "\n".join(shop.server.logs().splitlines()[-5:])
            fail("broker unusable", f"The server did not come back from a restart.\n\n{last_words}")
        shop.provision()
        shop.wait_for_dashboard()

    def traffic(self, shop: Shop, tick: int) -> None:
        super().traffic(shop, tick)
        self._abandon(shop)

    @requirement("baskets come back after maintenance")
    def baskets_come_back_after_maintenance(self, shop: Shop) -> None:
        if silent := silence(shop, lambda: self._abandon(shop), "basket", ["warehouse"], ARRIVAL):
            fail(
                "baskets lost",
                "The maintenance came round again, and restarted the server. After that baskets "
                f"expired, and `warehouse` put none back on the shelf. {silent.evidence}",
            )
        self._paid = self._pay_for_one(shop)
        baskets = [self._abandon(shop) for _ in range(24)]
        expect_once(shop, baskets, "basket", ["warehouse"], lambda: self._abandon(shop))

    @requirement("only abandoned baskets come back")
    def only_abandoned_baskets_come_back(self, shop: Shop) -> None:
        if self._paid in shop.services["warehouse"].done("basket"):
            fail(
                "heard too much",
                "A customer paid, so the website deleted their basket. `warehouse` put its tins "
                "back on the shelf, to be sold twice.",
            )

    def _abandon(self, shop: Shop) -> str:
        shop.admin.set(key := f"basket:{(basket := shop.new_id('basket'))}", "tea", px=1)
        time.sleep(0.002)
        shop.admin.exists(key)  # so that it expires now, and not at some later sweep
        return basket

    def _pay_for_one(self, shop: Shop) -> str:
        shop.admin.set(key := f"basket:{(basket := shop.new_id())}", "tea", ex=600)
        shop.admin.delete(key)
        return basket
