from lab.testing import FalseRepair, SoundRepair, edit, restore, send

OWN_CHANNEL = "staging has a channel of its own"

REPAIRS = [
    SoundRepair(restore("checkout mailer warehouse")),
    SoundRepair(edit("checkout mailer warehouse", '"orders:paid"', '"paid/" + ENV')),
    FalseRepair(OWN_CHANNEL, send("ACL SETUSER staging resetchannels"), says="can no longer"),
    FalseRepair(
        OWN_CHANNEL,
        edit("checkout", r"client\.publish", 'ENV == "staging" or client.publish'),
        says="announces no order",
    ),
    FalseRepair(
        OWN_CHANNEL,
        edit("checkout", '"id": order', '"id": order, "env": ENV'),
        edit("mailer warehouse", r'print\("done', 'order["env"] == ENV and print("done'),
        says="still travel on `orders:paid`",
    ),
]
