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
from fixture import MIB, wait_for
from soak_client import MESSAGE_ID, QUEUES, body_of

MEMORY = 64 * MIB
ROLES = ["publish", "publish", "consume", "consume", "consume"]
SAMPLES = 90
# By how much the median of the last third of the run may exceed that of the second third. The first
# third is the warm-up. The disk may grow by one WAL segment.
GROWTH_MAX = {"resident": 2 * MIB, "memory_used": MIB, "disk_used": MEMORY // 16}
GROWTH_CHECK_SECONDS_MIN = 600


class Soak:
    def __init__(self, fixture, kills_per_second):
        self.fixture, self.kills_per_second = fixture, kills_per_second
        self.records = fixture.scratch_path("records")
        self.records.mkdir()
        self.broker = fixture.serve("af_packet", "--memory", MEMORY,
                                    "--data-dir", fixture.scratch_path("data"))
        self.client_ids = itertools.count()
        self.kills = self.confirmed = self.duplicates = 0
        self.samples = {name: [] for name in GROWTH_MAX}
        channel = self.channel()
        for queue in QUEUES:
            channel.declare(queue, durable=True)
        channel.connection.end("close")

    def channel(self):
        with self.broker.client.entered():
            return Connection(self.broker.address).handshake().channel()

    def spawn(self, role):
        client_id = next(self.client_ids)
        process = self.fixture.spawn(self.broker.client, sys.executable, "-BS",
                                     Path(soak_client.__file__), role, *self.broker.address,
                                     self.records / f"{client_id}.{role}", client_id)
        process.popen.stdin.close()
        return process

    def sample(self):
        status = self.broker.status()
        status["resident"] = self.broker.process.resident_bytes()
        for name, values in self.samples.items():
            values.append(status[name])

    def recorded_ids(self, role):
        for path in self.records.glob(f"*.{role}"):
            data = path.read_bytes()
            yield from MESSAGE_ID.iter_unpack(data[:len(data) - len(data) % MESSAGE_ID.size])

    def run(self, seconds):
        clients = [self.spawn(role) for role in ROLES]
        started, kill_order = time.monotonic(), []
        while (elapsed := time.monotonic() - started) < seconds:
            time.sleep(random.uniform(0, 2 / self.kills_per_second))
            # Every client is killed once before any is killed again, so that none reaches the end
            # of its lifetime.
            kill_order = kill_order or random.sample(range(len(ROLES)), len(ROLES))
            index = kill_order.pop()
            clients[index].crash()
            clients[index] = self.spawn(ROLES[index])
            self.kills += 1
            if len(self.samples["resident"]) <= SAMPLES * elapsed / seconds:
                self.sample()
        wait_for("a confirm and an ack",
                 lambda: all(any(self.recorded_ids(role)) for role in ("publish", "consume")))
        for client in clients:
            client.crash()

    def drain(self):
        wait_for("connections", lambda: self.broker.status()["connections"], 0)
        channel = self.channel()
        for queue in QUEUES:
            for message in channel.drain(queue):
                message_id = MESSAGE_ID.unpack_from(message.body)
                equal(message.body, body_of(*message_id))
                yield message_id
            self.broker.await_counts(queue, unacknowledged=0, ready=0)
        channel.connection.end("close")

    def check_messages(self):
        consumed = [*self.drain(), *self.recorded_ids("consume")]
        confirmed = {(publisher, number) for publisher, count in self.recorded_ids("publish")
                     for number in range(count)}
        self.confirmed, self.duplicates = len(confirmed), len(consumed) - len(set(consumed))
        equal(sorted(confirmed.difference(consumed)), [])

    def thirds(self, name):
        values = self.samples[name]
        return [values[len(values) * part // 3:len(values) * (part + 1) // 3] or values
                for part in range(3)]

    def check_growth(self):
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
