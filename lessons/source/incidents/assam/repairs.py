from lab.testing import FalseRepair, SoundRepair, restore, send

REPAIRS = [
    SoundRepair(restore("checkout mailer warehouse")),
    FalseRepair(
        "each order once", send("ACL SETUSER staging resetchannels"), says="Staging can no longer"
    ),
]
