"""Starts a broker on one CPU, and runs wirehare-perf against it on another."""

import contextlib
import ctypes
import functools
import importlib
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ContextManager, Iterable, Iterator, NamedTuple

from fixture import (AMQP_PORT, BROKER_IP, BROKER_LINK, LOCAL, NEIGHBOUR_IP, SOURCE, Arg, Fixture,
                     FixtureError, Host, Process, in_memory_unless_stored)

sys.path.append(str(SOURCE / "tests" / "conformance"))

LINKS = {
    "memif": "memif, DPDK client",
    "af_xdp": "af_xdp, Linux client",
    "sockets": "sockets over veth",
}
URI = f"amqp://{BROKER_IP}"
WARMUP_SECONDS = 1
# Rings of 256 descriptors stay in the CPU cache.
MEMIF_DEVICE = "net_memif0,socket=bench,rsize=8,role="


class Refused(FixtureError):
    """The broker does not take a load's queue arguments."""


class Traffic(NamedTuple):
    """The packets into the broker and out of it for each message, and their mean sizes."""

    packets_in: float
    bytes_in: int
    packets_out: float
    bytes_out: int


class Result(NamedTuple):
    rate: float
    p50_us: float
    p99_us: float
    setup_seconds: float
    cpu_ns: float | None  # the broker's CPU time for each message
    resident_bytes: int | None
    stolen: float  # steal time: the share of the two CPUs' time that a hypervisor took
    traffic: Traffic | None  # known if the client has a DPDK device


class Usage(NamedTuple):
    cpu_seconds: float
    resident_bytes: int


def cpus() -> tuple[int, int]:
    """The client's CPU and the broker's."""
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < 2:
        raise FixtureError("a benchmark needs two CPUs")
    return allowed[-2], allowed[-1]


@contextlib.contextmanager
def on_cpus(chosen: Iterable[int]) -> Iterator[None]:
    """A process that is started in the block inherits these CPUs."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, chosen)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def on_client_cpu() -> ContextManager[None]:
    """Start no broker or load in the block: it would inherit this single CPU."""
    return on_cpus(cpus()[:1])


def stolen_seconds() -> float:
    """The mean steal time of the two CPUs (proc(5), the eighth value of each in /proc/stat)."""
    rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    names = [f"cpu{cpu}" for cpu in cpus()]
    return sum(int(row[8]) for row in rows if row[0] in names) / 2 / os.sysconf("SC_CLK_TCK")


def pids_on(host: Host) -> list[int]:
    return list(map(int, LOCAL.run("ip", "netns", "pids", str(host.namespace)).split()))


def usage_of(pids: list[int]) -> Usage:
    """Reads each process's CPU clock, since /proc counts too coarsely for a light load."""
    seconds, pages, clock = 0.0, 0, ctypes.c_int()
    for pid in pids:
        with contextlib.suppress(OSError):
            if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0:
                seconds += time.clock_gettime(clock.value)
                pages += int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return Usage(seconds, pages * os.sysconf("SC_PAGE_SIZE"))


def _traffic(summary: dict[str, Any]) -> Traffic | None:
    device, messages = summary.get("device"), summary["checked"]
    if not device or not messages:
        return None
    sent, received = device["tx_packets"], device["rx_packets"]
    return Traffic(sent / messages, round(device["tx_bytes"] / sent),
                   received / messages, round(device["rx_bytes"] / received))


@dataclass
class Target:
    """A running broker under test, and how wirehare-perf reaches it."""

    fixture: Fixture
    client: Host
    perf_options: list[Arg]
    host: Host | None = None  # the broker's namespace
    process: Process | None = None  # None for a peer
    admin_socket: Path | None = None
    directory: Path | None = None  # where a peer keeps its data

    @property
    def wirehare(self) -> Process:
        assert self.process
        return self.process

    def load_command(self, options: str, *wrapper: Arg) -> list[str]:
        return self.client.command(*wrapper, "taskset", "-c", cpus()[0],
                                   self.fixture.build / "wirehare-perf", "--json",
                                   *self.perf_options, *options.split())

    def start_load(self, options: str) -> subprocess.Popen[str]:
        """wirehare-perf prints a progress line on stderr each second, and a summary on stdout."""
        return subprocess.Popen(self.load_command(options), stdout=subprocess.PIPE,
                                stderr=subprocess.PIPE, text=True)

    def open_channel(self) -> Any:
        """Uses the conformance suite's client, for methods that wirehare-perf cannot send."""
        with self.client.entered():
            connection = importlib.import_module("client").Connection((BROKER_IP, AMQP_PORT))
        self.fixture.callback(connection.socket.close)
        return connection.handshake().channel()

    def check_affinity(self) -> None:
        """Every thread must be on the broker's CPU. io_uring's workers do not inherit that."""
        for thread, name in self.process.threads().items() if self.process else []:
            with contextlib.suppress(OSError):
                if (allowed := os.sched_getaffinity(thread)) != {cpus()[1]}:
                    raise FixtureError(f"the broker's thread {name} may use CPUs {sorted(allowed)},"
                                       " so no comparison would be fair")

    def run_load(self, options: str, *wrapper: Arg) -> dict[str, Any]:
        """Runs a load that ends by itself, and returns its summary."""
        output = LOCAL.run(*self.load_command(options, *wrapper), timeout=None)
        self.check_affinity()
        return dict(json.loads(output))

    def measure(self, options: str, seconds: int) -> Result:
        pids = pids_on(self.host) if self.host else []
        with self.start_load(f"--warmup {WARMUP_SECONDS} --time {seconds} {options}") as load:
            assert load.stdout and load.stderr
            lines, samples = [], []
            # The progress lines show when the measured time starts and ends.
            for line in load.stderr:
                lines.append(line)
                if len(lines) in (WARMUP_SECONDS, WARMUP_SECONDS + seconds):
                    samples.append((time.monotonic(), stolen_seconds(), usage_of(pids)))
            output = load.stdout.read()
        if load.returncode != 0:
            error = Refused if "PRECONDITION_FAILED" in "".join(lines) else FixtureError
            raise error(f"wirehare-perf {options} failed:\n{''.join(lines)}")
        self.check_affinity()
        summary = json.loads(output)
        rate, latency = summary["messages_per_second"], summary["latency_us"]
        if rate == 0:
            raise FixtureError(f"wirehare-perf {options} moved no message:\n{''.join(lines)}")
        (start, stolen_before, before), (end, stolen_after, after) = samples
        result = Result(rate, latency["p50"], latency["p99"], summary["setup_seconds"], None, None,
                        (stolen_after - stolen_before) / (end - start), _traffic(summary))
        if not pids:
            return result
        share = (after.cpu_seconds - before.cpu_seconds) / (end - start)
        return result._replace(cpu_ns=1e9 * share / rate, resident_bytes=after.resident_bytes)


@functools.cache
def _stores_by_default(program: Path) -> bool:
    """Release 0.1.0 has no store without --data-dir, and no --in-memory."""
    return "--in-memory" in LOCAL.run(program, "--help")


class Testbed(NamedTuple):
    """The hosts at the two ends of a link, on which wirehare can be started repeatedly."""

    fixture: Fixture
    host: Host
    client: Host
    options: list[Arg]
    perf_options: list[Arg]

    def start(self, *extra: Arg, build: Path | None = None) -> Target:
        fixture, cpu, admin_socket = self.fixture, cpus()[1], self.fixture.scratch_path("sock")
        program = (build or fixture.build) / "wirehare"
        process = fixture.spawn_broker(
            self.host, "taskset", "-c", cpu, program, *self.options, "--cores", cpu,
            "--allow-remote-guest", "--admin-socket", admin_socket,
            *(in_memory_unless_stored(extra) if _stores_by_default(program) else extra))
        return Target(fixture, self.client, self.perf_options, self.host, process, admin_socket)


def prepare_testbed(fixture: Fixture, link: str) -> Testbed:
    perf_options: list[Arg] = ["--uri", URI]
    if link == "memif":
        host = client = fixture.host()
        options: list[Arg] = ["--nic", f"{MEMIF_DEVICE}server", "--address", f"{BROKER_IP}/24"]
        perf_options += ["--nic", f"{MEMIF_DEVICE}client", "--address", f"{NEIGHBOUR_IP}/24"]
    elif link == "af_xdp":
        host, client, *_ = fixture.direct_network()
        options = ["--nic", f"net_af_xdp0,iface={BROKER_LINK}", "--address", f"{BROKER_IP}/24"]
    else:
        host, client, *_ = fixture.kernel_network()
        options = ["--listen", f"{BROKER_IP}:{AMQP_PORT}"]
    return Testbed(fixture, host, client, options, perf_options)


def start_wirehare(fixture: Fixture, link: str, *extra: Arg) -> Target:
    return prepare_testbed(fixture, link).start(*extra)


def multi_client_link(links: list[str]) -> str:
    """The first of the links that takes several clients, which memif does not."""
    return next((link for link in links if link != "memif"), "sockets")
