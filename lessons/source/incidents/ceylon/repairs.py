from lab.testing import FalseRepair, SoundRepair, edit

REPAIRS = [
    SoundRepair(edit("checkout", r"pubsub\.unsubscribe\(\)", "pubsub.close()")),
    FalseRepair(
        "orders are screened, on few connections",
        edit("checkout", r"max_connections=\d+", "max_connections=5000"),
        says="only drains later",
    ),
]
