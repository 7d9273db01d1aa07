"""Turns runs into medians and Markdown tables."""

import statistics
from typing import Iterable

from contenders import Result

Runs = list[Result]


def median_rate(runs: Runs) -> float:
    return statistics.median(run.rate for run in runs)


def figure(values: Iterable[float], unit: str) -> tuple[float, str]:
    """The median, and it as text with half the range as its spread."""
    ordered = sorted(values)
    median = statistics.median(ordered)
    spread = (ordered[-1] - ordered[0]) / 2 / median
    return median, f"{median:,.{0 if median >= 100 else 1}f}{unit} ±{spread:.0%}"


def print_table(title: str, rows: list[list[str]]) -> None:
    print(f"\n{title}\n")
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print(f"| {' | '.join(row)} |", flush=True)


def rate_cell(runs: Runs) -> str:
    return figure((run.rate for run in runs), "/s")[1]


def cpu_cell(runs: Runs) -> str:
    costs = [run.cpu_ns for run in runs if run.cpu_ns is not None]
    return figure(costs, " ns")[1] if costs else "unknown"
