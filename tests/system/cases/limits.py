"""The limits that can be set, and the refusal beyond each."""

import socket

from checks import equal, has, holds
from fixture import BOTH_TRANSPORTS, MIB, MULTICORE
from harness import case


def nested(depth):
    table = {}
    for _ in range(depth):
        table = {"deeper": table}
    return table


@case(setup=["sockets", "af_packet"])
def message_size(t, setup):
    channel = t.channel(t.serve(setup, "--max-message-size", "10K"))
    channel.declare("work")
    channel.publish("work", bytes(10240))
    with channel.fails("PRECONDITION_FAILED", "basic.publish"):
        channel.publish("work", bytes(10241))
    equal(channel.connection.channel().ready("work"), 1)


@case
def message_size_follows_a_small_budget(t):
    channel = t.channel(t.serve("sockets", "--memory", "16M"))
    channel.declare("work")
    channel.publish("work", bytes(8 * MIB))
    equal(len(channel.get("work").body), 8 * MIB)
    with channel.fails("PRECONDITION_FAILED", "basic.publish"):
        channel.publish("work", bytes(8 * MIB + 1))
    result = t.attempt_start("--memory", "16M", "--max-message-size", "9M")
    holds(result.returncode == 2 and str(8 * MIB) in result.stderr, "a refusal", result.stderr)


@case(depth=[4, 100])
def table_depth(t, depth):
    broker = t.serve("sockets", "--max-table-depth", depth)
    channel = t.channel(broker)
    channel.declare("work", nested(depth))
    channel.publish("work", headers=nested(depth))
    equal(channel.get("work").properties["headers"], nested(depth))
    equal(broker.rows("list_queues", "arguments"), [{"arguments": nested(depth)}])
    with channel.connection.fails("FRAME_ERROR", "basic.publish"):
        channel.publish("work", headers=nested(depth + 1))
    channel = t.channel(broker)
    with channel.connection.fails("FRAME_ERROR", "queue.declare"):
        channel.declare("other", nested(depth + 1))


@case(setup=BOTH_TRANSPORTS)
def connections(t, setup):
    broker = t.serve(setup, "--max-connections", 3)
    admitted = [t.connect(broker) for _ in range(3)]
    extra = t.dial(broker)
    extra.greet()
    extra.login()
    extra.tune()
    with extra.fails("NOT_ALLOWED", "connection.open"):
        extra.open()
    extra.socket.close()
    admitted[0].end("close")
    t.channel(broker).declare("work")


@case(setup=["sockets", "af_xdp"])
def handshakes_that_never_end_keep_nobody_out(t, setup):
    broker = t.serve(setup, "--max-connections", 2)
    first = t.channel(broker)
    t.allow_many_sockets()
    with broker.client.entered():
        for _ in range(1100):
            t.enter_context(socket.create_connection(broker.address)).sendall(b"AMQP\0\0\x09\x01")
    broker.process.await_text("its place was needed")
    t.channel(broker).declare("work")
    equal(first.ready("work"), 0)


@case
def channels(t):
    connection = t.connect(t.serve("sockets", "--max-channels", 2))
    has(connection.offer, channel_max=2)
    connection.channel()
    connection.channel()
    with connection.fails("NOT_ALLOWED", "channel.open"):
        connection.channel()


@case
def queues_and_consumers(t):
    connection = t.connect(t.serve(MULTICORE, "--max-queues", 2, "--max-consumers", 2))
    owner, channel = connection.channel(), connection.channel()
    for queue in "ab":
        owner.declare(queue)
        owner.consume(queue)
    with channel.fails("PRECONDITION_FAILED", "queue.declare"):
        channel.declare("c")
    channel = connection.channel()
    with channel.fails("PRECONDITION_FAILED", "basic.consume"):
        channel.consume("a")
    channel = connection.channel()
    channel.delete("b")
    channel.declare("c")
    channel.consume("c")
