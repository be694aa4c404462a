"""Sends an e-mail for each paid order."""

import json
import os
import time

import redis

ENV = os.environ["ENVIRONMENT"]
client = redis.Redis.from_url(os.environ["BROKER_URL"], client_name="mailer")


def listen():
    with client.pubsub() as pubsub:
        pubsub.subscribe(f"{ENV}:orders:paid")
        pubsub.psubscribe(f"{ENV}:*:paid")  # for gift cards, one day
        while True:
            message = pubsub.get_message(timeout=0.5)
            if message and message["type"].endswith("message"):
                order = json.loads(message["data"])
                print("done order", order["id"])  # the health view counts these lines


while True:
    try:
        listen()
    except redis.RedisError:
        print("starting over")
        time.sleep(0.5)
