"""Queues that are longer than memory. wirehare-perf checks the order of what it consumes."""

import time

from checks import equal, holds
from harness import case, numbered
from rig import wait_for
from stored import KIB, MIB, PERSISTENT, Site

# The files being written and made ready, and those that one more round of cleaning would take.
IDLE_BYTES_MAX = 96 * MIB
RESERVE_FILES = 4


class Backlog:
    """Several times the memory budget, in messages of 1 KiB."""

    def __init__(self, t, flag, budget_mib, times=8):
        self.count, self.sanitized = times * budget_mib * KIB, t.is_sanitized()
        self.budget = budget_mib * MIB
        self.site = Site(t, "--memory", self.budget)
        self.words = ["-u", "deep", "-s", KIB, "-C", self.count, "-c", 8000, "-q", 1000,
                      *(["-f", flag] if flag else [])]

    def fill(self):
        self.site.perf(*self.words, "--only", "publish")
        equal(self.site.broker.counts("deep"), (0, self.count))
        self.check_memory()

    def drain(self):
        equal(self.site.perf(*self.words, "--only", "consume")["checked"], self.count)
        self.site.broker.await_counts("deep", 0, 0)
        self.check_memory()

    def check_memory(self):
        peak = self.site.broker.process.figure("status", "VmHWM") * KIB
        holds(self.sanitized or peak < 2 * self.budget, "under twice the budget resident", peak)

    def await_space(self):
        most = IDLE_BYTES_MAX + RESERVE_FILES * self.budget // 16
        wait_for("the space in use", lambda: max(self.site.used_bytes(), most), most)


def two_gib(t, flag):
    return Backlog(t, flag, 32 if t.is_sanitized() else 256)


@case
def persistent_backlog_outgrows_memory_and_restarts_without_being_read(t):
    backlog = two_gib(t, "persistent")
    backlog.fill()
    backlog.site.restart("sigkill")
    equal(backlog.site.broker.counts("deep"), (0, backlog.count))
    read = backlog.site.broker.process.figure("io", "read_bytes")
    holds(read < 160 * MIB, "no more read than the tail of the log", read)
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
    backlog.site.perf(*backlog.words, "--only", "publish")
    holds(backlog.site.used_bytes() > 2 * IDLE_BYTES_MAX, "most of it on disk",
          backlog.site.used_bytes())
    equal(backlog.site.restart("sigkill").contents("deep"), [])
    backlog.await_space()


@case
def stuck_messages_pin_little(t):
    """One is left in each stretch of the log, either unacknowledged or in an idle queue."""
    backlog = Backlog(t, "persistent", 32)
    site, channel = backlog.site, backlog.site.channel()
    for queue in ("idle", "held"):
        channel.declare(queue, durable=True)
    bodies = [f"stuck {number}" for number in range(16)]
    for body in bodies:
        site.store("idle", [body])
        site.store("held", [body])
        channel.hold("held")
        site.perf("-u", "deep", "-f", "persistent", "-s", KIB, "-C", 16 * KIB, "-c", 8000,
                  "--only", "publish")
    channel.purge("deep")
    backlog.await_space()
    channel = site.restart("sigkill")
    equal([channel.contents("idle"), channel.contents("held")], [bodies, bodies])


@case
def backlog_in_many_queues_outgrows_memory(t):
    """Each message comes in a record of its own, and the index would fill the memory."""
    site, queues, rounds = Site(t, "--memory", "32M"), numbered(500), 800
    channel = site.channel()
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
    equal(site.restart("sigkill").contents(queues[-1]), ["\0" * 100] * rounds)


@case
def idle_queues_with_deadlines_are_not_loaded_beyond_the_budget(t):
    site = Site(t, "--memory", "32M")
    channel = site.channel()
    for queue in numbered(40):
        channel.declare(queue, {"x-message-ttl": 86_400_000}, durable=True)
        channel.bind(queue, "amq.fanout")
    site.store("", [bytes(2 * MIB)], exchange="amq.fanout")
    channel = site.restart("sigterm")
    wait_for("every front to be read",
             lambda: site.broker.process.figure("io", "read_bytes") >= 80 * MIB)
    site.store("0", ["not blocked"])
    holds(site.broker.status()["memory_used"] < 40 * MIB, "about the budget", site.broker.status())


@case
def what_a_consumer_gives_back_leaves_memory_again(t):
    backlog = Backlog(t, "persistent", 32, times=2)
    backlog.fill()
    broker, hoarder = backlog.site.broker, backlog.site.channel()
    hoarder.consume("deep")
    hoarder.deliveries(12_000)
    hoarder.connection.end("rst")
    wait_for("memory", lambda: broker.status()["memory_used"] < 8 * MIB)
    backlog.drain()


@case
def large_messages_that_expired_during_a_stop_are_dead_lettered_within_the_budget(t):
    site, queues = Site(t, "--memory", "32M"), numbered(12)
    channel = site.channel()
    channel.declare("dead", durable=True)
    for queue in queues:
        channel.declare(queue, {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"},
                        durable=True)
        channel.bind(queue, "amq.fanout")
    site.store("", [bytes(6 * MIB)], exchange="amq.fanout", expiration="1500")
    site.end("sigterm")
    time.sleep(1.5)
    site.start()
    site.broker.await_counts("dead", 0, len(queues))
    peak = site.broker.process.figure("status", "VmHWM") * KIB
    holds(t.is_sanitized() or peak < 80 * MIB, "a few of them in memory at a time", peak)
