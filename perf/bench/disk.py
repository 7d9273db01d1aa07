"""The benchmarks of persistence. Each result is compared with another from the same run."""

import argparse
import sys
from pathlib import Path

import backlog
import transient
from fixture import Fixture, FixtureError
from runs import Meter, Runs, cpu_cell, median_rate, print_table, rate_cell, summarize
from scenarios import ONE_CONFIRM, PERSISTENT
from targets import LINKS, Target, start_peer, start_wirehare
from volume import SyncLatency, Volume, fio_append_latency, fio_overwrite_latency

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
        """Checks the options now, so that a mistake shows before the other parts have run."""
        self.options, self.wanted = options, wanted
        self.meter = Meter(options.seconds or 2, options.attempts or 1)
        self.volume = Volume(options.directory or options.build, max(options.rest, 0))
        if "backlog" in wanted:
            self.volume.require_space(2 * options.backlog_mib)
        if options.baseline and not (options.baseline / "wirehare").is_file():
            raise FixtureError(f"there is no wirehare in {options.baseline}")

    def run(self) -> None:
        print(f"\nThe disk is that of {self.volume.path}, with {self.volume.kind}.", flush=True)
        for key in self.wanted:
            print(key, file=sys.stderr)
            getattr(self, key)()
        self.meter.print_disturbed_runs()

    def persistent_runs(self, name: str, broker: Target, queue: str = "") -> dict[str, Runs]:
        print(name, file=sys.stderr)
        runs: dict[str, Runs] = {size: [] for size in PERSISTENT}
        for _ in range(self.options.runs):
            for size, load in PERSISTENT.items():
                self.volume.flush()
                runs[size].append(self.meter.measure(broker, f"{load} {queue}"))
        return runs

    def peer_runs(self) -> dict[str, dict[str, Runs]]:
        """Only the RabbitMQ that we install is known to have quorum queues."""
        options, name = self.options, self.options.peer_name
        if options.no_peer:
            return {}
        ours = not options.peer_uri and not options.peer_command
        queues = {f"{name}, {kind}": load for kind, load in RABBITMQ_QUEUES.items()}
        with Fixture(options.build) as fixture:
            peer = start_peer(fixture, options, self.volume.directory(fixture))
            runs = {title: self.persistent_runs(title, peer, queue)
                    for title, queue in (queues if ours else {name: ""}).items()}
        return runs

    def persistent(self) -> None:
        peers = self.peer_runs()
        rates = [["Broker", *PERSISTENT]]
        rates += [[name, *map(rate_cell, runs.values())] for name, runs in peers.items()]
        all_runs = dict(peers)
        for link in self.options.links:
            with Fixture(self.options.build) as fixture:
                broker = start_wirehare(fixture, link, *self.volume.data_dir(fixture))
                runs = self.persistent_runs(link, broker)
            all_runs[LINKS[link]] = runs
            rates.append([LINKS[link], *(", ".join([rate_cell(each), *(
                f"**{median_rate(each) / median_rate(peer[size]):.1f}x**"
                for peer in peers.values())]) for size, each in runs.items())])
        print_table("Persistent, 8,000 in flight, and the ratio to each of the peer's rows", rates)
        print_table("The broker's CPU time for each of those messages, polling included", [
            rates[0], *([name, *map(cpu_cell, runs.values())] for name, runs in all_runs.items())])

    def confirm(self) -> None:
        link = "sockets" if "sockets" in self.options.links else self.options.links[0]
        ours, appends, overwrites = [], [], []
        with Fixture(self.options.build) as fixture:
            file = self.volume.directory(fixture) / "bare"
            broker = start_wirehare(fixture, link, *self.volume.data_dir(fixture))
            for _ in range(self.options.runs):
                appends.append(fio_append_latency(file, 1))
                overwrites.append(fio_overwrite_latency(file, 1))
                self.volume.flush()
                result = self.meter.measure(broker, ONE_CONFIRM)
                ours.append(SyncLatency(1e6 / result.rate, result.p50_us))
        summaries = [summarize(column, " µs") for column in zip(*ours)]
        rows = [["Wait", "Mean", "Median"],
                [f"A publish and its confirm, on {LINKS[link]}", *(text for _, text in summaries)]]
        for title, waits in (("appending", appends), ("overwriting written blocks", overwrites)):
            theirs = [summarize(column, " µs") for column in zip(*waits)]
            rows.append([f"A direct 4 KiB write and fdatasync, {title}", *(
                f"{text}, **{confirm_us / fio_us:.2f}x**"
                for (confirm_us, _), (fio_us, text) in zip(summaries, theirs))])
        print_table("One confirm at a time, and its ratio to each bare write", rows)

    def transient(self) -> None:
        transient.measure(self.options.build, self.options.baseline, self.volume,
                          self.options.runs, self.meter.seconds)

    def backlog(self) -> None:
        backlog.measure(self.options.build, self.volume, self.options.backlog_mib)
