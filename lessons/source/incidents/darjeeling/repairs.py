from lab.testing import FalseRepair, SoundRepair, edit, restart

REPAIRS = [
    SoundRepair(edit("{culprit}", r"client\.ping\(\)", 'pubsub.subscribe(ENV + ":orders:paid")')),
    FalseRepair("orders flow after the trigger", restart, says="replays the trigger"),
]
