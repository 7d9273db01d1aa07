"""Measures every broker under every load, in rounds, and prints the ratios between them.

A shared host changes speed by the minute. So a ratio is taken within each round, and its median is
reported. In a round, each peer starts afresh and runs every load. wirehare starts afresh for each
run, and the baseline's run comes directly before or after it, in turns.
"""

import argparse
import sys
from pathlib import Path
from typing import Callable, Iterable

import floors
from fixture import Fixture
from peers import Peer
from runs import Meter, Runs, print_table, rate_cell, ratio_text, summarize
from targets import LINKS, Refused, Result, Target, prepare_testbed
from volume import Volume


def builds(options: argparse.Namespace, link: str, round_number: int = 0) -> dict[str, Path]:
    """The builds of wirehare by their names in the tables, in the order of that round."""
    pair = [(LINKS[link], options.build)]
    if options.baseline:
        pair.insert(1 - round_number % 2, (baseline_name(link), options.baseline.resolve()))
    return dict(pair)


def baseline_name(link: str) -> str:
    return f"{LINKS[link]}, baseline"


def _rate(result: Result) -> float:
    return result.rate


def _p99(result: Result) -> float:
    return result.p99_us


class Rounds:
    """`loads` has the options of wirehare-perf by title. wirehare gets a data directory on the
    volume for the loads that have durable queues."""

    def __init__(self, options: argparse.Namespace, meter: Meter, loads: dict[str, str],
                 links: list[str], peers: list[Peer], volume: Volume | None = None,
                 has_floors: bool = False) -> None:
        self.options, self.meter, self.loads, self.links = options, meter, loads, links
        self.peers, self.volume, self.has_floors = peers, volume, has_floors
        self.names = [*(peer.name for peer in peers),
                      *(name for link in links for name in builds(options, link))]
        # By load and broker, with a run for each round, or none if a peer refused the load.
        self.runs: dict[str, dict[str, Runs]] = {
            title: {name: [] for name in self.names} for title in loads}
        self.floors: dict[tuple[str, str], list[float]] = {}
        self._played = 0

    def _measure(self, title: str, name: str, broker: Target, extra: str = "") -> None:
        if self.volume:
            self.volume.flush()
        self.runs[title][name].append(
            self.meter.measure(broker, f"{self.loads[title]} {extra}", name))

    def _play_peer(self, peer: Peer) -> None:
        with Fixture(self.options.build) as fixture:
            broker = peer.start(fixture, self.volume)
            for title in self.loads:
                try:
                    self._measure(title, peer.name, broker, peer.load)
                except Refused as refusal:
                    print(f"{peer.name}: {refusal}", file=sys.stderr)

    def _play_own(self, title: str, link: str) -> None:
        load = self.loads[title]
        for name, build in builds(self.options, link, self._played).items():
            with Fixture(self.options.build) as fixture:
                store = self.volume.data_dir(fixture) if self.volume and "-f " in load else []
                broker = prepare_testbed(fixture, link).start(*store, build=build)
                self._measure(title, name, broker)
        ours = self.runs[title][LINKS[link]][-1]
        if self.has_floors and (rate := floors.measure(self.options.build, link, load, ours)):
            print(f"  {rate:>12,.0f}/s  {floors.TITLES[link]}", file=sys.stderr)
            self.floors.setdefault((title, link), []).append(rate)

    def play_one(self) -> None:
        for peer in self.peers:
            self._play_peer(peer)
        for link in self.links:
            for title in self.loads:
                self._play_own(title, link)
        self._played += 1

    def play(self) -> "Rounds":
        for _ in range(self.options.runs):
            self.play_one()
        return self

    def print_figures(self, title: str, cell: Callable[[Runs], str],
                      loads: Iterable[str] | None = None) -> None:
        print_table(title, [["Scenario", *self.names]] + [
            [load, *(cell(runs) if runs else "refused" for runs in self.runs[load].values())]
            for load in (self.loads if loads is None else loads)])

    def _gain(self, load: str, name: str, other: str, by_latency: bool) -> str:
        ours, theirs = self.runs[load][name], self.runs[load][other]
        if not theirs:
            return "refused"
        return (ratio_text(map(_p99, theirs), map(_p99, ours), " lower") if by_latency
                else ratio_text(map(_rate, ours), map(_rate, theirs)))

    def print_comparison(self, title: str, by_latency: Iterable[str] = ()) -> None:
        lower = set(by_latency)
        print_table(f"{title}: medians and their spread", [["Scenario", *self.names]] + [
            [load, *("refused" if not runs else summarize(map(_p99, runs), " µs")[1]
                     if load in lower else rate_cell(runs) for runs in each.values())]
            for load, each in self.runs.items()])
        for link in self.links:
            others = {peer.name: peer.name for peer in self.peers}
            if self.options.baseline:
                others["The baseline"] = baseline_name(link)
            if others:
                print_table(f"On {LINKS[link]}, the ratio to each other broker in the same round:"
                            " its median and range", [["Scenario", *others]] + [
                                [load, *(self._gain(load, LINKS[link], other, load in lower)
                                         for other in others.values())] for load in self.loads])

    def print_floors(self) -> None:
        rows = [["Scenario", "Link", "Packets in and out for each message", "Floor", "wirehare",
                 "Ratio"]]
        for (load, link), rates in self.floors.items():
            runs = self.runs[load][LINKS[link]]
            traffic = runs[-1].traffic
            rows.append([
                load, f"{LINKS[link]}: {floors.TITLES[link]}",
                f"{traffic.packets_in:.3g} of {traffic.bytes_in:,} B and"
                f" {traffic.packets_out:.3g} of {traffic.bytes_out:,} B" if traffic else "",
                *(summarize((1e9 / rate for rate in each), " ns")[1]
                  for each in (rates, map(_rate, runs))), ratio_text(rates, map(_rate, runs))])
        if self.floors:
            print_table("The time for each message without a broker, and with wirehare", rows)
