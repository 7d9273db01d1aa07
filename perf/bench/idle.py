"""What a broker that may sleep costs under a light load, and how soon it answers."""

import argparse
from typing import Callable

from rounds import Rounds
from runs import Meter, print_table, ratio_text, summarize
from scenarios import LIGHT, LIGHT_RATE
from targets import LINKS, Result

LINK = "sockets"  # on the other links, an idle broker keeps waking to poll


def _cpu_percent(result: Result) -> float:
    return (result.cpu_ns or 0) * result.rate / 1e7


FIGURES: dict[str, tuple[Callable[[Result], float], str]] = {
    "Share of a CPU": (_cpu_percent, "%"),
    "p50": (lambda result: result.p50_us, " µs"),
    "p99": (lambda result: result.p99_us, " µs"),
}


def measure(options: argparse.Namespace) -> None:
    meter = Meter(options.seconds or 3, options.attempts or 3)
    runs = Rounds(options, meter, {LIGHT: LIGHT}, [LINK], options.peers).play().runs[LIGHT]
    rows = [["Broker", *FIGURES]]
    for name, each in runs.items():
        rows.append([name])
        for figure, unit in FIGURES.values():
            values, ours = list(map(figure, each)), map(figure, runs[LINKS[LINK]])
            # The CPU time of a peer that we did not start is not known.
            cell = summarize(values, unit)[1] if values and all(values) else "unknown"
            rows[-1].append(cell if name == LINKS[LINK] or cell == "unknown"
                            else f"{cell}, {ratio_text(ours, values)}")
    print_table(f"{LIGHT_RATE:,} messages a second without --spin, and wirehare's figure as a"
                " multiple of each other's", rows)
    meter.print_disturbed_runs()
