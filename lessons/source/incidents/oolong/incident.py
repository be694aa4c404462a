from lab.incidents import ARRIVAL, SUBSCRIBERS, Incident, PostMortem, Shop, fail, requirement
from lab.servers import Clustered


class MovedSlot(Incident):
    title = "Silence after a quiet change"
    brief = (
        "E-mails and parcels both stopped at the same moment, while the platform team was at work."
    )
    difficulty = "hard"
    dead_ends = ("idle",)
    hints = (
        "Run `PUBSUB SHARDCHANNELS` on each node. Is anyone subscribed?",
        "Make the mailer print all that it reads, and check. The trigger moves the channel's slot.",
        "On `sunsubscribe`, call `client.nodes_manager.initialize()` and leave `listen`, in both services.",
    )
    post_mortem = PostMortem(
        cause=(
            "The channel's slot moved. The old node ended the subscriptions, and both services ignored that."
        ),
        evidence=("No node listed the shard channel, and `SPUBLISH` returned 0."),
        repair=(
            "Treat an unrequested `sunsubscribe` as a gap: refresh the slot map and subscribe again."
        ),
        alert=("`SPUBLISH` returning 0, or `PUBSUB SHARDNUMSUB` at 0 on the slot's owner."),
    )
    topology = Clustered()
    recovery = 2 * ARRIVAL

    def services(self) -> dict[str, str]:
        return {"checkout": "checkout.py", **dict.fromkeys(SUBSCRIBERS, "subscriber.py")}

    def trigger(self, shop: Shop) -> None:
        owners = ((node, node.call("PUBSUB", "SHARDCHANNELS")) for node in shop.nodes)
        self._channels = [name for _, names in owners for name in names]
        for channel in self._channels:
            shop.broker.move_slot(channel)

    @requirement("the channel stays sharded")
    def the_channel_stays_sharded(self, shop: Shop) -> None:
        if not self._channels:
            fail(
                "unsharded",
                "Classic channels send every order to every node. Keep the sharded one.",
            )
