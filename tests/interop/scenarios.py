#!/usr/bin/python3
"""The scenarios in README.md, with pika: HOST PORT SCENARIO..."""

import sys

import pika

REPLY_TO = "amq.rabbitmq.reply-to"
CAPACITY = 1000
KEYS = ["quick.orange.fox", "quick.orange", "lazy.orange.cat", "lazy", "quick.orange.old.fox",
        "lazy.old.dog", "lazybones"]


def expect(what, got, wanted):
    if got != wanted:
        sys.exit(f"{what}: expected {wanted!r}, got {got!r}")


def confirming(connection):
    """On this channel, basic_publish waits for the confirm and raises unless it is an ack."""
    channel = connection.channel()
    channel.confirm_delivery()
    return channel


def declare(channel, arguments=None):
    return channel.queue_declare("", exclusive=True, arguments=arguments).method.queue


def ready(channel, queue):
    return channel.queue_declare(queue, passive=True).method.message_count


def consume(channel, queue, auto_ack):
    """Returns a function that waits for the next (method, properties, body)."""
    inbox = []
    channel.basic_consume(queue, lambda _, *delivery: inbox.append(delivery), auto_ack=auto_ack)

    def receive():
        while not inbox:
            channel.connection.process_data_events(time_limit=None)
        return inbox.pop(0)

    return receive


def work(connection, _peer):
    channel, worker = confirming(connection), connection.channel()
    queue = declare(channel)
    for body in "12345":
        channel.basic_publish("", queue, body)
    worker.basic_qos(prefetch_count=2)
    receive = consume(worker, queue, auto_ack=False)

    def take(wanted, redelivered=False):
        method, _, body = receive()
        expect("delivery", (body.decode(), method.redelivered), (wanted, redelivered))
        return method.delivery_tag

    first, second = take("1"), take("2")
    expect("ready beyond the prefetch", ready(channel, queue), 3)
    worker.basic_nack(first, requeue=True)
    worker.basic_ack(take("1", redelivered=True))
    for body in "345":
        worker.basic_ack(take(body))
    worker.basic_ack(second)
    worker.close()
    expect("ready at the end", ready(channel, queue), 0)


def topic(connection, _peer):
    channel = confirming(connection)
    star, hash_ = declare(channel), declare(channel)
    channel.exchange_declare("animals", "topic", auto_delete=True)
    channel.queue_bind(star, "animals", "*.orange.*")
    channel.queue_bind(hash_, "animals", "lazy.#")
    for key in KEYS:
        channel.basic_publish("animals", key, "")

    def drain(queue):
        methods = iter(lambda: channel.basic_get(queue, auto_ack=True)[0], None)
        return [method.routing_key for method in methods]

    expect("*.orange.*", drain(star), ["quick.orange.fox", "lazy.orange.cat"])
    expect("lazy.#", drain(hash_), ["lazy.orange.cat", "lazy", "lazy.old.dog"])


def rpc(connection, peer):
    client, server = connection.channel(), peer.channel()
    queue = declare(server)
    next_request = consume(server, queue, auto_ack=True)
    next_reply = consume(client, REPLY_TO, auto_ack=True)
    for call in "abc":
        client.basic_publish("", queue, call,
                             pika.BasicProperties(reply_to=REPLY_TO, correlation_id=f"id-{call}"))
        _, request, body = next_request()
        server.basic_publish("", request.reply_to, b"re " + body,
                             pika.BasicProperties(correlation_id=request.correlation_id))
        _, reply, body = next_reply()
        expect("reply", (reply.correlation_id, body.decode()), (f"id-{call}", f"re {call}"))


def confirms(connection, _peer):
    channel = confirming(connection)
    queue = declare(channel, {"x-max-length": CAPACITY, "x-overflow": "reject-publish"})
    for _ in range(CAPACITY):
        channel.basic_publish("", queue, "fits")
    try:
        channel.basic_publish("", queue, "overflows")
    except pika.exceptions.NackError:
        expect("ready", ready(channel, queue), CAPACITY)
    else:
        sys.exit("a publish to a full queue was acked")
    try:
        channel.basic_publish("", "nowhere", "lost", mandatory=True)
    except pika.exceptions.UnroutableError as error:
        expect("returns", [(message.method.reply_code, message.body) for message in error.messages],
               [(312, b"lost")])
    else:
        sys.exit("an unroutable publish was not returned")


def main(host, port, *names):
    scenarios = {"work": work, "topic": topic, "rpc": rpc, "confirms": confirms}
    address = pika.ConnectionParameters(host, int(port))
    with pika.BlockingConnection(address) as connection, pika.BlockingConnection(address) as peer:
        for name in names:
            scenarios[name](connection, peer)
            print(name, "passed", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
