"""A publisher or a consumer of the soak. It runs until it is killed, and keeps a record that a kill
cannot spoil: a publisher of how many messages were confirmed, a consumer of each before its ack."""

import itertools
import os
import struct
import sys
import time

sys.path.append(os.path.join(os.path.dirname(__file__), "..", "conformance"))
from checks import Deadline, equal  # noqa: E402
from client import Connection  # noqa: E402

QUEUES = ["soak-0", "soak-1", "soak-2"]
NAME = struct.Struct(">II")  # of a message: its publisher, and its number
SIZES = (16, 16, 200, 200, 200, 1000, 1000, 1000, 4000, 24_000, 16)
BATCH, PAUSE_SECONDS = 40, 0.4
PREFETCH, ACKS_AT_ONCE = 40, 16
LIFE_SECONDS_MAX = 300  # should nobody be left to kill it


def body_of(publisher, number):
    return NAME.pack(publisher, number) * (SIZES[number % len(SIZES)] // NAME.size)


def publish(channel, record, serial, life):
    channel.call("confirm.select")
    for first in itertools.count(0, BATCH):
        with channel.connection.batch():
            for number in range(first, first + BATCH):
                channel.publish(QUEUES[number % len(QUEUES)], body_of(serial, number),
                                delivery_mode=2 if number % 4 else 1)
        equal(channel.confirms(BATCH, first + 1), ["ack"] * BATCH)
        os.pwrite(record, NAME.pack(serial, first + BATCH), 0)
        if not life.left():
            return
        time.sleep(PAUSE_SECONDS)


def consume(channel, record, _serial, life):
    """Its acks lag, so that it nearly always dies with messages in hand."""
    channel.qos(PREFETCH)
    for queue in QUEUES:
        channel.consume(queue)
    held = []
    while life.left():
        message = channel.delivery()
        equal(message.body, body_of(*NAME.unpack_from(message.body)))
        held.append(message.body[:NAME.size])
        if len(held) == ACKS_AT_ONCE:
            os.write(record, b"".join(held))
            channel.ack(message.delivery_tag, multiple=True)
            held.clear()


def main(role, host, port, path, serial):
    Deadline.default_seconds = 60
    record = os.open(path, os.O_WRONLY | os.O_CREAT | (os.O_APPEND if role == "consume" else 0))
    channel = Connection((host, int(port))).handshake().channel()
    {"publish": publish, "consume": consume}[role](channel, record, int(serial),
                                                   Deadline(LIFE_SECONDS_MAX))


if __name__ == "__main__":
    main(*sys.argv[1:])
