"""Incidents in which messages go missing, or go where they should not. Spoilers."""

from lab.outages.scenario import ARRIVAL, Edits, Scenario, expect_once, fail
from lab.outages.shop import SUBSCRIBERS, Shop
from lab.probes.relay import Relay

CHANNEL = 'f"{ENV}:orders:paid"'
SUBSCRIBE = f"        pubsub.subscribe({CHANNEL})\n"


class WrongName(Scenario):
    id = "bancha"
    title = "Nothing since Friday"
    brief = "No {job} have gone out since Friday's release. Customers are still being charged."
    hints = (
        "Try the channel by hand. Is the {culprit} connected, and is it subscribed?",
        "Put `PUBSUB CHANNELS` beside the name in `checkout.py`, and compare them letter by letter.",
        "Make the name in `{culprit}.py` the same as the one that the checkout publishes on.",
    )
    post_mortem = (
        "The {culprit} subscribed to a name that was nearly right. Names match byte for byte.",
        "`PUBSUB CHANNELS` listed two look-alikes, and `PUBLISH` returned 1 in place of 2.",
        "Use the publisher's name, and build every name in one shared module.",
        "`PUBLISH` returning fewer subscribers than expected.",
    )

    def edits(self) -> Edits:
        names = (
            'f"{ENV}:Orders:paid"',
            'f"{ENV.upper()}:orders:paid"',
            '"orders:paid"',
            '"live:orders:paid"',
        )
        return {self.cast.culprit: [(CHANNEL, self.cast.pick(*names))]}


class NoChannelRights(Scenario):
    id = "keemun"
    title = "It runs, and does nothing"
    brief = "Since last night's maintenance there have been no {job}. Nobody has touched the code."
    hints = (
        "Read the {culprit}'s log. What is it hiding?",
        "The server keeps its own record of what it refused: `ACL LOG`.",
        "`ACL GETUSER {culprit}` shows no channels. Grant the ones that it needs, with a `&` rule.",
    )
    post_mortem = (
        "The {culprit}'s user could run `SUBSCRIBE`, but had no rights to any channel.",
        "`ACL LOG` gave the reason `channel`. The service caught the error and did not print it.",
        "`ACL SETUSER {culprit} &{env}:orders:*`, and log the errors that you catch.",
        "Any rise in `acl_access_denied_channel`, in `INFO`.",
    )

    def prepare(self, shop: Shop) -> None:
        for name in SUBSCRIBERS:
            channels = (
                "resetchannels" if name == self.cast.culprit else f"&{self.cast.env}:orders:*"
            )
            shop.rights[name] = ("~*", channels, "+@all", "-@dangerous")

    def judge(self, shop: Shop) -> None:
        if self.allows(shop, self.cast.culprit, "SUBSCRIBE bank:card-payments"):
            fail(
                "too many rights",
                "It can now listen to anything, such as card payments. Grant only the orders.",
            )


class NoResubscribe(Scenario):
    id = "darjeeling"
    title = "Fine until the small hours"
    brief = "The {job} stop on some nights, and flow again once somebody restarts the {culprit}."
    hints = (
        "Find the {culprit} in `CLIENT LIST`. How many subscriptions does it hold?",
        "Restart it, kill its connection with `CLIENT KILL USER {culprit}`, and watch what it does.",
        "After an error it makes a new `PubSub`. What has that one subscribed to?",
    )
    post_mortem = (
        "After losing its connection, the {culprit} made a new `PubSub` and never subscribed on it.",
        "Its connection was in `CLIENT LIST` with `sub=0`, and `CLIENT KILL` reproduced the silence.",
        "Subscribe inside the retry loop, and reload whatever was missed.",
        "`PUBSUB NUMSUB` below the number of services, or a test message that gets no answer.",
    )

    def edits(self) -> Edits:
        read = "            message = pubsub.get_message(timeout=0.5)\n"
        guarded = (
            f"            try:\n    {read}"
            "            except redis.ConnectionError:\n"
            "                pubsub.close()\n"
            "                pubsub = client.pubsub()\n"
            "                client.ping()\n"
            "                continue\n"
        )
        return {self.cast.culprit: [(read, guarded)]}

    def trigger(self, shop: Shop) -> None:
        shop.admin.client_kill_filter(user=self.cast.culprit)


class HalfOpen(Scenario):
    id = "genmaicha"
    title = "Everything is green"
    brief = (
        "The {job} have stopped, yet every monitor is green. The shop's rule is that no service "
        "may be deaf for more than ten seconds."
    )
    hints = (
        "`PUBLISH` counts the {culprit}, and its buffer is empty. Where else can a message be lost?",
        "Something between them drops all traffic, and you cannot mend that. How could it notice?",
        "After two quiet seconds, `pubsub.ping()`. After two more, raise `redis.TimeoutError`.",
    )
    post_mortem = (
        "A proxy dropped the {culprit}'s traffic, and kept both ends open.",
        "The server counted it and `omem` stayed at 0, while its log showed nothing at all.",
        "A heartbeat with a deadline. `health_check_interval` and TCP keepalive demand no answer "
        "from the server itself.",
        "The age of the last message or `pong` that each subscriber has read.",
    )
    recovery = 11.0

    def prepare(self, shop: Shop) -> None:
        shop.relay = Relay(shop.server)
        shop.add_service(self.cast.culprit, self.cast.culprit, self.cast.env, shop.relay)

    def trigger(self, shop: Shop) -> None:
        assert shop.relay
        shop.relay.go_silent()


class SharedChannels(Scenario):
    id = "assam"
    title = "Parcels that nobody ordered"
    brief = (
        "The warehouse is packing orders, and the mailer confirming them, that no customer placed."
    )
    hints = (
        "Compare the ids in the warehouse's log with those in the checkout's. Who else is publishing?",
        "Read the `db` and `user` of each client in `CLIENT LIST`. What does a database number separate?",
        "Both environments run `checkout.py`. Put `ENV` into the channel's name, in all three files.",
    )
    post_mortem = (
        "Staging shared the server, on another database number, and used the same channel.",
        "`CLIENT LIST` showed a second checkout, on another `db`. Channels ignore that number.",
        "Put the environment in every name. Better still, give staging a server of its own.",
        "More orders handled than taken.",
    )

    def edits(self) -> Edits:
        return {name: [(CHANNEL, '"orders:paid"')] for name in ("checkout", *SUBSCRIBERS)}

    def prepare(self, shop: Shop) -> None:
        shop.add_service("staging", "checkout", "staging", shop.server, db=self.cast.pick(1, 5, 9))

    def traffic(self, shop: Shop, tick: int) -> None:
        super().traffic(shop, tick)
        if tick % 2:
            self._test_order(shop)

    def send_strangers(self, shop: Shop) -> list[str]:
        if shop.reaches(lambda: self._test_order(shop), "order", ["staging"], ARRIVAL):
            fail("staging broken", "Staging can no longer take its own test orders.")
        return [
            *shop.services["staging"].done("order").keys() & self._fresh,
            *super().send_strangers(shop),
        ]

    def trigger(self, shop: Shop) -> None:
        self._fresh: set[str] = set()

    def _test_order(self, shop: Shop) -> str:
        shop.services["staging"].send(order := shop.new_id())
        if len(self._fresh) < 100:
            self._fresh.add(order)
        return order


class Overlap(Scenario):
    id = "jasmine"
    title = "Thank you, thank you"
    brief = "Customers get every confirmation e-mail twice. They were charged only once."
    hints = (
        "Is each order published twice, or delivered twice? Listen to the channel yourself.",
        "Read `sub` and `psub` for the mailer in `CLIENT LIST`.",
        "The mailer's channel and its pattern both match. Keep the channel.",
    )
    post_mortem = (
        "The mailer held a channel and a pattern that both matched, and each delivers a copy.",
        "`PUBLISH` returned 3 for two services, and the mailer had `sub=1 psub=1`.",
        "Remove the overlap, and make sending safe to repeat.",
        "`PUBLISH` returning more subscribers than expected.",
    )

    def edits(self) -> Edits:
        pattern = self.cast.pick("{ENV}:*:paid", "{ENV}:orders:pa*", "{ENV}:order?:paid")
        return {
            "mailer": [
                (
                    SUBSCRIBE,
                    f'{SUBSCRIBE}        pubsub.psubscribe(f"{pattern}")  # for gift cards, one day\n',
                )
            ]
        }


class OneNodesEvents(Scenario):
    id = "earl-grey"
    title = "Stock that never comes back"
    brief = "Tins from abandoned baskets should go back on the shelf. Since the move, only some do."
    hints = (
        "Which baskets are restocked, and which not? Try `CLUSTER KEYSLOT` on a few of each.",
        "Run `PUBSUB CHANNELS` on each node of `incident.cluster`.",
        "In `warehouse.py`, subscribe on each of `redis.RedisCluster.from_url(...).get_primaries()`.",
    )
    post_mortem = (
        "The warehouse listened for key events on one node, and they never leave their own.",
        "A third of the baskets came back, all from one node's slots.",
        "Subscribe on every primary, again after a failover, and scan now and then.",
        "Baskets restocked against `expired_keys`, summed over the nodes.",
    )
    on_cluster = True
    settings = {"notify-keyspace-events": "Ex"}

    def edits(self) -> Edits:
        watcher = (
            "def restock(message):\n"
            '    print("done basket", message["data"].decode().removeprefix("basket:"))\n\n\n'
            "baskets = client.pubsub()\n"
            'baskets.subscribe(**{"__keyevent@0__:expired": restock})\n'
            "baskets.run_in_thread(0.1, daemon=True, exception_handler=lambda *_: time.sleep(0.5))\n\n\n"
        )
        return {"warehouse": [("def listen():", f"{watcher}def listen():")]}

    def traffic(self, shop: Shop, tick: int) -> None:
        super().traffic(shop, tick)
        self._abandon(shop)

    def judge(self, shop: Shop) -> None:
        for _ in range(6):  # gives a listener on each node the time to subscribe
            shop.reaches(lambda: self._abandon(shop), "basket", ["warehouse"], 0.5)
        baskets = [self._abandon(shop) for _ in range(24)]
        expect_once(shop, baskets, "basket", ["warehouse"], lambda: self._abandon(shop))

    def _abandon(self, shop: Shop) -> str:
        key = f"basket:{(basket := shop.new_id('basket'))}"
        shop.broker.owner(key).call("SET", key, "tea", "PX", 1)
        return basket


class MovedSlot(Scenario):
    id = "oolong"
    title = "Silence after a quiet change"
    brief = (
        "E-mails and parcels both stopped at the same moment, while the platform team was at work."
    )
    hints = (
        "Run `PUBSUB SHARDCHANNELS` on each node of `incident.cluster`. Is anyone subscribed?",
        "Restart the mailer, print every message that it reads, and call `incident.cluster.move_slot`.",
        "On `sunsubscribe`, call `client.nodes_manager.initialize()` and leave `listen`, in both services.",
    )
    post_mortem = (
        "The channel's slot moved. The old node ended the subscriptions, and both services ignored that.",
        "No node listed the shard channel, and `SPUBLISH` returned 0.",
        "Treat an unrequested `sunsubscribe` as a gap: refresh the slot map and subscribe again.",
        "`SPUBLISH` returning 0, or `PUBSUB SHARDNUMSUB` at 0 on the slot's owner.",
    )
    on_cluster = True
    recovery = 2 * ARRIVAL

    def edits(self) -> Edits:
        connect = ("redis.Redis.from_url", "redis.RedisCluster.from_url")
        publish = (
            "            client.publish(",
            "            # Sharded, since the cluster bus cannot carry the orders.\n"
            "            cluster.spublish(",
        )
        second_client = (
            "\n\n\ndef screen",
            '\ncluster = redis.RedisCluster.from_url(os.environ["BROKER_URL"])\n\n\ndef screen',
        )
        listen = [
            connect,
            ("pubsub.subscribe(", "pubsub.ssubscribe("),
            ("get_message", "get_sharded_message"),
        ]
        return {"checkout": [publish, second_client], **dict.fromkeys(SUBSCRIBERS, listen)}

    def trigger(self, shop: Shop) -> None:
        owners = ((node, node.call("PUBSUB", "SHARDCHANNELS")) for node in shop.nodes)
        self._channels = [name for _, names in owners for name in names]
        for channel in self._channels:
            shop.broker.move_slot(channel)

    def judge(self, shop: Shop) -> None:
        if not self._channels:
            fail(
                "unsharded",
                "Classic channels send every order to every node. Keep the sharded one.",
            )
