"""Clients that flood, stall or misbehave, and how they affect other clients."""

import socket
import struct

import wire
from checks import equal, has, holds
from delivery_helpers import purge_until
from fixture import MIB, MULTICORE, wait_for
from harness import case, numbered, texts
from publishers import BODY_BYTES, publish_until_blocked

TRANSPORTS = [MULTICORE, "af_xdp", "af_packet"]


def state_of(broker, connection):
    port = connection.socket.getsockname()[1]
    return [row["state"] for row in broker.rows("list_connections", "peer_port", "state")
            if row["peer_port"] == port]


@case(setup=TRANSPORTS)
def full_memory_blocks_publishers_until_consumers_have_drained_it(t, setup):
    broker = t.serve(setup, "--memory", "16M")
    publisher, worker = t.channel(broker), t.channel(broker)
    publisher.declare("full")
    publisher.call("confirm.select")
    sent, _ = publish_until_blocked(publisher, "full")
    holds(12 * MIB < sent * BODY_BYTES < 16 * MIB, "most of the budget in use", f"{sent} messages")
    wait_for("the state", lambda: state_of(broker, publisher.connection), ["blocked"])

    worker.consume("full", no_ack=True)
    equal([text.rstrip() for text in texts(worker.deliveries(sent))], numbered(sent))
    publisher.connection.expect("connection.unblocked")
    has(publisher.expect("basic.ack"), delivery_tag=sent)


@case(setup=TRANSPORTS)
def consumer_that_stops_reading_takes_little_and_delays_nobody(t, setup):
    broker = t.serve(setup)
    publisher, stalled, worker = (t.channel(broker) for _ in range(3))
    publisher.declare("work")
    stalled.connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    stalled.consume("work")
    publisher.call("confirm.select")
    publisher.publish_all("work", [bytes(4000)] * 5000)
    publisher.confirms(5000)
    held, ready = broker.counts("work")
    holds(held + ready == 5000 and ready > 3000, "most of 5000 still ready", (held, ready))

    worker.consume("work", no_ack=True)
    worker.deliveries(3000)
    stalled.connection.end("rst")
    worker.deliveries(2000)
    broker.await_counts("work", 0, 0)


@case
def announcing_a_large_body_blocks_nobody(t):
    broker = t.serve("sockets", "--memory", "16M")
    idler, publisher = t.channel(broker), t.channel(broker)
    publisher.declare("work")
    idler.connection.write(wire.method_frame(idler.number, "basic.publish", routing_key="work")
                           + wire.header_frame(idler.number, 8 * MIB))
    idler.connection.channel()
    publisher.call("confirm.select")
    for number in range(1, 4):
        publisher.publish("work")
        equal(publisher.confirms(1, first=number), ["ack"])


@case
def unfinished_bodies_are_bounded_for_each_connection(t):
    connection = t.connect(t.serve("sockets"))
    channels = [connection.channel() for _ in range(3)]
    with connection.fails("RESOURCE_ERROR", "basic.publish"):
        for channel in channels:
            connection.write(wire.method_frame(channel.number, "basic.publish")
                             + wire.header_frame(channel.number, 100 * MIB))


@case
def message_beyond_the_size_limit_closes_only_its_channel(t):
    channel = t.channel(t.serve("sockets"))
    with channel.fails("PRECONDITION_FAILED", "basic.publish"):
        channel.connection.write(wire.method_frame(channel.number, "basic.publish")
                                 + wire.header_frame(channel.number, 128 * MIB + 1)
                                 + wire.frame(wire.BODY, channel.number, b"ignored"))


PUBLISH = wire.method_frame(1, "basic.publish")
DEEP = {}
for _ in range(40):
    DEEP = {"deeper": DEEP}
BAD_FRAMES = [
    ("FRAME_ERROR", wire.frame(wire.METHOD, 1, b"a")),
    ("FRAME_ERROR", wire.frame(wire.METHOD, 1, struct.pack(">HH", 60, 999))),
    ("FRAME_ERROR", wire.frame(wire.METHOD, 1, wire.method_payload("basic.publish") + b"x")),
    ("FRAME_ERROR", wire.frame(wire.METHOD, 1, wire.method_payload("basic.ack") + b"x")),
    ("FRAME_ERROR", wire.method_frame(1, "queue.declare", queue=b"a\xffb")),
    ("FRAME_ERROR", wire.method_frame(1, "queue.declare", arguments=DEEP)),
    ("FRAME_ERROR", wire.frame(wire.HEARTBEAT, 0, b"x")),
    ("FRAME_ERROR", PUBLISH + wire.frame(wire.HEADER, 1, b"abc")),
    ("FRAME_ERROR", PUBLISH + wire.frame(wire.HEADER, 1, struct.pack(">HHQH", 60, 0, 0, 0x8000))),
    ("FRAME_ERROR", PUBLISH + wire.header_frame(1, 2) + wire.frame(wire.BODY, 1, b"long")),
    ("FRAME_ERROR", PUBLISH + wire.header_frame(1, 2) + wire.frame(wire.BODY, 1, b"ok", end=0)),
    ("UNEXPECTED_FRAME", wire.frame(wire.HEARTBEAT, 1)),
    ("UNEXPECTED_FRAME", wire.header_frame(0, 1)),
    ("UNEXPECTED_FRAME", wire.frame(wire.BODY, 7, b"x")),
    ("COMMAND_INVALID", wire.method_frame(1, "basic.qos-ok")),
    ("CHANNEL_ERROR", wire.method_frame(0, "connection.open", virtual_host="/")),
    ("NOT_IMPLEMENTED", wire.method_frame(1, "channel.flow", active=False)),
    ("NOT_IMPLEMENTED", wire.method_frame(1, "basic.qos", prefetch_size=5)),
    ("NOT_IMPLEMENTED", wire.method_frame(1, "basic.recover", requeue=False)),
    ("NOT_IMPLEMENTED", wire.method_frame(1, "basic.publish", immediate=True)),
]


@case(setup=TRANSPORTS)
def bad_frames_close_their_connection_and_requeue_what_it_held(t, setup):
    broker = t.serve(setup)
    bystander = t.channel(broker)
    bystander.declare("work")
    bystander.publish("work", "held")
    for error, frames in BAD_FRAMES:
        bystander.await_ready("work", 1)
        offender = t.channel(broker)
        offender.hold("work")
        with offender.connection.fails(error):
            offender.connection.write(frames)
    has(bystander.get("work"), body=b"held", redelivered=True)


def memory_used(broker):
    return broker.status()["memory_used"]


@case
def transaction_that_is_open_when_memory_runs_short_still_reaches_its_commit(t):
    broker = t.serve(MULTICORE, "--memory", "64M")
    channel, other = t.channel(broker), t.channel(broker)
    channel.declare("work")
    channel.call("tx.select")
    channel.publish("work", bytes(BODY_BYTES))
    other.call("confirm.select")
    sent, _ = publish_until_blocked(other, "work")
    channel.publish_all("work", [bytes(BODY_BYTES)] * 40)
    channel.call("tx.commit")
    equal(channel.ready("work"), sent - 1 + 41)


@case
def transaction_is_refused_beyond_a_quarter_of_the_budget(t):
    channel = t.channel(t.serve(MULTICORE, "--memory", "16M"))
    channel.declare("work")
    channel.call("tx.select")
    with channel.fails("PRECONDITION_FAILED", "basic.publish"):
        channel.publish_all("work", [bytes(MIB)] * 5)


def small_broker(t):
    """With one thread, the control role notices at once that the budget is exceeded."""
    broker = t.serve("sockets", "--memory", "16M")
    return broker, t.channel(broker)


@case
def expiry_waits_when_its_dead_letters_would_exhaust_memory_and_loses_none(t):
    broker, channel = small_broker(t)
    targets, count = numbered(10), 30_000
    for queue in targets:
        channel.declare(queue)
        channel.bind(queue, "amq.fanout")
    channel.declare("delay", {"x-message-ttl": 1000, "x-dead-letter-exchange": "amq.fanout"})
    with channel.connection.capture() as message:
        channel.publish("delay")
    channel.connection.write(bytes(message) * count)
    broker.process.await_text("dead letters wait for room")

    def purge(queue):
        holds(memory_used(broker) < 17 * MIB, "the budget, of 90 MB", memory_used(broker))
        return broker.purge(queue)

    purge_until(purge, targets, count * len(targets))


@case
def queues_that_overflow_into_each_other_do_not_take_the_broker_down(t):
    broker, channel = small_broker(t)
    for queue in numbered(12):
        channel.declare(queue, {"x-max-length": 0, "x-dead-letter-exchange": "amq.fanout"})
        channel.bind(queue, "amq.fanout")
    channel.publish("", "x", "amq.fanout")
    broker.process.await_text("dead letters wait for room")
    for queue in numbered(12):
        holds(memory_used(broker) < 17 * MIB, "the budget", memory_used(broker))
        broker.ctl("delete_queue", queue)
    wait_for("memory", lambda: memory_used(broker) < 16 * MIB)


@case
def bindings_are_refused_before_they_take_all_memory(t):
    _, channel = small_broker(t)
    channel.declare("bound")
    with channel.fails("PRECONDITION_FAILED", "queue.bind"):
        channel.bind("bound", "amq.headers", arguments=dict.fromkeys(numbered(65), 1))
    with channel.connection.fails("RESOURCE_ERROR", "queue.bind"):
        for number in numbered(3000):
            channel.bind("bound", "amq.topic", number + "." * 248)


@case
def client_that_hangs_with_replies_unread_misses_its_heartbeats(t):
    broker = t.serve("sockets")
    channel = t.channel(broker)
    channel.declare("work")
    channel.publish("work", bytes(30 * MIB))
    channel.await_ready("work", 1)
    t.channel(broker, heartbeat=1).send("basic.get", queue="work")
    broker.process.await_word("heartbeats")
    broker.await_counts("work", 0, 1)
