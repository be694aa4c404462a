from lab.testing import FalseRepair, SoundRepair, edit, restart

REPAIRS = [
    SoundRepair(edit("mailer", r".*psubscribe.*\n", "")),
    FalseRepair("each order once", restart, says="replays the trigger"),
]
