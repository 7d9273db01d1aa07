"""How long a client waits for its next confirm after the primary of a cluster is lost."""

import contextlib
import importlib
import itertools
import random
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Callable, ContextManager, Iterator, NamedTuple

from cluster import Cluster, ClusterNode
from clusters import TITLES, prepare_cluster, start_node, target_of
from fixture import TIMEOUT_SECONDS, Fixture, FixtureError
from runs import print_note, print_table
from scenarios import BACKGROUND, BACKGROUND_RATE, FAILOVER_QUEUE, FILL
from targets import cpus
from volume import Volume

# The conformance suite's client, which has no type hints.
amqp, checks = importlib.import_module("client"), importlib.import_module("checks")

SILENCE_SECONDS, GREETING_SECONDS, FIRST_CONFIRM_SECONDS, RETRY_SECONDS = 0.1, 0.05, 1, 0.005
# The primary renews its lease at this interval, so a fault comes at a random time within one.
RENEWAL_SECONDS = 0.5

METHOD = f"""
Each fault comes under a load of {BACKGROUND_RATE:,} persistent 1 KiB messages a second. The clock
starts before the signal is sent, wirehare-ctl is started or the first link is cut. It stops when
the new primary confirms a message. The client publishes one at a time, and leaves its connection
when that is closed or has been silent for {SILENCE_SECONDS} s. It then tries the addresses in turn,
{1000 * RETRY_SECONDS:g} ms apart, and gives each {1000 * GREETING_SECONDS:g} ms to accept the
connection and as long to greet it."""


class EagerClient:
    """Publishes persistent messages one at a time, and never waits for a timeout of TCP."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.confirmed = cluster, 0
        self._addresses = itertools.cycle([node.address for node in cluster.nodes])
        self._channel: Any = None
        self._connection: Any = None

    def close(self) -> None:
        if self._connection:
            self._connection.end("rst")
        self._connection = self._channel = None

    def _await_input(self, seconds: float) -> None:
        if not self._connection.read(checks.Deadline(seconds)):
            raise socket.timeout()

    def _connect(self) -> None:
        with self.cluster.client.entered():
            self._connection = amqp.Connection(next(self._addresses), GREETING_SECONDS)
        self._connection.write(amqp.wire.PROTOCOL_HEADER)
        self._await_input(GREETING_SECONDS)
        self._connection.expect("connection.start")
        self._connection.login()
        self._connection.tune()
        self._connection.open()
        self._channel = self._connection.channel()
        self._channel.call("confirm.select")

    def _publish(self, patience_seconds: float) -> None:
        self._channel.publish(FAILOVER_QUEUE, bytes(16), delivery_mode=2)
        self._await_input(patience_seconds)
        self._channel.expect("basic.ack")
        self.confirmed += 1

    def confirm(self) -> bool:
        """Waits until one more message is confirmed. Returns whether that took a new connection."""
        lost = (amqp.Closed, amqp.Disconnected, checks.Timeout, socket.timeout)
        if self._channel:
            with contextlib.suppress(*lost):
                self._publish(SILENCE_SECONDS)
                return False
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            self.close()
            with contextlib.suppress(*lost):
                self._connect()
                self._publish(FIRST_CONFIRM_SECONDS)
                return True
            time.sleep(RETRY_SECONDS)
        raise FixtureError(f"no node confirmed a message for {TIMEOUT_SECONDS:g} s")


def _start(node: ClusterNode) -> None:
    """All nodes are placed alike, since each may become the primary."""
    start_node(node, cpus()[1], cpus())


# Each fault begins on entering its block, and is repaired on leaving it.

@contextlib.contextmanager
def _killed(primary: ClusterNode) -> Iterator[None]:
    primary.broker.process.popen.kill()
    yield
    primary.kill()
    _start(primary)


@contextlib.contextmanager
def _switched_over(primary: ClusterNode) -> Iterator[None]:
    successor = primary.cluster.others(primary)[0]
    with subprocess.Popen([*map(str, primary.broker.ctl_command), "switchover", successor.name],
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as ctl:
        yield
        output, _ = ctl.communicate()
    if ctl.returncode != 0:
        raise FixtureError(f"the switchover failed: {output}")


@contextlib.contextmanager
def _paused(primary: ClusterNode) -> Iterator[None]:
    primary.pause()
    yield
    primary.resume()


@contextlib.contextmanager
def _cut_off(primary: ClusterNode) -> Iterator[None]:
    assert primary.cluster.network
    primary.isolate()
    primary.set_client_link("down")
    yield
    primary.set_client_link("up")
    primary.cluster.network.heal()


class Fault(NamedTuple):
    title: str
    target_seconds: int
    during: Callable[[ClusterNode], ContextManager[None]]


FAULTS = {
    "killed": Fault("SIGKILL", 1, _killed),
    "switchover": Fault("Switchover", 1, _switched_over),
    "paused": Fault("SIGSTOP", 4, _paused),
    "cut_off": Fault("All links cut", 4, _cut_off),
}


@contextlib.contextmanager
def _background_load(primary: ClusterNode) -> Iterator[None]:
    """The load does not reconnect. It leaves its queue behind, so each has a new one."""
    queue = f"load-{primary.status()['epoch']}"
    with target_of(primary).start_load(f"{BACKGROUND} --queue {queue}") as load:
        assert load.stderr
        try:
            if not (line := load.stderr.readline()).startswith("time"):
                raise FixtureError(f"the background load failed: {line}")
            time.sleep(random.uniform(0, RENEWAL_SECONDS))
            yield
        finally:
            load.kill()


def _outage_seconds(client: EagerClient, fault: Fault) -> float:
    cluster = client.cluster
    primary = cluster.settled()
    with _background_load(primary):
        client.confirm()
        began = time.monotonic()
        with fault.during(primary):
            # The old primary can still confirm until the fault has taken effect.
            while (seconds := _reconnected_at(client) - began) < TIMEOUT_SECONDS:
                if cluster.serving(cluster.others(primary))[0]:
                    break
            else:
                raise FixtureError(f"{fault.title}: no other node took over")
    client.close()
    cluster.settled()
    print(f"  {seconds:6.2f} s to a confirm, {time.monotonic() - began:5.1f} s to three copies"
          f"  {fault.title}", file=sys.stderr)
    return seconds


def _reconnected_at(client: EagerClient) -> float:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not client.confirm() and time.monotonic() < deadline:
        time.sleep(RETRY_SECONDS)
    return time.monotonic()


def _outages(cluster: Cluster, faults: list[Fault], runs: int,
             queued: int) -> dict[Fault, list[float]]:
    """First adds `queued` messages to the client's queue. Afterwards, none may be missing."""
    target_of(cluster.settled()).run_load(f"{FILL} -C {queued}")
    outages: dict[Fault, list[float]] = {fault: [] for fault in faults}
    with contextlib.closing(EagerClient(cluster)) as client:
        for _, fault in itertools.product(range(runs), faults):
            outages[fault].append(_outage_seconds(client, fault))
    broker, confirmed = cluster.settled().broker, queued + client.confirmed
    if (found := broker.purge(FAILOVER_QUEUE)) < confirmed:
        raise FixtureError(f"{confirmed:,} messages were confirmed, but {found:,} are queued")
    return outages


def _cells(seconds: list[float]) -> list[str]:
    return [f"**{statistics.median(seconds):.2f} s**", f"{max(seconds):.2f} s"]


def measure(build: Path, volume: Volume, links: list[str], faults: list[Fault], runs: int,
            queued: int) -> None:
    rows = [["Fault", "Link", "Median", "Worst", "Target",
             f"Median with {queued:,} queued", "Worst", "Target"]]
    for link in links:
        with Fixture(build) as fixture:
            cluster = prepare_cluster(fixture, link, volume)
            for node in cluster.nodes:
                _start(node)
            cluster.found()
            print(link, file=sys.stderr)
            shallow = _outages(cluster, faults, runs, 1)
            print(f"{link}, with {queued:,} queued", file=sys.stderr)
            deep = _outages(cluster, faults, runs, queued)
        rows += [[fault.title, TITLES[link], *_cells(shallow[fault]), f"{fault.target_seconds} s",
                  *_cells(deep[fault]), "no slower"] for fault in faults]
    print_table("From the loss of the primary to the next confirm", rows)
    print_note(f"{METHOD} Every node's worker is on CPU {cpus()[1]}, and its other threads are on"
               f" CPU {cpus()[0]} with etcd and the load.")
