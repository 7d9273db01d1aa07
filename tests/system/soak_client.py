"""A publisher or a consumer for the soak test, which runs until it is killed.

It keeps a record file that stays valid whenever the kill comes. A publisher records how many of its
messages were confirmed, and a consumer records each message before acking it.
"""

import itertools
import os
import struct
import sys
import time

sys.path.append(os.path.join(os.path.dirname(__file__), "..", "conformance"))
from checks import Deadline, equal  # noqa: E402
from client import Connection  # noqa: E402

QUEUES = ["soak-0", "soak-1", "soak-2"]
MESSAGE_ID = struct.Struct(">II")  # a message's id: its publisher and its number
SIZES = (16, 16, 200, 200, 200, 1000, 1000, 1000, 4000, 24_000, 16)
BATCH, PAUSE_SECONDS = 40, 0.4
PREFETCH, ACKS_AT_ONCE = 40, 16
LIFETIME_SECONDS = 300  # in case nobody is left to kill it


def body_of(publisher, number):
    return MESSAGE_ID.pack(publisher, number) * (SIZES[number % len(SIZES)] // MESSAGE_ID.size)


def publish(channel, record, client_id, lifetime):
    channel.call("confirm.select")
    for first in itertools.count(0, BATCH):
        with channel.connection.batch():
            for number in range(first, first + BATCH):
                channel.publish(QUEUES[number % len(QUEUES)], body_of(client_id, number),
                                delivery_mode=2 if number % 4 else 1)
        equal(channel.confirms(BATCH, first + 1), ["ack"] * BATCH)
        os.pwrite(record, MESSAGE_ID.pack(client_id, first + BATCH), 0)
        if not lifetime.left():
            return
        time.sleep(PAUSE_SECONDS)


def consume(channel, record, _client_id, lifetime):
    """Acks in batches, so that the consumer nearly always dies with unacked messages."""
    channel.qos(PREFETCH)
    for queue in QUEUES:
        channel.consume(queue)
    unacked = []
    while lifetime.left():
        message = channel.delivery()
        equal(message.body, body_of(*MESSAGE_ID.unpack_from(message.body)))
        unacked.append(message.body[:MESSAGE_ID.size])
        if len(unacked) == ACKS_AT_ONCE:
            os.write(record, b"".join(unacked))
            channel.ack(message.delivery_tag, multiple=True)
            unacked.clear()


def main(role, host, port, path, client_id):
    Deadline.default_seconds = 60
    record = os.open(path, os.O_WRONLY | os.O_CREAT | (os.O_APPEND if role == "consume" else 0))
    channel = Connection((host, int(port))).handshake().channel()
    {"publish": publish, "consume": consume}[role](channel, record, int(client_id),
                                                   Deadline(LIFETIME_SECONDS))


if __name__ == "__main__":
    main(*sys.argv[1:])
