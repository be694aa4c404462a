from lab.testing import FalseRepair, SoundRepair, send

REPAIRS = [
    SoundRepair(send("ACL SETUSER {culprit} &{env}:orders:*")),
    FalseRepair(
        "only its own channels", send("ACL SETUSER {culprit} allchannels"), says="card payments"
    ),
    FalseRepair("only its own channels", send("ACL SETUSER {culprit} &{env}:*"), says="{env}:pay"),
]
