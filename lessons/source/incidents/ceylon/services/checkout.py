"""Takes each order from the website, one id to a line, and announces that it is paid."""

import json
import os
import sys

import redis

ENV = os.environ["ENVIRONMENT"]
client = redis.Redis.from_url(os.environ["BROKER_URL"], client_name="checkout", max_connections=30)
screenings = {}


def screen(order):
    """Give the fraud team a moment to object."""
    if len(screenings) >= 1000:  # the latest are enough for the audit page
        del screenings[next(iter(screenings))]
    pubsub = screenings[order] = client.pubsub()
    pubsub.subscribe(f"{ENV}:fraud:{order}")
    pubsub.get_message(timeout=1)
    objection = pubsub.get_message(timeout=0.002)
    pubsub.unsubscribe()
    return objection is None


for line in sys.stdin:
    order = line.strip()
    try:
        if screen(order):
            client.publish(f"{ENV}:orders:paid", json.dumps({"id": order}))
            print("done order", order)  # the health view counts these lines
    except redis.RedisError:
        print("could not take order", order)
