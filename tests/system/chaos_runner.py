"""Random faults on a cluster under load, within what the cluster is meant to survive.

Each round starts with all three nodes in sync, makes one fault or two, and repairs them. A seed
fixes the faults and their times, though not how the processes are scheduled.
"""

import json
import random
import shutil
import time
from collections import Counter

from admin import attempt
from checks import holds, includes
from cluster import Cluster
from cluster_load import Load
from fixture import LOCAL, wait_for

# With this budget the segments are small, so that checkpoints and removals are frequent.
OPTIONS = ("--memory", "32M")
PAIR_CHANCE, EARLY_REPAIR_CHANCE, PRIMARY_CHANCE = 0.3, 0.2, 0.7
EARLY_REPAIR_SECONDS_MAX = 3  # which is past the lease

# The methods that make the faults, with their weights. Each returns the function that repairs it.
FAULTS = {
    "kill": 5, "kill_all": 1, "stop": 1, "pause": 3, "partition": 2, "one_way_partition": 2,
    "partial_partition": 1, "client_link": 1, "wipe_disk": 2, "wipe_etcd": 1, "kill_etcd_member": 1,
    "switchover": 3,
}
# Together, these may leave one whole copy, and a restore could not know that it is the latest.
FATAL_PAIR = {"wipe_disk", "wipe_etcd"}


class Chaos:
    def __init__(self, fixture, seed, rate, narrate=lambda line: None):
        self.random, self.narrate = random.Random(seed), narrate
        self.counts, self.pairs, self.journal = Counter(), 0, []
        self.cluster = Cluster(fixture, "af_packet", *OPTIONS, etcd_members=3)
        self.rate, self.load = rate, None
        self.primary, self._commands = None, []  # of the round

    def note(self, text):
        self.journal.append(f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} {text}")
        self.narrate(self.journal[-1])

    # The faults. The second of a pair can meet a node that the first has ended.

    def kill(self, node):
        if node.is_running:
            node.kill()
        return self.cluster.start

    def kill_all(self, _node):
        for node in self.cluster.running():
            node.pause()
        for node in self.cluster.running():
            node.kill()
        return self.cluster.start

    def stop(self, node):
        if node.is_running:
            node.stop()
        return self.cluster.start

    def pause(self, node):
        if node.is_running:
            node.pause()
        return node.resume

    def wipe_disk(self, node):
        self.kill(node)
        node.wipe()
        return self.cluster.start

    def _surroundings(self, node):
        return [other.place for other in self.cluster.others(node)] + self.cluster.etcd_places

    def partition(self, node):
        node.isolate()
        return self.cluster.network.heal

    def one_way_partition(self, node):
        sides = [[node.place], self._surroundings(node)]
        self.random.shuffle(sides)
        self.note(f"  {node} {'is not heard' if sides[0] == [node.place] else 'hears nothing'}")
        self.cluster.network.cut(*sides)
        return self.cluster.network.heal

    def partial_partition(self, node):
        """The node loses some of the other nodes and of etcd's members."""
        places = self.random.sample(self._surroundings(node), self.random.randint(1, 4))
        self.note(f"  {node} is cut off from {', '.join(place.ip for place in places)}")
        self.cluster.network.partition([node.place], places)
        return self.cluster.network.heal

    def client_link(self, node):
        node.set_client_link("down")
        return lambda: node.set_client_link("up")

    def kill_etcd_member(self, _node):
        self.random.choice(self.cluster.etcd.members).kill()
        return self.cluster.etcd.start

    def wipe_etcd(self, node):
        self.cluster.etcd.wipe()
        return lambda: self._restore(node)

    def _restore(self, preferred):
        """A node that the other fault of a pair has left behind may be joining, and refuses."""
        for node in (preferred, *self.cluster.others(preferred)):
            node.await_status(etcd="no_record")
            result = attempt(node.broker, "cluster_restore")
            self.note(f"  cluster_restore on {node}: {(result.stdout + result.stderr).strip()}")
            if "no whole copy" not in result.stderr:
                break
        holds(result.returncode == 0, "a restored cluster", result)

    def switchover(self, node):
        """The command is given to this node. It runs in the background, so that a second fault can
        strike in the middle."""
        target = self.random.choice(self.cluster.others(self.primary))
        self.note(f"  to {target}")
        process = self.cluster.processes.spawn(LOCAL, *node.broker.ctl_command, "switchover",
                                               target.name)
        process.popen.stdin.close()
        self._commands.append(process)
        return process.kill

    # The rounds

    def _choose(self, count_max):
        names = self.random.choices(list(FAULTS), list(FAULTS.values()), k=2)
        is_pair = (self.random.random() < PAIR_CHANCE and count_max > 1 and names[0] != names[1]
                   and set(names) != FATAL_PAIR and names[1] != "switchover")
        return names if is_pair else names[:1]

    def _make(self, name):
        standby = self.random.choice(self.cluster.others(self.primary))
        node = self.primary if self.random.random() < PRIMARY_CHANCE else standby
        self.counts[name] += 1
        self.note(f"{self.counts.total()}: {name} at {node}; the primary was {self.primary}")
        return getattr(self, name)(node)

    def _await_effect(self, names):
        """Confirms must go on during any single fault that leaves two nodes. A primary that is cut
        off from some of them and from some of etcd may have to wait for the repair."""
        if (self.random.random() < EARLY_REPAIR_CHANCE or len(names) > 1
                or names[0] in ("kill_all", "partial_partition")):
            time.sleep(self.random.uniform(0, EARLY_REPAIR_SECONDS_MAX))
            return
        for process in self._commands:
            wait_for("the switchover", lambda: process.popen.poll() is not None)
            self.note(f"  {process.log().strip()}")
        self.load.await_confirms()

    def play(self, names):
        self.primary, self._commands, repairs = self.cluster.settled(), [], {}
        for name in names:
            # The times of a takeover span from milliseconds to seconds.
            time.sleep(10 ** self.random.uniform(-2.5, 0.4 if repairs else -0.7))
            repairs[name] = self._make(name)
        self.pairs += len(names) > 1
        self._await_effect(names)
        self.random.shuffle(names)
        for name in sorted(names, key=lambda name: name == "wipe_etcd"):
            self.note(f"  repairing {name}")
            repairs[name]()
        self.load.await_confirms()

    def start(self):
        self.cluster.found()
        self.load = Load(self.cluster, self.rate, patience=1)
        self.load.await_confirms()

    def run(self, faults):
        while (left := faults - self.counts.total()) > 0:
            self.play(self._choose(left))

    def finish(self):
        self.cluster.settled()
        self.load.drain()
        self.cluster.settled()
        self.cluster.stop()
        for node in self.cluster.nodes:
            report = node.broker.ctl("check_store", node.directory, "--formatter", "json")
            includes(json.loads(report), {"sound": True, "lost": 0, "messages": 0})

    def keep_evidence(self, directory):
        """Copies the logs and the data directories, as they are at this moment."""
        directory.mkdir()
        for node in self.cluster.running():
            if node.broker.process.popen.poll() is None:
                self.note(f"the status of {node}: {node.status()}")
                node.pause()
        (directory / "faults.log").write_text("\n".join(self.journal) + "\n")
        (directory / "nodes.log").write_text(self.cluster.log() + "\n")
        for node in self.cluster.nodes:
            if node.directory.exists():
                shutil.copytree(node.directory, directory / node.name)
        for member in self.cluster.etcd.members:
            if member.process:
                (directory / f"{member.name}.log").write_text(member.process.log())
