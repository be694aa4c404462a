from lab.testing import FalseRepair, SoundRepair, edit

READ = r"            message = pubsub\.get_\w+\(timeout=0\.5\)\n"
HEARTBEAT = """\
            message = pubsub.get_message(timeout=1)
            if not message:
                pubsub.ping()
                if not (message := pubsub.get_message(timeout=2)):
                    raise redis.TimeoutError
"""

REPAIRS = [
    SoundRepair(edit("{culprit}", READ, HEARTBEAT)),
    FalseRepair(
        "orders flow after the trigger",
        edit("{culprit}", "client_name=", "health_check_interval=1, client_name="),
        says="no order reached",
    ),
]
