"""Makes timed runs, and reports them as medians in Markdown tables."""

import contextlib
import statistics
import sys
import textwrap
import time
from dataclasses import dataclass
from typing import Iterable, Iterator

from targets import Result, Target, stolen_seconds

STOLEN_MAX = 0.05

Runs = list[Result]


@dataclass
class Meter:
    seconds: int
    attempts: int
    disturbed: int = 0

    def measure(self, broker: Target, load: str, name: str = "") -> Result:
        """Repeats a run that had too much steal time, whatever its result was."""
        attempts_left = self.attempts
        while True:
            result = broker.measure(load, self.seconds)
            print(f"  {result.rate:>12,.0f}/s  p99 {result.p99_us:>10,.1f} µs"
                  f"  {result.stolen:4.0%} stolen  {name}{name and ': '}{load}", file=sys.stderr)
            attempts_left -= 1
            if result.stolen <= STOLEN_MAX or attempts_left == 0:
                self.disturbed += result.stolen > STOLEN_MAX
                return result

    def print_disturbed_runs(self) -> None:
        if self.disturbed:
            print(f"\n{self.disturbed} of these runs lost over {STOLEN_MAX:.0%} of their CPU time"
                  " to a hypervisor.")


@contextlib.contextmanager
def reporting_steal_time() -> Iterator[None]:
    began, stolen_before = time.monotonic(), stolen_seconds()
    yield
    stolen = (stolen_seconds() - stolen_before) / (time.monotonic() - began)
    print(f"\nA hypervisor took {stolen:.0%} of the CPU time.")


def median_rate(runs: Runs) -> float:
    return statistics.median(run.rate for run in runs)


def summarize(values: Iterable[float], unit: str) -> tuple[float, str]:
    """Returns the median, and the median as text with half the range as its spread."""
    ordered = sorted(values)
    median = statistics.median(ordered)
    spread = (ordered[-1] - ordered[0]) / 2 / median
    return median, f"{median:,.{0 if median >= 100 else 1}f}{unit} ±{spread:.0%}"


def ratio_text(values: Iterable[float], others: Iterable[float], suffix: str = "") -> str:
    """The median of the ratios of values from the same round, and their range."""
    ratios = sorted(value / other for value, other in zip(values, others, strict=True))
    median = statistics.median(ratios)
    digits = 0 if median >= 100 else 1 if median >= 10 else 2
    spread = f" ({ratios[0]:.{digits}f} to {ratios[-1]:.{digits}f})" if len(ratios) > 1 else ""
    return f"**{median:.{digits}f}x{suffix}**{spread}"


def print_table(title: str, rows: list[list[str]]) -> None:
    print(f"\n{title}\n")
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print(f"| {' | '.join(row)} |", flush=True)


def print_note(text: str) -> None:
    print(f"\n{textwrap.fill(' '.join(text.split()), 100)}", flush=True)


def rate_cell(runs: Runs) -> str:
    return summarize((run.rate for run in runs), "/s")[1]


def cpu_cell(runs: Runs) -> str:
    costs = [run.cpu_ns for run in runs if run.cpu_ns is not None]
    return summarize(costs, " ns")[1] if costs else "unknown"
