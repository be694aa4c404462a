from lab.testing import FalseRepair, SoundRepair, restart, restore, send

REPAIRS = [
    SoundRepair(restore("dashboard")),
    FalseRepair("limits stay", send("CONFIG SET maxclients 1000"), says="only postpones"),
    FalseRepair("a rush is served", restart, says="lost"),
]
