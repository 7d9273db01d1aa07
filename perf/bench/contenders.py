"""Starts a broker on one CPU, and runs wirehare-perf against it on another."""

import contextlib
import importlib
import json
import os
import shlex
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from rig import (AMQP_PORT, BROKER_IP, BROKER_LINK, LOCAL, NEIGHBOUR_IP, Host, Process, Rig,
                 RigError, Word, in_memory_unless_stored, wait_for)

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "conformance"))

LINKS = {
    "memif": "memif, DPDK client",
    "af_xdp": "af_xdp, Linux client",
    "sockets": "sockets over veth",
}
URI = f"amqp://{BROKER_IP}"
WARMUP_SECONDS = 1


class Result(NamedTuple):
    rate: float
    p50_us: float
    p99_us: float
    setup_seconds: float
    cpu_ns: float | None  # the broker's, for each message
    resident_bytes: int | None
    stolen: float  # the share of the two CPUs' time that a hypervisor took away


class Usage(NamedTuple):
    cpu_seconds: float
    resident_bytes: int


def cpus() -> tuple[int, int]:
    """The client's CPU and the broker's."""
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < 2:
        raise RigError("a benchmark needs two CPUs")
    return allowed[-2], allowed[-1]


def stolen_seconds() -> float:
    """On average over the two CPUs (proc(5), the eighth figure of each)."""
    rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    names = [f"cpu{cpu}" for cpu in cpus()]
    return sum(int(row[8]) for row in rows if row[0] in names) / 2 / os.sysconf("SC_CLK_TCK")


def usage_of(host: Host, client_pid: int) -> Usage:
    """Of all the processes in a namespace but the client (proc(5), fields 14, 15 and 24)."""
    ticks = pages = 0
    pids = set(LOCAL.run("ip", "netns", "pids", str(host.namespace)).split())
    for pid in pids - {str(client_pid)}:
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            ticks, pages = ticks + int(fields[11]) + int(fields[12]), pages + int(fields[21])
    return Usage(ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE"))


@dataclass
class Contender:
    """A running broker, and how to reach it."""

    rig: Rig
    client: Host
    reach: list[Word]
    host: Host | None = None  # its namespace
    process: Process | None = None  # if it is wirehare

    def load_command(self, options: str, *wrapper: Word) -> list[str]:
        return self.client.command(*wrapper, "taskset", "-c", cpus()[0],
                                   self.rig.build / "wirehare-perf", "--json", *self.reach,
                                   *options.split())

    def open_channel(self) -> Any:
        """With the conformance suite's client, for what wirehare-perf cannot send."""
        with self.client.entered():
            connection = importlib.import_module("client").Connection((BROKER_IP, AMQP_PORT))
        self.rig.callback(connection.socket.close)
        return connection.handshake().channel()

    def check_confinement(self) -> None:
        """io_uring's workers do not inherit an affinity: the broker has to give them its own."""
        for task in Path(f"/proc/{self.process.popen.pid}/task").glob("*") if self.process else []:
            with contextlib.suppress(OSError):
                if (allowed := os.sched_getaffinity(int(task.name))) != {cpus()[1]}:
                    raise RigError(f"the broker's thread {(task / 'comm').read_text().strip()} may"
                                   f" use CPUs {sorted(allowed)}, so no comparison would be fair")

    def complete(self, options: str, *wrapper: Word) -> dict[str, Any]:
        """The summary of a load that ends by itself."""
        output = LOCAL.run(*self.load_command(options, *wrapper), timeout=None)
        self.check_confinement()
        return dict(json.loads(output))

    def measure(self, options: str, seconds: int) -> Result:
        command = self.load_command(f"--warmup {WARMUP_SECONDS} --time {seconds} {options}")
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                              text=True) as load:
            assert load.stdout and load.stderr
            lines, samples = [], []
            # The live lines say when the measured time starts and ends.
            for line in load.stderr:
                lines.append(line)
                if len(lines) in (WARMUP_SECONDS, WARMUP_SECONDS + seconds):
                    samples.append((time.monotonic(), stolen_seconds(),
                                    usage_of(self.host, load.pid) if self.host else None))
            output = load.stdout.read()
        if load.returncode != 0:
            raise RigError(f"{shlex.join(command)} failed:\n{''.join(lines)}")
        self.check_confinement()
        summary = json.loads(output)
        rate, latency = summary["messages_per_second"], summary["latency_us"]
        if rate == 0:
            raise RigError(f"{shlex.join(command)} moved no message:\n{''.join(lines)}")
        (start, stolen_before, before), (end, stolen_after, after) = samples
        result = Result(rate, latency["p50"], latency["p99"], summary["setup_seconds"], None, None,
                        (stolen_after - stolen_before) / (end - start))
        if before is None or after is None:
            return result
        share = (after.cpu_seconds - before.cpu_seconds) / (end - start)
        return result._replace(cpu_ns=1e9 * share / rate, resident_bytes=after.resident_bytes)


class Site(NamedTuple):
    """A link, on which wirehare can be started any number of times."""

    rig: Rig
    host: Host
    client: Host
    options: list[Word]
    reach: list[Word]

    def start(self, *extra: Word, build: Path | None = None, doomed: bool = False) -> Contender:
        """Unless it is `doomed` to be killed, it must stop cleanly."""
        rig, cpu = self.rig, cpus()[1]
        process = (rig.spawn if doomed else rig.spawn_broker)(
            self.host, "taskset", "-c", cpu, (build or rig.build) / "wirehare", *self.options,
            "--cores", cpu, "--allow-remote-guest", "--admin-socket", rig.scratch_path("sock"),
            *in_memory_unless_stored(extra))
        process.await_word("ready")
        return Contender(rig, self.client, self.reach, self.host, process)


def prepare_site(rig: Rig, link: str) -> Site:
    reach: list[Word] = ["--uri", URI]
    if link == "memif":
        host = client = rig.host()
        # Rings of 256 stay in cache.
        device = "net_memif0,socket=bench,rsize=8,role="
        options: list[Word] = ["--nic", f"{device}server", "--address", f"{BROKER_IP}/24"]
        reach += ["--nic", f"{device}client", "--address", f"{NEIGHBOUR_IP}/24"]
    elif link == "af_xdp":
        host, client, *_ = rig.direct_network()
        options = ["--nic", f"net_af_xdp0,iface={BROKER_LINK}", "--address", f"{BROKER_IP}/24"]
    else:
        host, client, *_ = rig.kernel_network()
        options = ["--listen", f"{BROKER_IP}:{AMQP_PORT}"]
    return Site(rig, host, client, options, reach)


def start_wirehare(rig: Rig, link: str, *extra: Word) -> Contender:
    return prepare_site(rig, link).start(*extra)


def rabbitmq_command() -> str:
    script = Path(__file__).resolve().with_name("rabbitmq")
    subprocess.run([script, "--install"], check=True)
    return shlex.quote(str(script)) + " {address} {port}"


def start_peer(rig: Rig, command: str, directory: Path | None = None) -> Contender:
    """`directory` becomes its TMPDIR, which is where our RabbitMQ keeps its data."""
    host, client, *_ = rig.kernel_network()
    words = shlex.split(command.format(address=BROKER_IP, port=AMQP_PORT))
    process = rig.spawn(host, "taskset", "-c", cpus()[1], *words,
                        env=os.environ | ({"TMPDIR": str(directory)} if directory else {}))
    rig.callback(process.popen.wait)
    rig.callback(process.popen.terminate)

    def listens() -> bool:
        if process.popen.poll() is not None:
            raise process.failure("ended")
        with client.entered(), socket.socket() as probe:
            return probe.connect_ex((BROKER_IP, AMQP_PORT)) == 0

    wait_for("the peer's port", listens)
    return Contender(rig, client, ["--uri", URI], host)


def running_peer(rig: Rig, uri: str) -> Contender:
    return Contender(rig, LOCAL, ["--uri", uri])
