#!/usr/bin/python3
"""The scenarios in README.md, with aioamqp: HOST PORT SCENARIO..."""

import asyncio
import sys

import aioamqp

REPLY_TO = "amq.rabbitmq.reply-to"
CAPACITY = 1000
KEYS = ["quick.orange.fox", "quick.orange", "lazy.orange.cat", "lazy", "quick.orange.old.fox",
        "lazy.old.dog", "lazybones"]


def expect(what, got, wanted):
    if got != wanted:
        sys.exit(f"{what}: expected {wanted!r}, got {got!r}")


class Inbox(asyncio.Queue):
    """Holds the (body, envelope, properties) of deliveries or returns."""

    async def accept(self, _channel, *message):
        self.put_nowait(message)


async def confirming(connection, **options):
    """On this channel, publish waits for the confirm and raises unless it is an ack."""
    channel = await connection.channel(**options)
    await channel.confirm_select()
    return channel


async def declare(channel, arguments=None):
    return (await channel.queue_declare(exclusive=True, arguments=arguments))["queue"]


async def ready(channel, queue):
    return (await channel.queue_declare(queue, passive=True))["message_count"]


async def consume(channel, queue, no_ack):
    inbox = Inbox()
    await channel.basic_consume(inbox.accept, queue, no_ack=no_ack)
    return inbox


async def drain(channel, queue):
    keys = []
    while True:
        try:
            keys.append((await channel.basic_get(queue, no_ack=True))["routing_key"])
        except aioamqp.EmptyQueue:
            return keys


async def work(connection, _peer):
    channel, worker = await confirming(connection), await connection.channel()
    queue = await declare(channel)
    for body in "12345":
        await channel.publish(body.encode(), "", queue)
    await worker.basic_qos(prefetch_count=2)
    inbox = await consume(worker, queue, no_ack=False)

    async def take(wanted, redelivered=False):
        body, envelope, _ = await inbox.get()
        expect("delivery", (body.decode(), envelope.is_redeliver), (wanted, redelivered))
        return envelope.delivery_tag

    first, second = await take("1"), await take("2")
    expect("ready beyond the prefetch", await ready(channel, queue), 3)
    await worker.basic_client_nack(first, requeue=True)
    await worker.basic_client_ack(await take("1", redelivered=True))
    for body in "345":
        await worker.basic_client_ack(await take(body))
    await worker.basic_client_ack(second)
    await worker.close()
    expect("ready at the end", await ready(channel, queue), 0)


async def topic(connection, _peer):
    channel = await confirming(connection)
    star, hash_ = await declare(channel), await declare(channel)
    await channel.exchange_declare("animals", "topic", auto_delete=True)
    await channel.queue_bind(star, "animals", "*.orange.*")
    await channel.queue_bind(hash_, "animals", "lazy.#")
    for key in KEYS:
        await channel.publish(b"animal", "animals", key)
    expect("*.orange.*", await drain(channel, star), ["quick.orange.fox", "lazy.orange.cat"])
    expect("lazy.#", await drain(channel, hash_), ["lazy.orange.cat", "lazy", "lazy.old.dog"])


async def rpc(connection, peer):
    client, server = await connection.channel(), await peer.channel()
    queue = await declare(server)
    requests = await consume(server, queue, no_ack=True)
    replies = await consume(client, REPLY_TO, no_ack=True)
    for call in "abc":
        await client.publish(call.encode(), "", queue,
                             {"reply_to": REPLY_TO, "correlation_id": f"id-{call}"})
        body, _, request = await requests.get()
        await server.publish(b"re " + body, "", request.reply_to,
                             {"correlation_id": request.correlation_id})
        body, _, reply = await replies.get()
        expect("reply", (reply.correlation_id, body.decode()), (f"id-{call}", f"re {call}"))


async def confirms(connection, _peer):
    returns = Inbox()
    channel = await confirming(connection, return_callback=returns.accept)
    queue = await declare(channel, {"x-max-length": CAPACITY, "x-overflow": "reject-publish"})
    # One at a time, because aioamqp takes a multiple ack for an ack of its last publish alone.
    for _ in range(CAPACITY):
        await channel.publish(b"fits", "", queue)
    try:
        await channel.publish(b"overflows", "", queue)
    except aioamqp.PublishFailed:
        expect("ready", await ready(channel, queue), CAPACITY)
    else:
        sys.exit("a publish to a full queue was acked")
    await channel.publish(b"lost", "", "nowhere", mandatory=True)
    expect("returns before the ack", returns.qsize(), 1)
    body, envelope, _ = returns.get_nowait()
    expect("return", (envelope.reply_code, body), (312, b"lost"))


async def main(host, port, *names):
    scenarios = {"work": work, "topic": topic, "rpc": rpc, "confirms": confirms}
    connections = [(await aioamqp.connect(host, int(port)))[1] for _ in range(2)]
    for name in names:
        await scenarios[name](*connections)
        print(name, "passed", flush=True)
    for connection in connections:
        await connection.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
