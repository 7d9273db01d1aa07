#!/usr/bin/python3
"""A publisher or a worker, using pika. JavaClient.java takes the same arguments.

    HOST PORT QUEUE publish FIRST COUNT
    HOST PORT QUEUE consume auto|manual PREFETCH

Bodies are numbers. A worker prints "consuming", and "BODY fresh" or "BODY redelivered" for each
delivery. For each number N on stdin it acknowledges its N oldest deliveries. It exits when stdin
ends.
"""

import collections
import functools
import sys
import threading

import pika


def publish(channel, queue, first, count):
    channel.confirm_delivery()
    for number in range(first, first + count):
        channel.basic_publish("", queue, str(number))


def consume(channel, queue, auto_ack, prefetch):
    unacked = collections.deque()

    def on_delivery(_channel, method, _properties, body):
        unacked.append(method.delivery_tag)
        print(body.decode(), "redelivered" if method.redelivered else "fresh", flush=True)

    def acknowledge(count):
        for _ in range(count):
            channel.basic_ack(unacked.popleft())

    def read_stdin():
        for line in sys.stdin:
            channel.connection.add_callback_threadsafe(functools.partial(acknowledge, int(line)))
        channel.connection.add_callback_threadsafe(channel.stop_consuming)

    if prefetch:
        channel.basic_qos(prefetch_count=prefetch)
    channel.basic_consume(queue, on_delivery, auto_ack=auto_ack)
    print("consuming", flush=True)
    threading.Thread(target=read_stdin, daemon=True).start()
    channel.start_consuming()


def main(host, port, queue, role, *arguments):
    with pika.BlockingConnection(pika.ConnectionParameters(host, int(port))) as connection:
        channel = connection.channel()
        channel.queue_declare(queue)
        if role == "publish":
            publish(channel, queue, int(arguments[0]), int(arguments[1]))
        else:
            consume(channel, queue, arguments[0] == "auto", int(arguments[1]))


if __name__ == "__main__":
    main(*sys.argv[1:])
