"""What having a store costs the messages that do not use it.

The difference is smaller than a machine's drift from one second to the next. So all the brokers run
at once, and each in turn gets a short burst of load while the others sleep.
"""

import statistics
import sys
from pathlib import Path
from typing import NamedTuple

from fixture import Fixture
from runs import print_table
from scenarios import TRANSIENT
from targets import LINKS, Target, prepare_testbed
from volume import Volume

LINK = "sockets"  # on the other links, an idle broker keeps waking to poll
BURSTS_PER_SECOND = 4
WARMUP_MESSAGES = 200_000


class Variant(NamedTuple):
    title: str
    has_store: bool = False
    load: str = ""
    build: Path | None = None


VARIANTS = [
    Variant("--in-memory, non-durable queue"),
    Variant("--in-memory, durable queue", load="-f durable"),
    Variant("--data-dir, non-durable queue", has_store=True),
    Variant("--data-dir, durable queue", has_store=True, load="-f durable"),
]

Rates = dict[Variant, list[float]]


def _start(fixture: Fixture, volume: Volume, variant: Variant) -> Target:
    store = volume.data_dir(fixture) if variant.has_store else []
    return prepare_testbed(fixture, LINK).start(*store, build=variant.build)


def run_rounds(brokers: dict[Variant, Target], load: str, seconds: int, rates: Rates) -> None:
    def burst(variant: Variant, messages: int) -> float:
        summary = brokers[variant].run_load(f"{load} {variant.load} -C {messages}")
        return float(summary["messages_per_second"])

    order, rounds = list(brokers), seconds * BURSTS_PER_SECOND
    usual = statistics.median(burst(variant, WARMUP_MESSAGES) for variant in order)
    for _ in range(rounds):
        for variant in order:
            rates[variant].append(burst(variant, round(usual / BURSTS_PER_SECOND)))
        order.append(order.pop(0))
    print(*(f"{statistics.median(each[-rounds:]):>12,.0f}/s" for each in rates.values()), "", load,
          file=sys.stderr)


def _cell(rates: list[float], reference: list[float]) -> str:
    text = f"{statistics.median(rates):,.0f}/s"
    if rates is reference:
        return text
    low, median, high = statistics.quantiles(
        rate / other - 1 for rate, other in zip(rates, reference))
    return f"{text}, **{median:+.1%}** ({low:+.0%} to {high:+.0%})"


def measure(build: Path, baseline: Path | None, volume: Volume, runs: int, seconds: int) -> None:
    variants = [Variant("The baseline build", build=baseline.resolve())] if baseline else []
    variants += VARIANTS
    rates: dict[str, Rates] = {size: {variant: [] for variant in variants} for size in TRANSIENT}
    # Each run has new processes, since memory layout can favour one of them.
    for _ in range(runs):
        with Fixture(build) as fixture:
            brokers = {variant: _start(fixture, volume, variant) for variant in variants}
            for size, load in TRANSIENT.items():
                run_rounds(brokers, load, seconds, rates[size])
    title = (f"Transient, on {LINKS[LINK]}, and the change from the first row in the same round:"
             " its median and quartiles")
    print_table(title, [["Broker", *TRANSIENT]] + [
        [variant.title, *(_cell(each[variant], each[variants[0]]) for each in rates.values())]
        for variant in variants])
