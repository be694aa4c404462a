from lab.testing import FalseRepair, SoundRepair, edit

GIVEN_BACK = "connections are given back"

REPAIRS = [
    SoundRepair(edit("checkout", r"pubsub\.unsubscribe\(\)", "pubsub.close()")),
    FalseRepair(GIVEN_BACK, edit("checkout", r"max_connections=\d+", "max_connections=5000")),
    FalseRepair(
        GIVEN_BACK,
        edit(
            "checkout",
            r'print\("could not.*',
            r"\g<0>; client.connection_pool.disconnect(); client.connection_pool.reset()",
        ),
        says="it fills again",
    ),
    FalseRepair("fraud is screened", edit("checkout", r"if screen\(order\)", "if order")),
]
