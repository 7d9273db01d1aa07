"""Starts a cluster of three wirehare nodes or of three RabbitMQ nodes, with its data on a disk."""

import dataclasses
import json
import os
import socket
import subprocess
from typing import Iterable

from cluster import Cluster, ClusterNode
from fixture import AMQP_PORT, BROKER_IP, Arg, Fixture, FixtureError, wait_for
from peers import RABBITMQ
from targets import URI, Target, cpus, on_cpus
from volume import Volume

NODES = 3
TITLES = {"af_xdp": "af_xdp, floating address", "sockets": "sockets, three addresses"}


def prepare_cluster(fixture: Fixture, link: str, volume: Volume) -> Cluster:
    """Starts only etcd, on the client's CPU. Every node and etcd have a namespace each."""
    with on_cpus(cpus()[:1]):
        cluster = Cluster(fixture, link, namespaces=True, home=volume.directory(fixture))
    cluster.setup = cluster.setup._replace(cores=())
    return cluster


def start_node(node: ClusterNode, worker_cpu: int, allowed: Iterable[int]) -> None:
    """The node's helper threads take the other allowed CPU, if there is one."""
    node.options = ["--cores", worker_cpu]
    with on_cpus(allowed):
        node.start()


def found_on_two_cpus(cluster: Cluster) -> Target:
    """The primary has the broker's CPU to itself, and the standbys share the client's. No node
    spans both, since its helper threads would then wait behind another node's spinning worker."""
    client_cpu, broker_cpu = cpus()
    for node, cpu in zip(cluster.nodes, (broker_cpu, client_cpu, client_cpu)):
        start_node(node, cpu, [cpu])
    primary = cluster.found()
    return dataclasses.replace(target_of(primary), process=primary.broker.process)


def target_of(node: ClusterNode) -> Target:
    return Target(node.cluster.fixture, node.cluster.client, ["--uri", node.broker.uri()])


class RabbitCluster:
    """The nodes share a namespace. The client connects to the first."""

    def __init__(self, fixture: Fixture, volume: Volume) -> None:
        subprocess.run([RABBITMQ, "--install"], check=True)
        self._directory = volume.directory(fixture)
        self._host, client, *_ = fixture.kernel_network()
        self.target = Target(fixture, client, ["--uri", URI])
        with on_cpus(cpus()):
            process = fixture.spawn(self._host, RABBITMQ, "--cluster", self._directory, BROKER_IP,
                                    AMQP_PORT, env=os.environ)
        fixture.callback(process.popen.wait)
        fixture.callback(process.popen.terminate)

        def listens(port: int) -> bool:
            if process.popen.poll() is not None:
                raise process.failure("ended")
            with client.entered(), socket.socket() as probe:
                return probe.connect_ex((BROKER_IP, port)) == 0

        for port in range(AMQP_PORT, AMQP_PORT + NODES):
            wait_for(f"RabbitMQ's port {port}", lambda: listens(port))

    def _ctl(self, *args: Arg) -> str:
        return self._host.run(RABBITMQ, "--ctl", self._directory, *args)

    def check_queues(self) -> None:
        """Every queue must have a running member on each node, and its leader on the client's."""
        queues = json.loads(self._ctl("list_queues", "--formatter", "json", "name", "type",
                                      "leader", "online"))
        if not queues or any((queue["type"], queue["leader"], len(queue["online"]))
                             != ("quorum", "peer0@localhost", NODES) for queue in queues):
            raise FixtureError(f"RabbitMQ should have quorum queues with {NODES} members, led by"
                               f" the first node, but has {queues}")
