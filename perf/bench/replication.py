"""The benchmarks of a cluster. Its three nodes, etcd and the client share two CPUs and one disk."""

import argparse
import statistics
import sys

import failover
import transient
from cluster import Cluster
from clusters import TITLES, RabbitCluster, found_on_two_cpus, prepare_cluster
from fixture import AMQP_PORT, BROKER_LINK, Fixture, FixtureError
from peers import Peer
from runs import Meter, Runs, median_rate, print_note, print_table, rate_cell, summarize
from scenarios import DEPTH, LASTING_QUEUE, LONE_CONFIRM, REPLICATED, TRANSIENT
from targets import Target, Testbed, cpus, multi_client_link
from volume import Volume

SCENARIOS = [*failover.FAULTS, "three_copies", "lone_confirm", "on_primary"]
RATIO_TARGETS = {"16 B": "100x", "1 KiB": "15x"}
CONFIRM = "confirm"
LONE_IP = "192.0.2.21"
LONE, PRIMARY = transient.Variant("A lone broker"), transient.Variant("A primary")


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the cluster part, which also takes --directory")
    group.add_argument("--queued", type=int, default=DEPTH, metavar="N",
                       help=f"messages, in the second series of failovers ({DEPTH})")


def _require_three_copies(cluster: Cluster, epoch: int) -> None:
    status = cluster.nodes[0].status()
    if (status.get("role"), status.get("epoch"), status.get("copies")) != ("primary", epoch, 3):
        raise FixtureError(f"the cluster did not keep its primary and three copies: {status}")


class ClusterBench:
    def __init__(self, options: argparse.Namespace, wanted: list[str]) -> None:
        """Checks the options now, so that a mistake shows before the other parts have run."""
        self.options, self.wanted = options, wanted
        self.meter = Meter(options.seconds or 3, options.attempts or 1)
        self.volume = Volume(options.directory or options.build, 0)
        self.links = ([link for link in options.links if link in TITLES]
                      or [multi_client_link(options.links)])
        self.loads = dict(REPLICATED) if "three_copies" in wanted else {}
        if "lone_confirm" in wanted:
            self.loads[CONFIRM] = LONE_CONFIRM

    def run(self) -> None:
        options = self.options
        print(f"\nThree nodes and one member of etcd keep their data in {self.volume.path}, on"
              f" {self.volume.kind}.", flush=True)
        if faults := [fault for key, fault in failover.FAULTS.items() if key in self.wanted]:
            failover.measure(options.build, self.volume, self.links, faults, options.runs,
                             options.queued)
        if self.loads:
            self.compare()
        if "on_primary" in self.wanted:
            self.measure_transient()
        self.meter.print_disturbed_runs()

    # Three copies, against a peer's

    def runs_of(self, name: str, broker: Target) -> dict[str, Runs]:
        print(name, file=sys.stderr)
        runs: dict[str, Runs] = {key: [] for key in self.loads}
        for _ in range(self.options.runs):
            for key, load in self.loads.items():
                self.volume.flush()
                runs[key].append(self.meter.measure(broker, load))
        return runs

    def choose_peer(self) -> Peer | None:
        peers: list[Peer] = self.options.peers
        chosen = next((peer for peer in peers if peer.command is None), None)
        for peer in peers:
            if peer is not chosen:
                print(f"\n{peer.name} is left out, since this part takes one peer, and"
                      " --peer-command starts only one node.")
        return chosen

    def peer_runs(self, peer: Peer) -> dict[str, Runs]:
        with Fixture(self.options.build) as fixture:
            if peer.uri:
                print("\nThe copies of the peer at --peer-uri are not checked.")
                return self.runs_of(peer.name, peer.start(fixture))
            rabbit = RabbitCluster(fixture, self.volume)
            rabbit.target.run_load(LASTING_QUEUE)
            rabbit.check_queues()
            runs = self.runs_of(peer.name, rabbit.target)
        return runs

    def own_runs(self, link: str) -> dict[str, Runs]:
        with Fixture(self.options.build) as fixture:
            cluster = prepare_cluster(fixture, link, self.volume)
            primary = found_on_two_cpus(cluster)
            epoch, revision = cluster.nodes[0].status()["epoch"], cluster.etcd.revision()
            runs = self.runs_of(link, primary)
            _require_three_copies(cluster, epoch)
            if cluster.etcd.revision() != revision:
                print(f"\nOn {link}, the primary lost a standby or its lease for a while.")
        return runs

    def compare(self) -> None:
        chosen = self.choose_peer()
        peer = self.peer_runs(chosen) if chosen else {}
        ours = {TITLES[link]: self.own_runs(link) for link in self.links}
        head = ["Figure", *([f"{chosen.name}, three nodes"] if chosen else []), *ours, "Target"]
        rows = []
        for size in (key for key in self.loads if key != CONFIRM):
            cells = [rate_cell(runs[size]) for runs in ours.values()]
            if peer:
                cells = [rate_cell(peer[size]), *(
                    f"{cell}, **{median_rate(runs[size]) / median_rate(peer[size]):.1f}x**"
                    for cell, runs in zip(cells, ours.values()))]
            rows.append([f"{size}, confirmed and consumed", *cells, RATIO_TARGETS[size]])
        for quantile in ("p50", "p99") if CONFIRM in self.loads else ():
            waits = [summarize((getattr(run, f"{quantile}_us") for run in runs[CONFIRM]), " µs")
                     for runs in (peer, *ours.values()) if runs]
            rows.append([f"A lone confirm, {quantile}", *(
                f"{text}, **{wait / waits[0][0]:.2f}x**" if peer and column > 0 else text
                for column, (wait, text) in enumerate(waits)), "1x or less"])
        print_table("Persistent messages in a quorum queue with three copies, and the ratio to the"
                    " peer", [head, *rows])
        client_cpu, broker_cpu = cpus()
        print_note(f"""The client is on CPU {client_cpu}, and sleeps when idle. The primary is
            on CPU {broker_cpu}. The standbys and etcd are on CPU {client_cpu}. The nodes of a
            RabbitMQ that this program starts are free to use both CPUs.""")

    # Transient traffic, against a lone broker's

    def start_pair(self, fixture: Fixture) -> tuple[Cluster, dict[transient.Variant, Target]]:
        """The lone broker is plugged into the same bridge as the primary."""
        cluster = prepare_cluster(fixture, transient.LINK, self.volume)
        primary = found_on_two_cpus(cluster)
        assert cluster.network
        place = cluster.network.add_place()
        cluster.network.add_client_link(place)
        place.host.add_address(BROKER_LINK, LONE_IP)
        testbed = Testbed(fixture, place.host, cluster.client,
                          ["--listen", f"{LONE_IP}:{AMQP_PORT}"], ["--uri", f"amqp://{LONE_IP}"])
        return cluster, {LONE: testbed.start(*self.volume.data_dir(fixture)), PRIMARY: primary}

    def measure_transient(self) -> None:
        rates: dict[str, transient.Rates] = {size: {LONE: [], PRIMARY: []} for size in TRANSIENT}
        print("a lone broker, and a primary", file=sys.stderr)
        for _ in range(self.options.runs):
            with Fixture(self.options.build) as fixture:
                cluster, brokers = self.start_pair(fixture)
                epoch = cluster.nodes[0].status()["epoch"]
                for size, load in TRANSIENT.items():
                    transient.run_rounds(brokers, load, self.meter.seconds, rates[size])
                _require_three_copies(cluster, epoch)
        rows = [["Size", LONE.title, PRIMARY.title, "Share", "Target"]]
        for size, each in rates.items():
            low, median, high = statistics.quantiles(
                rate / other for rate, other in zip(each[PRIMARY], each[LONE]))
            rows.append([size, *(f"{statistics.median(bursts):,.0f}/s" for bursts in each.values()),
                         f"**{median:.1%}** ({low:.0%} to {high:.0%})", "95%"])
        print_table("Transient, on sockets, and the primary's share of the lone broker's rate in"
                    " the same round: its median and quartiles", rows)
        print_note(f"Both have a data directory, and all their threads on CPU {cpus()[1]}. The"
                   f" client, the standbys and etcd are on CPU {cpus()[0]}.")
