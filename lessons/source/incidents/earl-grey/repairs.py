from lab.testing import FalseRepair, SoundRepair, edit

EVERY_PRIMARY = r"""
for node in redis.RedisCluster.from_url(os.environ["BROKER_URL"]).get_primaries():
    baskets = redis.Redis(node.host, node.port, **{
        key: client.get_connection_kwargs()[key] for key in ("username", "password")
    }).pubsub()
    \1
    \2
"""

REPAIRS = [
    SoundRepair(edit("warehouse", r"baskets = .*\n(baskets\..*)\n(baskets\..*)\n", EVERY_PRIMARY)),
    FalseRepair(
        "every basket is restocked",
        edit("warehouse", r"baskets\.subscribe", "baskets.psubscribe"),
        says="lost",
    ),
]
