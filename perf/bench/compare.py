"""Transient messages on every broker: their rates, and latency against load."""

import argparse
import sys

import plot
from fixture import Fixture
from rounds import Rounds
from runs import Meter, cpu_cell, median_rate
from scenarios import COMPARED, SMALL
from targets import LINKS, Target, start_wirehare

LOAD_SHARES = [0.01, 0.1, 0.3, 0.5, 0.7, 0.9]

Curve = list[tuple[float, float]]


def _rates(options: argparse.Namespace, meter: Meter, wanted: list[str],
           names: list[str]) -> dict[str, dict[str, float]]:
    """Prints the tables, and returns the rates of the named brokers by scenario."""
    scenarios = [COMPARED[key] for key in wanted]
    rounds = Rounds(options, meter, {each.title: each.options for each in scenarios},
                    options.links, options.peers, has_floors=True).play()
    by_rate = [each.title for each in scenarios if not each.by_latency]
    rounds.print_comparison("Transient", (each.title for each in scenarios if each.by_latency))
    rounds.print_floors()
    if by_rate:
        rounds.print_figures("The broker's CPU time for each message, polling included", cpu_cell,
                             by_rate)
    return {title: {name: median_rate(runs) for name in names if (runs := rounds.runs[title][name])}
            for title in by_rate}


def _curve(meter: Meter, name: str, broker: Target) -> Curve:
    print(name, file=sys.stderr)
    max_rate = meter.measure(broker, SMALL).rate
    rates = [max(1, round(share * max_rate)) for share in LOAD_SHARES]
    results = [meter.measure(broker, f"{SMALL} --rate {rate}") for rate in rates]
    return [(result.rate, result.p99_us) for result in results]


def _curves(options: argparse.Namespace, meter: Meter) -> dict[str, Curve]:
    curves = {}
    for peer in options.peers:
        with Fixture(options.build) as fixture:
            curves[peer.name] = _curve(meter, peer.name, peer.start(fixture))
    for link in options.links:
        with Fixture(options.build) as fixture:
            curves[LINKS[link]] = _curve(meter, link, start_wirehare(fixture, link))
    return curves


def measure(options: argparse.Namespace, wanted: list[str]) -> None:
    meter = Meter(options.seconds or 3, options.attempts or 3)
    names = [*(peer.name for peer in options.peers), *(LINKS[link] for link in options.links)]
    rates = _rates(options, meter, wanted, names) if wanted else {}
    curves = _curves(options, meter) if "load" in options.parts else {}
    svg = options.svg or options.build / "bench.svg"
    svg.write_text(plot.draw(names, rates, curves))
    print(f"\nThe plot is in {svg}")
    meter.print_disturbed_runs()
