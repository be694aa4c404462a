from lab.testing import FalseRepair, SoundRepair, restart, restore

REPAIRS = [
    SoundRepair(restore("dashboard")),
    FalseRepair("viewers leave nothing behind", restart, says="replays the trigger"),
]
