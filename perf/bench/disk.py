"""The part that measures persistence. Each figure is set against another from the same run."""

import argparse
import sys
from pathlib import Path

import backlog
import bare
import transient
from contenders import LINKS, Contender, rabbitmq_command, running_peer, start_peer, start_wirehare
from figures import Runs, cpu_cell, figure, median_rate, print_table, rate_cell
from meter import Meter
from rig import Rig, RigError, Word
from scenarios import ONE_CONFIRM, PERSISTENT
from volume import Volume

SCENARIOS = ["persistent", "confirm", "transient", "backlog"]
RABBITMQ_QUEUES = {"classic": "-qa x-queue-type=classic", "quorum": "-qa x-queue-type=quorum"}


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the disk part")
    group.add_argument("--directory", type=Path,
                       help="on the disk to be measured; a peer gets it as TMPDIR (build)")
    group.add_argument("--backlog-mib", type=int, default=2048, metavar="MIB",
                       help="of message bodies (2048)")
    group.add_argument("--rest", type=float, default=3, metavar="SECONDS",
                       help="for the disk, before each large transfer (3)")
    group.add_argument("--baseline", type=Path, metavar="BUILD",
                       help="another build, with which transient traffic is compared")


class DiskBench:
    def __init__(self, options: argparse.Namespace, wanted: list[str]) -> None:
        """Refuses what it can now, before the other parts have taken their time."""
        self.options, self.wanted = options, wanted
        self.meter = Meter(options.seconds or 2, options.attempts or 1)
        self.volume = Volume(options.directory or options.build, max(options.rest, 0))
        if "backlog" in wanted:
            self.volume.require_space(2 * options.backlog_mib)
        if options.baseline and not (options.baseline / "wirehare").is_file():
            raise RigError(f"there is no wirehare in {options.baseline}")

    def run(self) -> None:
        print(f"\nThe disk is that of {self.volume.path}, with {self.volume.kind}.", flush=True)
        for key in self.wanted:
            print(key, file=sys.stderr)
            getattr(self, key)()
        self.meter.print_doubts()

    def store(self, rig: Rig) -> list[Word]:
        return ["--data-dir", self.volume.directory(rig)]

    def persistent_runs(self, name: str, broker: Contender, queue: str = "") -> dict[str, Runs]:
        print(name, file=sys.stderr)
        runs: dict[str, Runs] = {size: [] for size in PERSISTENT}
        for _ in range(self.options.runs):
            for size, load in PERSISTENT.items():
                self.volume.flush()
                runs[size].append(self.meter.measure(broker, f"{load} {queue}"))
        return runs

    def peer_runs(self) -> dict[str, dict[str, Runs]]:
        """Only our own RabbitMQ is known to have quorum queues."""
        options, name = self.options, self.options.peer_name
        if options.no_peer:
            return {}
        ours = not options.peer_uri and not options.peer_command
        queues = {f"{name}, {kind}": load for kind, load in RABBITMQ_QUEUES.items()}
        with Rig(options.build) as rig:
            peer = running_peer(rig, options.peer_uri) if options.peer_uri else start_peer(
                rig, options.peer_command or rabbitmq_command(), self.volume.directory(rig))
            runs = {title: self.persistent_runs(title, peer, queue)
                    for title, queue in (queues if ours else {name: ""}).items()}
        return runs

    def persistent(self) -> None:
        peers = self.peer_runs()
        rates = [["Broker", *PERSISTENT]]
        rates += [[name, *map(rate_cell, runs.values())] for name, runs in peers.items()]
        everyone = dict(peers)
        for link in self.options.links:
            with Rig(self.options.build) as rig:
                runs = self.persistent_runs(link, start_wirehare(rig, link, *self.store(rig)))
            everyone[LINKS[link]] = runs
            rates.append([LINKS[link], *(", ".join([rate_cell(each), *(
                f"**{median_rate(each) / median_rate(peer[size]):.1f}x**"
                for peer in peers.values())]) for size, each in runs.items())])
        print_table("Persistent, 8,000 in flight, and the ratio to each of the peer's rows", rates)
        print_table("The broker's CPU time for each of those messages, polling included", [
            rates[0], *([name, *map(cpu_cell, runs.values())] for name, runs in everyone.items())])

    def confirm(self) -> None:
        link = "sockets" if "sockets" in self.options.links else self.options.links[0]
        ours, appends, overwrites = [], [], []
        with Rig(self.options.build) as rig:
            file = self.volume.directory(rig) / "bare"
            broker = start_wirehare(rig, link, *self.store(rig))
            for _ in range(self.options.runs):
                appends.append(bare.append_wait(file, 1))
                overwrites.append(bare.overwrite_wait(file, 1))
                self.volume.flush()
                result = self.meter.measure(broker, ONE_CONFIRM)
                ours.append(bare.Wait(1e6 / result.rate, result.p50_us))
        figures = [figure(column, " µs") for column in zip(*ours)]
        rows = [["Wait", "Mean", "Median"],
                [f"A publish and its confirm, on {LINKS[link]}", *(text for _, text in figures)]]
        for title, waits in (("appending", appends), ("overwriting written blocks", overwrites)):
            theirs = [figure(column, " µs") for column in zip(*waits)]
            rows.append([f"A direct 4 KiB write and fdatasync, {title}", *(
                f"{text}, **{confirm_us / bare_us:.2f}x**"
                for (confirm_us, _), (bare_us, text) in zip(figures, theirs))])
        print_table("One confirm at a time, and its ratio to each bare write", rows)

    def transient(self) -> None:
        transient.measure(self.options.build, self.options.baseline, self.volume,
                          self.options.runs, self.meter.seconds)

    def backlog(self) -> None:
        backlog.measure(self.options.build, self.volume, self.options.backlog_mib)
