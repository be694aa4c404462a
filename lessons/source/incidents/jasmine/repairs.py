from lab.testing import FalseRepair, SoundRepair, edit, restart
from lab.testing.repairs import Step

NO_OVERLAP = edit("mailer", r".*psubscribe.*\n", "")


def remembering(seen: str, is_new: str) -> Step:
    """Have the mailer skip an order that it has seen."""
    return edit(
        "mailer",
        r'(?s)(def listen.*)(print\("done)',
        rf"import collections\nseen = {seen}\n\1if {is_new}: \2",
    )


FOR_EVER = remembering("set()", 'order["id"] not in seen and not seen.add(order["id"])')
THE_LATEST = remembering(
    "collections.deque(maxlen=1000)", 'order["id"] not in seen and not seen.append(order["id"])'
)

REPAIRS = [
    SoundRepair(NO_OVERLAP),
    SoundRepair(NO_OVERLAP, THE_LATEST),
    FalseRepair("each order once", restart, says="replays the trigger"),
    FalseRepair(
        "subscribers come back",
        NO_OVERLAP,
        edit("mailer", r'print\("starting over"\)', "raise"),
        says="`mailer` has stopped",
    ),
    FalseRepair("one copy of each order", THE_LATEST, says="sends it 2 copies"),
    FalseRepair("nothing piles up", NO_OVERLAP, FOR_EVER, says="`mailer` was still growing"),
    FalseRepair(
        "nothing piles up",
        NO_OVERLAP,
        remembering("None", 'client.sadd("seen", "order " + order["id"] + "." * 16)'),
        says="the server's data was still growing",
    ),
]
