"""Sends numbered messages through a queue as fast as Python can, and checks every byte delivered.

Nothing is parsed: with a fixed consumer tag, the exact bytes that the broker must send are known.
"""

import socket
from concurrent.futures import ThreadPoolExecutor

import wire
from checks import Deadline, Timeout, equal

BATCH = 1000
CONSUMER_TAG = "flood"
# for the message's number, which is both its body and its delivery tag
PLACEHOLDER = b"<number>"


def template(channel, method, **fields):
    """The frames of one message, split at the places where its number goes."""
    return (wire.method_frame(channel.number, method, **fields)
            + wire.header_frame(channel.number, len(PLACEHOLDER))
            + wire.frame(wire.BODY, channel.number, PLACEHOLDER)).split(PLACEHOLDER)


def batches(pieces, count):
    """Yields the last number in each batch, and the batch's bytes."""
    for first in range(1, count + 1, BATCH):
        numbers = range(first, min(first + BATCH, count + 1))
        yield numbers[-1], b"".join([number.to_bytes(8).join(pieces) for number in numbers])


def publish(channel, queue, count, seconds):
    sock = channel.connection.socket
    sock.settimeout(seconds)
    for _, data in batches(template(channel, "basic.publish", routing_key=queue), count):
        sock.sendall(data)


def consume(channel, queue, count, seconds):
    sock, deadline = channel.connection.socket, Deadline(seconds)
    pieces = template(channel, "basic.deliver", consumer_tag=CONSUMER_TAG,
                      delivery_tag=int.from_bytes(PLACEHOLDER), routing_key=queue)
    with sock.makefile("rb") as reader:
        for last, expected in batches(pieces, count):
            try:
                sock.settimeout(max(deadline.left(), 0.001))
                equal(reader.read(len(expected)), expected)
            except TimeoutError:
                raise Timeout(f"{count} messages", f"under {last} in {seconds} s") from None
            sock.sendall(wire.method_frame(channel.number, "basic.ack", delivery_tag=last,
                                           multiple=True))


def flood(publisher, consumer, queue, count, seconds):
    """Each of the two channels needs a connection of its own, without heartbeats."""
    consumer.declare(queue)
    consumer.consume(queue, consumer_tag=CONSUMER_TAG)
    with ThreadPoolExecutor(1) as pool:
        publishing = pool.submit(publish, publisher, queue, count, seconds)
        try:
            consume(consumer, queue, count, seconds)
        except BaseException:
            if publishing.done():
                publishing.result()
            else:
                publisher.connection.socket.shutdown(socket.SHUT_RDWR)
            raise
        publishing.result()
