from lab.testing import FalseRepair, SoundRepair, edit, restore, send

LIMIT = send('CONFIG SET client-output-buffer-limit "pubsub 32mb 8mb 60"')

REPAIRS = [
    SoundRepair(LIMIT, restore("dashboard")),
    FalseRepair("limits stay", send("CONFIG SET maxmemory 1gb"), says="only postpones"),
    FalseRepair("the cache survives a stall", restore("dashboard"), says="cached prices are left"),
    FalseRepair("the dashboard keeps up", LIMIT, says="after 30 photos"),
    FalseRepair(
        "orders flow after the trigger",
        edit("dashboard", ":photos", ":nothing"),
        says="no longer listens for photos",
    ),
]
