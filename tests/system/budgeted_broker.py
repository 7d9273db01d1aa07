"""Loads that would take many times the memory budget, and checks that the broker stays within it.

With WH_FULL_LOADS=1 set, the loads have the sizes that docs/reference/performance.md reports.
"""

import sys

from checks import equal, holds
from fixture import IS_FULL, MIB, MULTICORE, wait_for
from node import Node

OVERHEAD_BYTES = 8 * MIB  # on top of the budget and the idle process
WRITE_BYTES = MIB


def sized(small, full):
    return full if IS_FULL else small


class BudgetedBroker:
    """A broker with --memory set to `megabytes`. It has a data directory if `stores` is true."""

    def __init__(self, t, megabytes, *options, setup=MULTICORE, stores=True, directory=None):
        self.t, self.budget = t, megabytes * MIB
        options = ("--memory", f"{megabytes}M", *options)
        self.node = Node(t, *options, setup=setup, directory=directory) if stores else None
        self.broker = self.node.broker if stores else t.serve(setup, *options)
        self.idle_bytes = self.broker.process.resident_bytes()

    def channel(self):
        return self.node.channel() if self.node else self.t.channel(self.broker)

    def restart(self, how):
        self.check_peak()
        channel = self.node.restart(how)
        self.broker = self.node.broker
        return channel

    def total(self, column):
        return sum(row[column] for row in self.broker.rows("list_queues", column))

    def await_total(self, column, count):
        wait_for(f"the sum of {column}", lambda: self.total(column), count)

    def check_peak(self):
        """A sanitizer inflates the resident size, so there this checks the broker's own count."""
        peak = (self.broker.status()["memory_used"] if self.t.is_sanitized()
                else self.broker.process.peak_resident_bytes() - self.idle_bytes)
        if IS_FULL:
            print(f"{peak // MIB} of {self.budget // MIB} MiB at the peak", file=sys.stderr)
        holds(peak <= self.budget + OVERHEAD_BYTES, f"no more than {self.budget} bytes", peak)

    def check_never_blocked(self):
        self.check_peak()
        equal([line for line in self.broker.process.log().splitlines()
               if "publishers are blocked" in line or "have to wait" in line], [])


def declare_many(channel, count, arguments=None, exchange="amq.fanout", **flags):
    """Declares `count` queues that are bound to `exchange`, and returns their names."""
    names = [f"q{number}" for number in range(count)]
    for first in range(0, count, 1000):
        with channel.connection.batch():
            for name in names[first:first + 1000]:
                channel.send("queue.declare", queue=name, arguments=arguments or {}, no_wait=True,
                             **flags)
                channel.send("queue.bind", queue=name, exchange=exchange, no_wait=True)
        channel.ready(names[first])
    return names


def flood(channel, count, key, body, **options):
    """Publishes the same message many times, and returns once all are in their queues."""
    with channel.connection.capture() as message:
        channel.publish(key, body, **options)
    batch = max(WRITE_BYTES // len(message), 1)
    for first in range(0, count, batch):
        channel.connection.write(bytes(message) * min(batch, count - first))
    channel.qos(0)
