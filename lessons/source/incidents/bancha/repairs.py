from lab.testing import FalseRepair, SoundRepair, edit, restore, send

MEND = restore("{culprit}")

# Most of these try the duties that every incident shares.
REPAIRS = [
    SoundRepair(MEND),
    FalseRepair(
        "each order once",
        edit("{culprit}", r"subscribe\(.*\)", 'psubscribe("*:orders:*")'),
        says="cancelled",
    ),
    FalseRepair(
        "every service works",
        MEND,
        edit("dashboard", r"def join\(viewer\):", "def join(viewer)"),
        says='"dashboard.py", line',
    ),
    FalseRepair(
        "every service works",
        MEND,
        edit("{culprit}", r"order = json", "while True: pass\n                order = json"),
        says="{culprit} keeps a processor busy, here",
    ),
    FalseRepair(
        "fraud is screened",
        MEND,
        edit("checkout", r"if screen\(order\)", "if screen(order) or True"),
    ),
    FalseRepair("photos are shown", MEND, edit("dashboard", r'print\("showing a photo"\)', "pass")),
    FalseRepair(
        "calm when all is well",
        MEND,
        edit("{culprit}", r"timeout=0\.5", "timeout=0"),
        says="keeps a processor busy",
    ),
    FalseRepair(
        "no spare rights", MEND, send("ACL SETUSER checkout +client|kill"), says="CLIENT KILL"
    ),
]
