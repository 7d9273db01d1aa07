"""Draws the results as one SVG: throughput by scenario, and latency against load."""

import itertools
import math
from html import escape
from typing import Callable

WIDTH, TOP = 960, 80
PANEL_HEIGHT_MIN, BAR_HEIGHT, TITLE_HEIGHT = 300, 13, 23
COLOURS = ["#6b7280", "#2563eb", "#d97706", "#059669", "#9333ea", "#dc2626"]

Scale = Callable[[float], float]


def _text(x: float, y: float, text: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {style}>{escape(text)}</text>'


def _grid(x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<path d="M{x1:.0f} {y1:.0f}L{x2:.0f} {y2:.0f}" stroke="#e5e7eb"/>'


def _count(value: float) -> str:
    for factor, suffix in ((1e6, "M"), (1e3, "k")):
        if value >= factor:
            return f"{value / factor:.3g}{suffix}"
    return f"{value:.3g}"


def _duration(microseconds: float) -> str:
    return f"{microseconds / 1e3:g} ms" if microseconds >= 1e3 else f"{microseconds:g} µs"


def _log_scale(values: list[float], start: float, end: float) -> tuple[Scale, list[float]]:
    """Spans the whole decades around the values. Returns the scale and its ticks."""
    low = math.floor(math.log10(min(values)))
    high = max(math.ceil(math.log10(max(values))), low + 1)
    return (lambda value: start + (end - start) * (math.log10(value) - low) / (high - low),
            [10.0**power for power in range(low, high + 1)])


def _throughput(rates: dict[str, dict[str, float]], colours: dict[str, str],
                bottom: int) -> list[str]:
    x_of, ticks = _log_scale([rate for row in rates.values() for rate in row.values()], 30, 440)
    parts = [_text(30, 58, "Messages a second (log scale)", style='font-weight="bold"')]
    for tick in ticks:
        parts += [_grid(x_of(tick), TOP, x_of(tick), bottom),
                  _text(x_of(tick), bottom + 18, _count(tick), "middle")]
    for index, (title, row) in enumerate(rates.items()):
        y = TOP + (bottom - TOP) * index / len(rates)
        parts.append(_text(34, y + 12, title))
        for slot, (name, rate) in enumerate(row.items()):
            top = y + 18 + BAR_HEIGHT * slot
            parts += [f'<rect x="30" y="{top:.0f}" width="{x_of(rate) - 30:.0f}" height="11"'
                      f' fill="{colours[name]}"/>',
                      _text(x_of(rate) + 4, top + 10, _count(rate), style='font-size="11"')]
    return parts


def _latency(curves: dict[str, list[tuple[float, float]]], colours: dict[str, str],
             bottom: int) -> list[str]:
    points = [point for curve in curves.values() for point in curve]
    x_of, x_ticks = _log_scale([rate for rate, _ in points], 570, 930)
    y_of, y_ticks = _log_scale([p99 for _, p99 in points], bottom, TOP)
    parts = [_text(520, 58, "p99 latency against load, 16 B", style='font-weight="bold"'),
             _text(750, bottom + 38, "messages a second", "middle")]
    for tick in x_ticks:
        parts += [_grid(x_of(tick), TOP, x_of(tick), bottom),
                  _text(x_of(tick), bottom + 18, _count(tick), "middle")]
    for tick in y_ticks:
        parts += [_grid(570, y_of(tick), 930, y_of(tick)),
                  _text(564, y_of(tick) + 4, _duration(tick), "end")]
    for name, curve in curves.items():
        positions = [(x_of(rate), y_of(p99)) for rate, p99 in curve]
        path = " ".join(f"{x:.0f},{y:.0f}" for x, y in positions)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colours[name]}"'
                     ' stroke-width="2"/>')
        parts += [f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3" fill="{colours[name]}"/>'
                  for x, y in positions]
    return parts


def draw(names: list[str], rates: dict[str, dict[str, float]],
         curves: dict[str, list[tuple[float, float]]]) -> str:
    """`rates` is by scenario and then by broker; `curves` has each broker's (rate, p99)."""
    colours = dict(zip(names, itertools.cycle(COLOURS)))
    bottom = TOP + max(PANEL_HEIGHT_MIN, len(rates) * (TITLE_HEIGHT + BAR_HEIGHT * len(names)))
    height = bottom + 50
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}"'
             f' width="{WIDTH}" font-family="sans-serif" font-size="12" fill="#111827">',
             f'<rect width="{WIDTH}" height="{height}" fill="white"/>']
    for index, name in enumerate(names):
        x = 30 + (WIDTH - 60) // len(names) * index
        parts += [f'<rect x="{x}" y="14" width="12" height="12" fill="{colours[name]}"/>',
                  _text(x + 18, 25, name)]
    if rates:
        parts += _throughput(rates, colours, bottom)
    if curves:
        parts += _latency(curves, colours, bottom)
    return "\n".join([*parts, "</svg>", ""])
