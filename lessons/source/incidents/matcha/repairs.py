from lab.testing import FalseRepair, SoundRepair, edit, restart, restore

REPAIRS = [
    SoundRepair(restore("dashboard")),
    FalseRepair("viewers leave nothing behind", restart, says="replays the trigger"),
    FalseRepair(
        "viewers get their updates",
        edit("dashboard", r"pubsub\.p?unsubscribe\(.*", "pubsub.punsubscribe()"),
        says="has 4 lost",
    ),
    FalseRepair(
        "orders flow after the trigger",
        edit("dashboard", r"pubsub\.p?unsubscribe\(.*", "while True: pass"),
        says="in leave",
    ),
]
