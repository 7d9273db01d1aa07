"""Our TCP against Linux's, under the same broker, over an emulated link that is bad in some way."""

import argparse
import contextlib
import itertools
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Iterator, NamedTuple

from contenders import URI, WARMUP_SECONDS, Contender, cpus, stolen_seconds
from figures import figure, print_table
from rig import (AMQP_PORT, BROKER_IP, BROKER_LINK, CLIENT_LINK, LOCAL, NEIGHBOUR_IP, Host, Rig,
                 RigError, Word)

OURS = "Our TCP"
MBITS = 1000
QUEUE_KIB = 1024
BODY_BYTES = 4096
SYSCTLS = Path("/proc/sys/net/ipv4")


class Link(NamedTuple):
    title: str
    delay_us: int = 0  # each way
    loss_percent: int = 0
    late_percent: int = 0
    late_us: int = 0


SCENARIOS = {
    "clean": Link("Clean"),
    "loss": Link("2% loss each way", loss_percent=2),
    "delay": Link("20 ms round trip", delay_us=10_000),
    "reorder": Link("5% of frames 1 ms late", late_percent=5, late_us=1000),
    "delay_loss": Link("20 ms and 2% loss", delay_us=10_000, loss_percent=2),
}

# The client sleeps when it can, as the link shares its CPU. Nothing but TCP holds either back.
LOAD = f"-s {BODY_BYTES} --sleep"
PUBLISH = f"{LOAD} --only publish -c 8000"
CONSUME = f"{LOAD} --only consume --autoack"


def _stacks() -> list[str]:
    """Linux with each of the two usual congestion controls that this kernel has."""
    available = (SYSCTLS / "tcp_available_congestion_control").read_text().split()
    return [OURS, *(name for name in ("cubic", "bbr") if name in available)]


class Track:
    """A broker on one of the stacks, a client, and a namespace between them for the link."""

    def __init__(self, rig: Rig, stack: str) -> None:
        self.rig, self.middle = rig, rig.host()
        host, client = rig.host(), rig.host()
        self.middle.wire("from_broker", host, BROKER_LINK)
        self.middle.wire("from_client", client, CLIENT_LINK)
        client.add_address(CLIENT_LINK, NEIGHBOUR_IP)
        for end in (host, client):
            with end.entered():
                # Or one link's lessons would be applied to the next.
                (SYSCTLS / "tcp_no_metrics_save").write_text("1")
        self.admin: list[Word] = ["--admin-socket", rig.scratch_path("sock")]
        rig.spawn_broker(host, "taskset", "-c", cpus()[1], rig.build / "wirehare", *self.admin,
                         "--cores", cpus()[1], "--memory", "4G", "--allow-remote-guest",
                         "--in-memory", *self._options(host, stack))
        self.far = Contender(rig, client, ["--uri", URI])
        self.near = Contender(rig, host, ["--uri", "amqp://127.0.0.1"])

    @staticmethod
    def _options(host: Host, stack: str) -> list[Word]:
        if stack == OURS:
            return ["--nic", f"net_af_xdp0,iface={BROKER_LINK}", "--address", f"{BROKER_IP}/24",
                    "--listen", f"127.0.0.1:{AMQP_PORT}"]
        host.add_address(BROKER_LINK, BROKER_IP)
        host.run("ip", "route", "add", NEIGHBOUR_IP, "dev", BROKER_LINK, "congctl", stack)
        return ["--listen", f"0.0.0.0:{AMQP_PORT}"]

    @contextlib.contextmanager
    def joined(self, link: Link, seed: int) -> Iterator[None]:
        emulator = self.rig.spawn(
            self.middle, "taskset", "-c", cpus()[0], "nice", "-n", -20,
            self.rig.build / "perf" / "link-emulator", "from_broker", "from_client", 600, seed,
            MBITS, QUEUE_KIB, link.delay_us, link.loss_percent, link.late_percent, link.late_us)
        emulator.await_word("ready")
        yield
        emulator.stop()
        print(re.sub(r"(?m)^", "    ", emulator.log().partition("\n")[2].strip()), file=sys.stderr)

    def _carry(self, queue: str, options: str, seconds: int) -> float:
        """MB/s, by the client's live lines. It is cut off, as a slow link takes long to drain."""
        command = self.far.load_command(f"{options} --queue {queue}")
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as load:
            assert load.stderr
            try:
                lines = list(itertools.islice(load.stderr, WARMUP_SECONDS + seconds))
            finally:
                load.kill()
        word = "consumed" if "consume" in options else "confirmed"
        counts = re.findall(rf"{word} +(\d+)", "".join(lines[WARMUP_SECONDS:]))
        if len(counts) < seconds:
            raise RigError(f"wirehare-perf {options} ended early:\n{''.join(lines)}")
        LOCAL.run(self.rig.build / "wirehare-ctl", *self.admin, "delete_queue", queue)
        return sum(map(int, counts)) * BODY_BYTES / 1e6 / seconds

    def publish(self, seconds: int) -> float:
        return self._carry("sink", f"{PUBLISH} --queue-args x-max-length=100", seconds)

    def consume(self, seconds: int) -> float:
        """First queues more than the link can carry, by way of loopback."""
        messages = (WARMUP_SECONDS + seconds) * MBITS * 1_000_000 // 8 // BODY_BYTES
        self.near.complete(f"{PUBLISH} --queue source -C {messages}")
        return self._carry("source", f"{CONSUME} -C {messages}", seconds)


def _row(title: str, rates: dict[str, list[float]]) -> list[str]:
    figures = {stack: figure(each, "") for stack, each in rates.items()}
    ours, text = figures.pop(OURS)
    return [title, text, *(f"{text}, **{ours / other:.2f}x**" for other, text in figures.values())]


def measure(options: argparse.Namespace, wanted: list[str]) -> None:
    seconds = options.seconds or 2
    rows: dict[str, dict[str, list[float]]] = {}
    began, stolen_before = time.monotonic(), stolen_seconds()
    for stack in _stacks():
        with Rig(options.build) as rig:
            track = Track(rig, stack)
            ways = {"publishing": track.publish, "consuming": track.consume}
            for key, seed, way in itertools.product(wanted, range(options.runs), ways):
                title = f"{SCENARIOS[key].title}, {way}"
                with track.joined(SCENARIOS[key], seed):
                    rate = ways[way](seconds)
                    print(f"{rate:7.1f} MB/s  {stack}: {title}", file=sys.stderr)
                rows.setdefault(title, {}).setdefault(stack, []).append(rate)
    client = (SYSCTLS / "tcp_congestion_control").read_text().strip()
    print_table(f"MB/s of bodies at {MBITS} Mbit/s, with a Linux {client} client, and our ratio",
                [["Link", OURS, *(f"Linux, {stack}" for stack in _stacks()[1:])],
                 *(_row(title, rates) for title, rates in rows.items())])
    stolen = (stolen_seconds() - stolen_before) / (time.monotonic() - began)
    print(f"\nA hypervisor took {stolen:.0%} of the CPU time.")
