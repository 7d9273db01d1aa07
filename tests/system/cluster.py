"""A cluster of real brokers on a real etcd, for the system tests, chaos runs and the benchmarks.

    cluster = Cluster(fixture, "af_packet")     # three nodes in namespaces, and a floating address
    old = cluster.found()
    old.kill()
    cluster.primary().broker.ctl("list_queues")

On kernel sockets the nodes are on loopback, and need no root, unless `namespaces` is given. When
the fixture closes, every node that still runs must stop cleanly.
"""

import contextlib
import json
import os
import secrets
import shutil
import signal
import socket
import tempfile
from pathlib import Path
from typing import Any, Sequence

from certificates import Authority
from cluster_network import ClusterNetwork, Place
from etcd import Etcd
from fixture import (AMQP_PORT, BROKER_IP, BROKER_LINK, LOCAL, MULTICORE, SETUPS, Arg, Broker,
                     Fixture, FixtureError, Process, core_list, free_port, wait_for)

LOOPBACK = Place(LOCAL, "127.0.0.1")
STATUS_SECONDS = 2  # after which a node counts as silent, and is asked again

Status = dict[str, Any]


def memory_directory(fixture: Fixture) -> Path:
    """A directory on a tmpfs. A busy disk can stall a sync for so long that the cluster acts on it.
    Root mounts one, since a container's /dev/shm is small."""
    if os.geteuid() == 0:
        return fixture.file_system("tmpfs")
    return Path(fixture.enter_context(tempfile.TemporaryDirectory(prefix="wirehare-",
                                                                  dir="/dev/shm")))


def write_secret(fixture: Fixture) -> Path:
    path = fixture.scratch_path("secret")
    path.touch(0o600)
    path.write_text(secrets.token_hex(32) + "\n")
    return path


class ClusterNode:
    """A node, and the processes that run as it one after another. `broker` is the latest.

    `directory`, `secret` and `options` may be changed before a start.
    """

    broker: Broker

    def __init__(self, cluster: "Cluster", name: str) -> None:
        self.cluster, self.name = cluster, name
        self.directory, self.secret = cluster.home / name, cluster.secret
        self.options: list[Arg] = []
        self.place = cluster.network.add_place() if cluster.network else LOOPBACK
        self.cluster_port, self.http_port = free_port(), free_port()
        self.address = (self.place.ip, free_port())
        self.processes: list[Process] = []
        self.is_running = self.is_paused = False
        self._admin_socket = cluster.fixture.scratch_path("sock")
        if cluster.network:
            self._plug_in(cluster.network)

    def __repr__(self) -> str:
        return self.name

    def _plug_in(self, network: ClusterNetwork) -> None:
        own_ip = f"192.0.2.{11 + len(self.cluster.nodes)}"
        self.address = (BROKER_IP if self.cluster.is_floating else own_ip, AMQP_PORT)
        network.add_client_link(self.place)
        if not self.cluster.setup.driver:
            self.place.host.add_address(BROKER_LINK, own_ip)

    def command(self) -> list[Arg]:
        cluster, (ip, port) = self.cluster, self.address
        driver, cores = cluster.setup
        words: list[Arg] = [
            cluster.fixture.build / "wirehare", "--admin-socket", self._admin_socket,
            "--data-dir", self.directory, "--allow-remote-guest",
            "--http", f"127.0.0.1:{self.http_port}", "--etcd", cluster.etcd.endpoints,
            "--cluster-name", cluster.name, "--node-name", self.name,
            "--cluster-listen", f"{self.place.ip}:{self.cluster_port}",
            "--cluster-secret", self.secret]
        if cores:
            words += ["--cores", core_list(cores)]
        if driver:
            words += ["--nic", f"{driver},iface={BROKER_LINK}", "--address", f"{ip}/24"]
        else:
            words += ["--listen", f"{ip}:{port}"]
        return [*words, *cluster.options, *self.options]

    def spawn(self) -> None:
        """Starts the broker, and does not wait for it."""
        fixture = self.cluster.fixture
        process = self.cluster.processes.spawn(self.place.host, *self.command())
        assert process.popen.stdin
        process.popen.stdin.close()  # A chaos run starts more brokers than it has descriptors.
        self.processes.append(process)
        self.broker = Broker(process, self.address, self.cluster.client,
                             [fixture.build / "wirehare-ctl", "--admin-socket", self._admin_socket])
        self.is_running = True

    def start(self) -> None:
        self.cluster.start(self)

    def status(self) -> Status:
        """What cluster_status says, or nothing if the node does not answer. This asks the admin
        socket directly, since it is polled."""
        if not self.is_running or self.is_paused:
            return {}
        if self.broker.process.popen.poll() is not None:
            raise self.broker.process.failure(f"ended with {self.broker.process.popen.returncode}")
        with socket.socket(socket.AF_UNIX) as sock, contextlib.suppress(OSError, ValueError):
            sock.settimeout(STATUS_SECONDS)
            sock.connect(str(self._admin_socket))
            sock.sendall(b'{"command": "cluster_status"}\n')
            with sock.makefile() as reader:
                return dict(json.load(reader).get("fields", {}))
        return {}

    def await_status(self, **expected: object) -> Status:
        status: Status = {}

        def fields() -> Status:
            nonlocal status
            status = self.status()
            return {name: status[name] for name in expected if name in status}

        wait_for(f"the status of {self.name}", fields, expected)
        return status

    def log(self) -> str:
        return "".join(process.log() for process in self.processes)

    def kill(self) -> None:
        self.is_running = self.is_paused = False
        self.broker.process.crash()

    def stop(self) -> None:
        self.resume()
        self.is_running = False
        self.broker.process.stop()

    def restart(self) -> None:
        self.stop()
        self.start()

    def pause(self) -> None:
        """Returns once all threads have stopped."""
        popen = self.broker.process.popen
        popen.send_signal(signal.SIGSTOP)
        if popen.returncode is None:
            os.waitid(os.P_PID, popen.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        self.is_paused = True

    def resume(self) -> None:
        self.broker.process.popen.send_signal(signal.SIGCONT)
        self.is_paused = False

    def wipe(self) -> None:
        assert not self.is_running
        shutil.rmtree(self.directory)

    def isolate(self) -> None:
        """Cuts the node off from the others and from etcd, but not from the clients."""
        assert self.cluster.network
        others = [node.place for node in self.cluster.others(self)]
        self.cluster.network.partition([self.place], others + self.cluster.etcd_places)

    def set_client_link(self, state: str) -> None:
        assert self.cluster.network
        self.cluster.network.set_client_link(self.place, state)


class Cluster:
    """The nodes "a", "b" and "c", none of which is started yet. `options` go to each of them.

    On DPDK all nodes have one address, unless `floating` is False. `home` holds the data of the
    nodes and of etcd, and is by default in memory. With an `authority`, etcd demands TLS. A cluster
    on loopback can share the `etcd` of another.
    """

    def __init__(self, fixture: Fixture, setup: str = MULTICORE, *options: Arg,
                 namespaces: bool = False, floating: bool = True, etcd_members: int = 1,
                 home: Path | None = None, authority: Authority | None = None,
                 etcd: Etcd | None = None, name: str = "test") -> None:
        self.fixture, self.setup, self.name = fixture, SETUPS[setup], name
        self.options = list(options)
        self.is_floating = floating and self.setup.driver is not None
        self.home = Path(tempfile.mkdtemp(dir=home or memory_directory(fixture)))
        self.secret = write_secret(fixture)
        self.network = (ClusterNetwork(fixture, offloads=not self.setup.driver)
                        if namespaces or self.setup.driver else None)
        self.client = self.network.client if self.network else LOCAL
        self.etcd_places = [self.network.add_place() if self.network else LOOPBACK
                            for _ in range(etcd_members)]
        # A fixture kills its processes in reverse order. Those of the cluster have one of their
        # own, so that none is killed before the nodes have stopped.
        self.processes = fixture.enter_context(Fixture(fixture.build))
        self.etcd = etcd or Etcd(self.processes, self.etcd_places, authority, home=self.home)
        self.nodes: list[ClusterNode] = []
        for node_name in "abc":
            self.add_node(node_name)
        fixture.push(self._finish)

    def _finish(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:
            if error is None:
                self.stop()
        except FixtureError as failure:
            error = failure
            raise
        finally:
            if error is not None:
                error.add_note(self.log())

    def log(self) -> str:
        """The lines of all nodes, in the order of their times."""
        lines = [(line, node.name) for node in self.nodes for line in node.log().splitlines()]
        return "\n".join(f"{name}: {line}" for line, name in sorted(
            lines, key=lambda item: item[0].partition("Z")[0] if item[0][:1].isdigit() else "~"))

    def add_node(self, name: str) -> ClusterNode:
        self.nodes.append(ClusterNode(self, name))
        return self.nodes[-1]

    def running(self) -> list[ClusterNode]:
        return [node for node in self.nodes if node.is_running]

    def others(self, *nodes: ClusterNode) -> list[ClusterNode]:
        return [node for node in self.nodes if node not in nodes]

    def start(self, *nodes: ClusterNode) -> None:
        """Starts these nodes, or else all that are not running, and waits until they answer."""
        starting = nodes or self.others(*self.running())
        for node in starting:
            node.spawn()
        for node in starting:
            node.await_status(node=node.name)

    def stop(self) -> None:
        """Stops the primary first each time, since it would wait for standbys that have left."""
        while running := self.running():
            max(running, key=lambda node: node.status().get("role") in ("primary", "candidate")
                ).stop()

    def found(self, *options: Arg) -> ClusterNode:
        """Starts all nodes, founds the cluster on the first, and returns the primary once all are
        in sync. `options` go to cluster_init."""
        self.start()
        self.nodes[0].broker.ctl("cluster_init", *options)
        return self.settled()

    def serving(self, among: Sequence[ClusterNode] = ()) -> tuple[ClusterNode | None, Status]:
        """The primary and its status. A node that is cut off may still claim an earlier epoch."""
        statuses = [(node, node.status()) for node in among or self.nodes]
        latest = max(status.get("epoch", 0) for _, status in statuses)
        return next(((node, status) for node, status in statuses
                     if status.get("role") == "primary" and status["epoch"] == latest), (None, {}))

    def primary(self, among: Sequence[ClusterNode] = ()) -> ClusterNode:
        """Waits until one of these nodes, or else any, is the primary."""
        node = None

        def has_primary() -> bool:
            nonlocal node
            node, _ = self.serving(among)
            return node is not None

        wait_for(f"a primary among {among or self.nodes}", has_primary)
        assert node
        return node

    def settled(self, among: Sequence[ClusterNode] = ()) -> ClusterNode:
        """Waits until just these nodes, or else all that run, are in sync and agree on a primary,
        and returns that."""
        nodes, primary = among or self.running(), None

        def in_sync() -> list[tuple[str, bool]]:
            nonlocal primary
            primary, status = self.serving(nodes)
            agreeing = [node.name for node in nodes
                        if primary and node.status().get("primary") == primary.name]
            return sorted((copy["name"], copy["state"] == "current" and copy["name"] in agreeing
                           and not status["too_few_copies"])
                          for copy in status.get("nodes", []) if copy["in_sync"])

        wait_for("the nodes in sync, and whether each is current", in_sync,
                 sorted((node.name, True) for node in nodes))
        assert primary
        return primary
