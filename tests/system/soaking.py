"""A broker on DPDK with a store, under a steady load from clients that are killed at random."""

import itertools
import random
import statistics
import sys
import time
from pathlib import Path

import soak_client
from checks import equal, holds
from client import Connection
from rig import wait_for
from soak_client import NAME, QUEUES, body_of

MIB = 1 << 20
MEMORY = 64 * MIB
ROLES = ["publish", "publish", "consume", "consume", "consume"]
SAMPLES = 90
# By how much the median of the last third may exceed that of the second. The first is the warm-up.
# The disk's share is one log file.
GROWTH_MAX = {"resident": 2 * MIB, "memory_used": MIB, "disk_used": MEMORY // 16}
JUDGED_FROM_SECONDS = 600


class Soak:
    def __init__(self, rig, kills_per_second):
        self.rig, self.kills_per_second = rig, kills_per_second
        self.records = rig.scratch_path("records")
        self.records.mkdir()
        self.broker = rig.serve("af_packet", "--memory", MEMORY,
                                "--data-dir", rig.scratch_path("data"))
        self.serials = itertools.count()
        self.kills = self.confirmed = self.repeated = 0
        self.samples = {name: [] for name in GROWTH_MAX}
        channel = self.channel()
        for queue in QUEUES:
            channel.declare(queue, durable=True)
        channel.connection.end("close")

    def channel(self):
        with self.broker.client.entered():
            return Connection(self.broker.address).handshake().channel()

    def spawn(self, role):
        serial = next(self.serials)
        process = self.rig.spawn(self.broker.client, sys.executable, "-BS",
                                 Path(soak_client.__file__), role, *self.broker.address,
                                 self.records / f"{serial}.{role}", serial)
        process.popen.stdin.close()
        return process

    def sample(self):
        status = self.broker.status()
        status["resident"] = self.broker.process.figure("status", "VmRSS") << 10
        for name, values in self.samples.items():
            values.append(status[name])

    def names(self, role):
        for path in self.records.glob(f"*.{role}"):
            data = path.read_bytes()
            yield from NAME.iter_unpack(data[:len(data) - len(data) % NAME.size])

    def run(self, seconds):
        clients = [self.spawn(role) for role in ROLES]
        started, victims = time.monotonic(), []
        while (elapsed := time.monotonic() - started) < seconds:
            time.sleep(random.uniform(0, 2 / self.kills_per_second))
            # In rounds, so that none outlives its own limit.
            victims = victims or random.sample(range(len(ROLES)), len(ROLES))
            victim = victims.pop()
            clients[victim].crash()
            clients[victim] = self.spawn(ROLES[victim])
            self.kills += 1
            if len(self.samples["resident"]) <= SAMPLES * elapsed / seconds:
                self.sample()
        wait_for("a confirm and an ack",
                 lambda: all(any(self.names(role)) for role in ("publish", "consume")))
        for client in clients:
            client.crash()

    def drain(self):
        wait_for("connections", lambda: self.broker.status()["connections"], 0)
        channel = self.channel()
        for queue in QUEUES:
            for message in channel.drain(queue):
                name = NAME.unpack_from(message.body)
                equal(message.body, body_of(*name))
                yield name
            self.broker.await_counts(queue, unacknowledged=0, ready=0)
        channel.connection.end("close")

    def check_messages(self):
        consumed = [*self.drain(), *self.names("consume")]
        confirmed = {(publisher, number) for publisher, count in self.names("publish")
                     for number in range(count)}
        self.confirmed, self.repeated = len(confirmed), len(consumed) - len(set(consumed))
        equal(sorted(confirmed.difference(consumed)), [])

    def thirds(self, name):
        values = self.samples[name]
        return [values[len(values) * part // 3:len(values) * (part + 1) // 3] or values
                for part in range(3)]

    def check_flatness(self):
        for name, allowed in GROWTH_MAX.items():
            _, second, last = map(statistics.median, self.thirds(name))
            holds(last - second <= allowed, f"{name} to grow by at most {allowed}", last - second)

    def table(self):
        yield f"{'MiB, median (peak)':<20}" + "".join(
            f"{title:>18}" for title in ("first third", "second third", "last third"))
        for name in self.samples:
            yield f"{name:<20}" + "".join(
                f"{f'{statistics.median(part) / MIB:.2f} ({max(part) / MIB:.2f})':>18}"
                for part in self.thirds(name))
