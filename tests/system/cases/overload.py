"""--memory bounds the size of the process, whatever clients make the broker hold."""

import contextlib
import select
import socket

import wire
from checks import Deadline, equal, has, holds
from client import Closed
from fixture import BOTH_TRANSPORTS, KIB, MIB, MULTICORE, wait_for
from harness import case
from flood import CONSUMER_TAG


class MemoryCheck:
    """Checks how much the process has grown, at its peak, since it was ready."""

    def __init__(self, t, broker):
        self.broker, self.start = broker, broker.process.resident_bytes()
        # A sanitizer inflates the resident size, so there only the broker's own count is checked.
        self.sanitized = t.is_sanitized()

    def check(self, max_bytes):
        used = self.broker.status()["memory_used"]
        holds(used <= max_bytes, f"at most {max_bytes} bytes in use", used)
        grown = self.broker.process.peak_resident_bytes() - self.start
        holds(self.sanitized or grown <= max_bytes, f"growth of at most {max_bytes} bytes", grown)


def frames_of(channel, queue, body):
    with channel.connection.capture() as frames:
        channel.publish(queue, body)
    return bytes(frames)


class Flooder:
    """Publishes endlessly, as fast as the broker reads, and never reads itself."""

    def __init__(self, channel, batches):
        self.socket, self.batches = channel.connection.socket, batches
        self.rest, self.count = b"", 0

    def push(self):
        if not self.rest:
            self.rest = memoryview(self.batches(self.count))
            self.count += 1
        with contextlib.suppress(BlockingIOError):
            self.rest = self.rest[self.socket.send(self.rest):]


def blocked_count(broker):
    return sum(row["state"] == "blocked" for row in broker.rows("list_connections", "state"))


def flood_until_blocked(broker, flooders):
    """Publishes until all flooders are blocked, and no socket takes another byte."""
    by_socket = {flooder.socket.fileno(): flooder for flooder in flooders}
    poller, deadline = select.poll(), Deadline(4 * Deadline.default_seconds)
    for descriptor in by_socket:
        poller.register(descriptor, select.POLLOUT)
    while (ready := poller.poll(200)) or blocked_count(broker) < len(flooders):
        holds(deadline.left(), "every publisher to be blocked", blocked_count(broker))
        for descriptor, _ in ready:
            by_socket[descriptor].push()


def small_buffers(channel):
    for buffer in (socket.SO_SNDBUF, socket.SO_RCVBUF):
        channel.connection.socket.setsockopt(socket.SOL_SOCKET, buffer, 32 * KIB)
    return channel


@case(load=[(MULTICORE, 1024, 128), ("af_packet", 1024, 128), ("sockets", 16, 24)])
def flood_grows_the_process_by_little_more_than_the_budget_and_drains_in_order(t, load):
    setup, size, budget = load[0], load[1], load[2] * MIB
    broker = t.serve(setup, "--memory", budget)
    memory, publisher, consumer = MemoryCheck(t, broker), t.channel(broker), t.channel(broker)
    publisher.declare("work")
    placeholder, batch = b"<number>".ljust(size, b"."), 1000
    sent = frames_of(publisher, "work", placeholder).split(placeholder[:8])
    delivered = (wire.method_frame(consumer.number, "basic.deliver", consumer_tag=CONSUMER_TAG,
                                   delivery_tag=int.from_bytes(placeholder[:8]), routing_key="work")
                 + wire.header_frame(consumer.number, size)
                 + wire.frame(wire.BODY, consumer.number, placeholder)).split(placeholder[:8])

    def batches(pieces):
        return lambda index: b"".join([number.to_bytes(8).join(pieces) for number in
                                       range(index * batch + 1, (index + 1) * batch + 1)])

    flooder = Flooder(publisher, batches(sent))
    flood_until_blocked(broker, [flooder])
    memory.check(budget * 5 // 4)
    used = broker.status()["memory_used"]
    holds(used > budget * 3 // 4, "most of the budget in use", used)

    consumer.send("basic.consume", queue="work", consumer_tag=CONSUMER_TAG, no_wait=True)
    sock, unread = consumer.connection.socket, bytearray()
    sock.settimeout(Deadline.default_seconds)
    for index in range(flooder.count):
        expected = batches(delivered)(index)
        while len(unread) < len(expected):
            while flooder.rest and not select.select([sock], [flooder.socket], [], 0.1)[0]:
                flooder.push()
            unread += sock.recv(MIB) or b"the end".ljust(len(expected))
        holds(unread[:len(expected)] == expected, "every message in order", index)
        del unread[:len(expected)]
        sock.sendall(wire.method_frame(consumer.number, "basic.ack",
                                       delivery_tag=(index + 1) * batch, multiple=True))
    broker.await_counts("work", 0, 0)
    memory.check(budget * 5 // 4)


@case(setup=BOTH_TRANSPORTS, size=[100, 4 * MIB])
def many_publishers_stay_within_the_budget(t, setup, size):
    """Each publisher could leave a TCP window of input waiting, or a half-received body."""
    broker = t.serve(setup, "--memory", "32M")
    memory = MemoryCheck(t, broker)
    channels = [small_buffers(t.channel(broker)) for _ in range(200)]
    channels[0].declare("work")
    frames = frames_of(channels[0], "work", bytes(size)) * (1 + 64 * KIB // size)
    flood_until_blocked(broker, [Flooder(channel, lambda _: frames) for channel in channels])
    memory.check(48 * MIB)


@case(setup=BOTH_TRANSPORTS)
def many_consumers_that_stop_reading_stay_within_the_budget(t, setup):
    broker = t.serve(setup, "--memory", "32M")
    memory, publisher = MemoryCheck(t, broker), t.channel(broker)
    publisher.declare("work")
    for _ in range(300):
        small_buffers(t.channel(broker)).consume("work")
    frames = frames_of(publisher, "work", bytes(4000)) * 50
    flood_until_blocked(broker, [Flooder(publisher, lambda _: frames)])
    memory.check(48 * MIB)


@case
def memory_that_one_core_has_freed_serves_another(t):
    broker = t.serve(MULTICORE, "--memory", "64M")
    memory, channel = MemoryCheck(t, broker), t.channel(broker)
    for queue in "abc":
        channel.declare(queue)
    for queue in "abc":
        channel.connection.write(frames_of(channel, queue, bytes(4000)) * 11_000)
        equal(channel.purge(queue), 11_000)
    memory.check(80 * MIB)


@case(setup=BOTH_TRANSPORTS)
def unfinished_message_delays_no_small_one_and_gives_way_to_a_large_one(t, setup):
    broker = t.serve(setup, "--memory", "32M")
    idler, publisher = t.channel(broker), t.channel(broker)
    publisher.declare("work")
    idler.connection.write(frames_of(idler, "work", bytes(16 * MIB))[:MIB])
    wait_for("the reservation", lambda: broker.status()["memory_used"] > 16 * MIB)
    publisher.call("confirm.select")
    publisher.publish("work", bytes(100 * KIB))
    equal(publisher.confirms(1), ["ack"])
    equal(list(publisher.connection.inbox), [])

    publisher.publish("work", bytes(8 * MIB))
    equal(publisher.confirms(1, first=2), ["ack"])
    has(idler.connection.await_close(), reply_code=506)
    equal(publisher.ready("work"), 2)


@case(setup=BOTH_TRANSPORTS)
def clients_that_send_slowly_or_never_finish_cost_little_and_delay_nobody(t, setup):
    broker = t.serve(setup, "--memory", "32M")
    worker = t.channel(broker)
    worker.declare("work")
    worker.declare("slow")
    worker.call("confirm.select")
    before = broker.status()["memory_used"]
    with broker.client.entered():
        for _ in range(100):
            t.enter_context(socket.create_connection(broker.address)).sendall(b"AMQP")
    slow_clients = [t.channel(broker) for _ in range(50)]
    frames = frames_of(slow_clients[0], "slow", bytes(40))
    for at in range(len(frames)):
        for client in slow_clients:
            client.connection.write(frames[at:at + 1])
        worker.publish("work")
        equal(worker.confirms(1, first=at + 1), ["ack"])
    worker.await_ready("slow", len(slow_clients))
    grown = broker.status()["memory_used"] - before
    holds(grown < 150 * 8 * KIB, "under 8 KiB for each", grown)


@case
def holes_between_messages_are_given_back(t):
    broker = t.serve("sockets", "--memory", "64M")
    memory, channel = MemoryCheck(t, broker), t.channel(broker)
    for queue in ("many", "few"):
        channel.declare(queue)
    body = bytes(16_000)
    frames = frames_of(channel, "many", body) * 15 + frames_of(channel, "few", body)
    channel.connection.write(frames * 190)
    channel.purge("many")
    channel.publish_all("many", [bytes(MIB)] * 44)
    equal(channel.ready("many"), 44)
    memory.check(80 * MIB)


@case
def transactions_that_fill_the_budget_do_not_wait_for_each_other(t):
    broker = t.serve("sockets", "--memory", "64M")
    channels, committed = [t.channel(broker) for _ in range(6)], 0
    for channel in channels:
        channel.declare("work")
        channel.call("tx.select")
        channel.publish_all("work", [bytes(2900 * KIB)] * 3)
        channel.ready("work")
    for channel in channels:
        channel.publish("work", bytes(6 * MIB))
        channel.call("tx.commit")
        committed += channel.purge("work")
    equal(committed, 24)


@case
def body_that_fits_does_not_wait_behind_one_that_does_not(t):
    broker = t.serve("sockets", "--memory", "64M")
    owner, larger, smaller = (t.channel(broker) for _ in range(3))
    for queue, count in (("stays", 30), ("goes", 20)):
        owner.declare(queue)
        owner.publish_all(queue, [bytes(MIB)] * count)
    equal(owner.ready("goes"), 20)
    frames = frames_of(smaller, "goes", bytes(9 * MIB))
    for channel, start in ((larger, frames_of(larger, "goes", bytes(30 * MIB))), (smaller, frames)):
        channel.connection.write(start[:KIB])
        channel.connection.expect("connection.blocked")
    owner.purge("goes")
    smaller.connection.expect("connection.unblocked")
    smaller.connection.write(frames[KIB:])
    owner.await_ready("goes", 1)


@case
def blocked_client_that_closes_gives_back_what_it_held(t):
    broker = t.serve("sockets", "--memory", "16M")
    client, others = t.channel(broker), [small_buffers(t.channel(broker)) for _ in range(8)]
    client.declare("work")
    client.publish("work", "held")
    client.hold("work")
    frames = frames_of(client, "work", bytes(1000)) * 100
    flood_until_blocked(broker, [Flooder(channel, lambda _: frames) for channel in others])
    client.connection.write(frames[:len(frames) // 5])
    client.connection.expect("connection.blocked")
    client.connection.end("fin")
    wait_for("the requeue", lambda: broker.counts("work")[0], 0)


@case
def connections_are_refused_before_their_records_take_the_budget(t):
    broker = t.serve("sockets", "--memory", "16M")
    t.allow_many_sockets()
    for _ in range(2000):
        connection = t.dial(broker)
        connection.greet()
        connection.login(client_properties={"padding": "x" * 7000})
        connection.tune()
        try:
            connection.open()
        except Closed:
            break
    has(connection.await_close(), reply_code=506)
    holds(broker.status()["memory_used"] < 12 * MIB, "room left", broker.status()["memory_used"])
