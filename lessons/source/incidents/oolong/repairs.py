from lab.testing import FalseRepair, SoundRepair, edit, restart, restore

READ = r"            message = pubsub\.get_\w+\(timeout=0\.5\)\n"
FOLLOW = r"""\g<0>            if message and message["type"] == "sunsubscribe":
                return client.nodes_manager.initialize()
"""
WHENEVER_IT_IS_QUIET = r"""\g<0>            if not message:
                client.nodes_manager.initialize()
                pubsub.ssubscribe(f"{ENV}:orders:paid")
"""

REPAIRS = [
    SoundRepair(edit("mailer warehouse", READ, FOLLOW)),
    FalseRepair("orders flow after the trigger", restart, says="replays the trigger"),
    FalseRepair(
        "the channel stays sharded", restore("checkout mailer warehouse"), says="every node"
    ),
    FalseRepair(
        "calm when all is well",
        edit("mailer warehouse", READ, WHENEVER_IT_IS_QUIET),
        says="not by the clock",
    ),
]
