from lab.testing import FalseRepair, SoundRepair, edit, restore

REPAIRS = [
    SoundRepair(restore("{culprit}")),
    FalseRepair(
        "each order once",
        edit("{culprit}", r"subscribe\(.*\)", 'psubscribe("*:orders:*")'),
        says="cancelled",
    ),
]
