"""What it costs a broker with 10,000 queues to be watched over HTTP.

All of the broker's threads share one CPU, so whatever a poll takes is lost to messages. One load
runs throughout, and every other second of it is polled, so that a machine's drift falls on both.
"""

import argparse
import base64
import contextlib
import http.client
import os
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Iterator

from contenders import LINKS, WARMUP_SECONDS, Contender, cpus, start_wirehare, stolen_seconds
from figures import print_table
from rig import PATIENCE_SECONDS, Rig, RigError
from scenarios import COMPARED

QUEUES = 10_000
PORT = 15672
POLLED = ["/api/overview", "/api/queues", "/metrics"]
PAGE = "/page/data"
LOGIN = {"Authorization": f"Basic {base64.b64encode(b'guest:guest').decode()}"}
COST_LINK = "sockets"  # on the others, an idle broker keeps waking to poll
PAIRS_PER_SECOND = 3  # of --seconds


class Watched:
    """A broker with the queues declared, and one HTTP connection to it."""

    def __init__(self, rig: Rig, link: str) -> None:
        self.broker: Contender = start_wirehare(rig, link, "--http", f"127.0.0.1:{PORT}")
        self.broker.complete(f"--queue watched --queues {QUEUES} -C {QUEUES}")
        self._room = bytearray(1 << 18)
        self._http = http.client.HTTPConnection("127.0.0.1", PORT, timeout=PATIENCE_SECONDS)
        rig.callback(self._http.close)
        assert self.broker.host
        with self.broker.host.entered():
            self._http.connect()

    def fetch(self, route: str) -> int:
        """Returns the size of the reply. It is not parsed, which would slow the load's client."""
        self._http.request("GET", route, headers=LOGIN)
        response = self._http.getresponse()
        if response.status != 200:
            raise RigError(f"{route} answered with {response.status}: {response.read()!r}")
        return sum(iter(lambda: response.readinto(self._room), 0))

    def cpu_ns(self) -> Counter[str]:
        """By the name of the thread (the first figure of schedstat in proc(5))."""
        assert self.broker.process
        times: Counter[str] = Counter()
        for task in Path(f"/proc/{self.broker.process.popen.pid}/task").iterdir():
            name = (task / "comm").read_text().strip()
            times[name] += int((task / "schedstat").read_text().split()[0])
        return times


@contextlib.contextmanager
def _on_the_clients_cpu() -> Iterator[None]:
    """Only around a poll: what is started meanwhile would take this for all that there are."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpus()[0]})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def _print_costs(watched: Watched, polls: int) -> None:
    threads = sorted(watched.cpu_ns())
    rows = [["Route", "Reply", *threads, "All threads"]]
    for route in [*POLLED, PAGE]:
        with _on_the_clients_cpu():
            size, before = watched.fetch(route), watched.cpu_ns()
            for _ in range(polls):
                watched.fetch(route)
        spent = watched.cpu_ns() - before
        rows.append([f"`{route}`", f"{size / 1000:,.0f} kB", *(
            f"{ns / polls / 1e6:.1f} ms" for ns in (*map(spent.__getitem__, threads),
                                                    spent.total()))])
    print_table(f"An idle broker's CPU time for one request, with {QUEUES:,} queues", rows)


def _alternate(watched: Watched, pairs: int) -> tuple[list[int], list[float]]:
    """The messages of each second, a quiet one first, and how long each poll took."""
    command = watched.broker.load_command(
        f"--warmup {WARMUP_SECONDS} --time {2 * pairs} {COMPARED['small'].options}")
    lines, waits = [], []
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                          text=True) as load:
        assert load.stderr
        # Each live line ends one second, and starts the next.
        for line in load.stderr:
            lines.append(line)
            if len(lines) - WARMUP_SECONDS in range(1, 2 * pairs, 2):
                started = time.monotonic()
                with _on_the_clients_cpu():
                    for route in POLLED:
                        watched.fetch(route)
                waits.append(time.monotonic() - started)
    counts = re.findall(r"consumed +(\d+)", "".join(lines[WARMUP_SECONDS:]))[:2 * pairs]
    if load.returncode != 0 or len(counts) < 2 * pairs or "0" in counts:
        raise RigError(f"wirehare-perf failed or stalled:\n{''.join(lines)}")
    watched.broker.check_confinement()
    return list(map(int, counts)), waits


def _print_throughput(link: str, counts: list[int], waits: list[float]) -> None:
    quiet, polled = counts[::2], counts[1::2]
    low, median, high = statistics.quantiles(b / a - 1 for a, b in zip(quiet, polled))
    print_table(f"16 B on {LINKS[link]}, with and without a poll of {', '.join(POLLED)}:"
                f" medians of {len(quiet)} pairs of seconds, and quartiles", [
                    ["Not polled", "Polled", "Change", "One poll takes"],
                    [f"{statistics.median(quiet):,.0f}/s", f"{statistics.median(polled):,.0f}/s",
                     f"**{median:+.1%}** ({low:+.1%} to {high:+.1%})",
                     f"{1000 * statistics.median(waits):.0f} ms"]])
    if late := sum(wait > 1 for wait in waits):
        print(f"\n{late} polls ran on into the next second, so the cost is understated.")


def measure(options: argparse.Namespace) -> None:
    link, pairs = options.links[0], PAIRS_PER_SECOND * (options.seconds or 3)
    with Rig(options.build) as rig:
        _print_costs(Watched(rig, COST_LINK), pairs)
    counts: list[int] = []
    waits: list[float] = []
    began, stolen_before = time.monotonic(), stolen_seconds()
    for _ in range(options.runs):
        with Rig(options.build) as rig:
            more_counts, more_waits = _alternate(Watched(rig, link), pairs)
        print(*more_counts, file=sys.stderr)
        counts += more_counts
        waits += more_waits
    _print_throughput(link, counts, waits)
    stolen = (stolen_seconds() - stolen_before) / (time.monotonic() - began)
    print(f"\nA hypervisor took {stolen:.0%} of the CPU time.")
