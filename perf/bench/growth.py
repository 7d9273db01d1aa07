"""What a larger or more varied load costs, or a queue with more features, against the usual one."""

import argparse
import statistics

from peers import Peer
from rounds import Rounds
from runs import Meter, Runs, print_note, print_table, rate_cell, ratio_text
from scenarios import DEPTH, FEATURES, GROWTH, Growth
from targets import LINKS
from volume import Volume

# A 16 B body, two bytes of property flags, and a route with a queue name of eight letters.
SMALL_CONTENT_BYTES = 16 + 2 + 10


def _setup_cell(runs: Runs) -> str:
    return f"{statistics.median(run.setup_seconds for run in runs):.2f} s"


def _cells(usual: Runs, grown: Runs) -> list[str]:
    if not usual or not grown:
        return [rate_cell(usual) if usual else "refused", "refused", "", ""]
    return [rate_cell(usual), rate_cell(grown),
            ratio_text((run.rate for run in usual), (run.rate for run in grown)),
            " and ".join(map(_setup_cell, (usual, grown)))]


def _measure(options: argparse.Namespace, title: str, pairs: list[Growth], peers: list[Peer],
             volume: Volume | None = None) -> Rounds:
    """Pairs that have the same usual load share its runs."""
    meter = Meter(options.seconds or 3, options.attempts or 3)
    loads = {load: load for pair in pairs for load in (pair.usual, pair.grown)}
    rounds = Rounds(options, meter, loads, options.links[:1], peers, volume, has_floors=True).play()
    for name in rounds.names:
        print_table(f"{title}: {name}", [
            ["Load", "Usual", "Grown", "Cost for each message", "Setting up"],
            *([pair.title, *_cells(rounds.runs[pair.usual][name], rounds.runs[pair.grown][name])]
              for pair in pairs)])
    rounds.print_floors()
    meter.print_disturbed_runs()
    return rounds


def measure(options: argparse.Namespace, wanted: list[str]) -> None:
    rounds = _measure(options, "Growth", [GROWTH[key] for key in wanted], [])
    if "deep" in wanted:
        usual, grown = (rounds.runs[load][LINKS[options.links[0]]][0].resident_bytes or 0
                        for load in (GROWTH["deep"].usual, GROWTH["deep"].grown))
        print_note(f"A queued message of {SMALL_CONTENT_BYTES} bytes of content takes"
                   f" {(grown - usual) / (DEPTH - DEPTH // 10):.1f} bytes of resident memory.")


def measure_features(options: argparse.Namespace, wanted: list[str]) -> None:
    _measure(options, "Features", [FEATURES[key] for key in wanted], options.peers,
             Volume(options.directory or options.build, 0))
