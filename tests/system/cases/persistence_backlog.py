"""Queues that are longer than memory. wirehare-perf checks the order of what it consumes."""

import time

from checks import equal, holds
from fixture import KIB, MIB, wait_for
from harness import case, numbered
from node import PERSISTENT, Node

# The current and the preallocated segments, and those that one more compaction would free.
IDLE_BYTES_MAX = 96 * MIB
RESERVE_SEGMENTS = 4


class Backlog:
    """A queue of several times the memory budget, in messages of 1 KiB."""

    def __init__(self, t, flag, budget_mib, times=8):
        self.count, self.sanitized = times * budget_mib * KIB, t.is_sanitized()
        self.budget = budget_mib * MIB
        self.node = Node(t, "--memory", self.budget)
        self.perf_args = ["-u", "deep", "-s", KIB, "-C", self.count, "-c", 8000, "-q", 1000,
                          *(["-f", flag] if flag else [])]

    def fill(self):
        self.node.perf(*self.perf_args, "--only", "publish")
        equal(self.node.broker.counts("deep"), (0, self.count))
        self.check_memory()

    def drain(self):
        equal(self.node.perf(*self.perf_args, "--only", "consume")["checked"], self.count)
        self.node.broker.await_counts("deep", 0, 0)
        self.check_memory()

    def check_memory(self):
        peak = self.node.broker.process.peak_resident_bytes()
        holds(self.sanitized or peak < 2 * self.budget, "under twice the budget resident", peak)

    def await_space(self):
        max_bytes = IDLE_BYTES_MAX + RESERVE_SEGMENTS * self.budget // 16
        wait_for("the space in use", lambda: max(self.node.used_bytes(), max_bytes), max_bytes)


def two_gib(t, flag):
    return Backlog(t, flag, 32 if t.is_sanitized() else 256)


@case
def persistent_backlog_outgrows_memory_and_restarts_without_being_read(t):
    backlog = two_gib(t, "persistent")
    backlog.fill()
    backlog.node.restart("sigkill")
    equal(backlog.node.broker.counts("deep"), (0, backlog.count))
    read = backlog.node.broker.process.proc_value("io", "read_bytes")
    holds(read < 160 * MIB, "no more read than the tail of the WAL", read)
    backlog.drain()
    backlog.await_space()


@case
def transient_backlog_outgrows_memory(t):
    backlog = two_gib(t, None)
    backlog.fill()
    backlog.drain()
    backlog.await_space()


@case
def transient_backlog_is_gone_after_a_crash_and_so_is_its_space(t):
    backlog = Backlog(t, "durable", 32)
    backlog.node.perf(*backlog.perf_args, "--only", "publish")
    holds(backlog.node.used_bytes() > 2 * IDLE_BYTES_MAX, "most of it on disk",
          backlog.node.used_bytes())
    equal(backlog.node.restart("sigkill").contents("deep"), [])
    backlog.await_space()


@case
def stuck_messages_pin_little(t):
    """Each stretch of the WAL keeps a live message, either unacknowledged or in an idle queue."""
    backlog = Backlog(t, "persistent", 32)
    node, channel = backlog.node, backlog.node.channel()
    for queue in ("idle", "held"):
        channel.declare(queue, durable=True)
    bodies = [f"stuck {number}" for number in range(16)]
    for body in bodies:
        node.store("idle", [body])
        node.store("held", [body])
        channel.hold("held")
        node.perf("-u", "deep", "-f", "persistent", "-s", KIB, "-C", 16 * KIB, "-c", 8000,
                  "--only", "publish")
    channel.purge("deep")
    backlog.await_space()
    channel = node.restart("sigkill")
    equal([channel.contents("idle"), channel.contents("held")], [bodies, bodies])


@case
def backlog_in_many_queues_outgrows_memory(t):
    """Each message comes in a record of its own, and the index would fill the memory."""
    node, queues, rounds = Node(t, "--memory", "32M"), numbered(500), 800
    channel = node.channel()
    for queue in queues:
        channel.declare(queue, durable=True)
    channel.call("confirm.select")
    with channel.connection.capture() as messages:
        for queue in queues:
            channel.publish(queue, bytes(100), **PERSISTENT)
    for done in range(rounds):
        channel.connection.write(bytes(messages))
        while channel.expect("basic.ack").delivery_tag < (done + 1) * len(queues):
            pass
    equal(node.restart("sigkill").contents(queues[-1]), ["\0" * 100] * rounds)


@case
def idle_queues_with_deadlines_are_not_loaded_beyond_the_budget(t):
    node = Node(t, "--memory", "32M")
    channel = node.channel()
    for queue in numbered(40):
        channel.declare(queue, {"x-message-ttl": 86_400_000}, durable=True)
        channel.bind(queue, "amq.fanout")
    node.store("", [bytes(2 * MIB)], exchange="amq.fanout")
    channel = node.restart("sigterm")
    wait_for("every head to be read",
             lambda: node.broker.process.proc_value("io", "read_bytes") >= 80 * MIB)
    node.store("0", ["not blocked"])
    holds(node.broker.status()["memory_used"] < 40 * MIB, "about the budget", node.broker.status())


@case
def requeued_messages_are_paged_out_again(t):
    backlog = Backlog(t, "persistent", 32, times=2)
    backlog.fill()
    broker, consumer = backlog.node.broker, backlog.node.channel()
    consumer.consume("deep")
    consumer.deliveries(12_000)
    consumer.connection.end("rst")
    wait_for("memory", lambda: broker.status()["memory_used"] < 8 * MIB)
    backlog.drain()


@case
def large_messages_that_expired_during_a_stop_are_dead_lettered_within_the_budget(t):
    node, queues = Node(t, "--memory", "32M"), numbered(12)
    channel = node.channel()
    channel.declare("dead", durable=True)
    for queue in queues:
        channel.declare(queue, {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"},
                        durable=True)
        channel.bind(queue, "amq.fanout")
    node.store("", [bytes(6 * MIB)], exchange="amq.fanout", expiration="1500")
    node.stop("sigterm")
    time.sleep(1.5)
    node.start()
    node.broker.await_counts("dead", 0, len(queues))
    peak = node.broker.process.peak_resident_bytes()
    holds(t.is_sanitized() or peak < 80 * MIB, "a few of them in memory at a time", peak)
