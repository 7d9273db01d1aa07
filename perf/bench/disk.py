"""The benchmarks of persistence. Each result is compared with another from the same run."""

import argparse
import sys
from pathlib import Path

import backlog
import transient
from fixture import Fixture
from peers import Peer
from rounds import Rounds
from runs import Meter, cpu_cell, print_table, ratio_text, summarize
from scenarios import ONE_CONFIRM, PERSISTENT
from volume import SyncLatency, Volume, fio_append_latency, fio_overwrite_latency

SCENARIOS = ["persistent", "confirm", "journal", "transient", "backlog"]


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the disk part")
    group.add_argument("--directory", type=Path,
                       help="on the disk to be measured; a peer gets it as TMPDIR (build)")
    group.add_argument("--backlog-mib", type=int, default=2048, metavar="MIB",
                       help="of message bodies (2048)")
    group.add_argument("--rest", type=float, default=3, metavar="SECONDS",
                       help="for the disk, before each large transfer (3)")


class DiskBench:
    def __init__(self, options: argparse.Namespace, wanted: list[str]) -> None:
        """Checks the options now, so that a mistake shows before the other parts have run."""
        self.options, self.wanted = options, wanted
        self.meter = Meter(options.seconds or 2, options.attempts or 1)
        self.volume = Volume(options.directory or options.build, max(options.rest, 0))
        if "backlog" in wanted:
            self.volume.require_space(2 * options.backlog_mib)

    def run(self) -> None:
        print(f"\nThe disk is that of {self.volume.path}, with {self.volume.kind}.", flush=True)
        for key in self.wanted:
            print(key, file=sys.stderr)
            getattr(self, key)()
        self.meter.print_disturbed_runs()

    def peers(self, *queue_types: str) -> list[Peer]:
        return [each for peer in self.options.peers for each in peer.with_queue_types(*queue_types)]

    def persistent(self) -> None:
        rounds = Rounds(self.options, self.meter, PERSISTENT, self.options.links,
                        self.peers("classic", "quorum"), self.volume, has_floors=True).play()
        rounds.print_comparison("Persistent, 8,000 in flight")
        rounds.print_floors()
        rounds.print_figures("The broker's CPU time for each of those messages, polling included",
                             cpu_cell)

    def confirm_on(self, volume: Volume) -> None:
        """RabbitMQ's classic queue is left out, since it may confirm before it syncs."""
        link = "sockets" if "sockets" in self.options.links else self.options.links[0]
        rounds = Rounds(self.options, self.meter, {ONE_CONFIRM: ONE_CONFIRM}, [link],
                        self.peers("quorum"), volume)
        appends, overwrites = [], []
        for _ in range(self.options.runs):
            rounds.play_one()
            with Fixture(self.options.build) as fixture:
                file = volume.directory(fixture) / "bare"
                overwrites.append(fio_overwrite_latency(file, 1))
                appends.append(fio_append_latency(file, 1))
        waits = {f"A publish and its confirm: {name}":
                 [SyncLatency(1e6 / run.rate, run.p50_us) for run in runs]
                 for name, runs in rounds.runs[ONE_CONFIRM].items() if runs}
        waits["A direct 4 KiB write and fdatasync, appending"] = appends
        rows = [["Wait", "Mean", "Median"]]
        rows += [[title, *(f"{summarize(column, ' µs')[1]}, {ratio_text(column, bare)}"
                           for column, bare in zip(zip(*each), zip(*overwrites)))]
                 for title, each in waits.items()]
        rows.append(["The same, overwriting written blocks",
                     *(summarize(column, " µs")[1] for column in zip(*overwrites))])
        print_table(f"One confirm at a time on {volume.kind}, and each wait's ratio to the"
                    " overwrite in the same round", rows)

    def confirm(self) -> None:
        self.confirm_on(self.volume)

    def journal(self) -> None:
        with Fixture(self.options.build) as fixture:
            self.confirm_on(self.volume.journalled_ext4(fixture))

    def transient(self) -> None:
        transient.measure(self.options.build, self.options.baseline, self.volume,
                          self.options.runs, self.meter.seconds)

    def backlog(self) -> None:
        backlog.measure(self.options, self.volume)
