"""Helpers for the cases of a cluster: storing messages, and what a node tells the operator."""

import hashlib

import wire
from admin import attempt, publish_confirmed
from api_client import Api
from checks import equal, holds
from cluster import Cluster
from fixture import wait_for
from harness import texts
from node import PERSISTENT, take_all

MEMORY = ("--memory", "32M")


def founded(t, setup, *words, **options):
    """Returns a cluster with all three nodes in sync and the durable queue "work", and its
    primary."""
    cluster = Cluster(t, setup, *MEMORY, *words, **options)
    channel = t.channel(cluster.found().broker)
    channel.declare("work", durable=True)
    channel.connection.end("close")
    return cluster, cluster.settled()


def store(t, node, bodies, queue="work", **options):
    channel = t.channel(node.broker)
    equal(publish_confirmed(channel, queue, bodies, **PERSISTENT, **options), ["ack"] * len(bodies))
    channel.connection.end("close")


def stored(t, node, queue="work"):
    """Consumes the queue, and returns the bodies."""
    channel = t.channel(node.broker)
    bodies = texts(take_all(channel, queue))
    channel.connection.end("close")
    return bodies


def confirming(t, node):
    channel = t.channel(node.broker)
    channel.call("confirm.select")
    return channel


def await_end(connection):
    """Sends heartbeats until the connection ends. Only a segment draws a reset from a new stack."""
    def has_ended():
        connection.write(wire.frame(wire.HEARTBEAT, 0))
        connection.listen(0.1)
        return connection.at_end

    wait_for("the end of the connection", has_ended)


def make_primary(node):
    """Asks again if a failover, which a stall of the machine can cause, has come in between."""
    def switch_over():
        node.cluster.settled()
        attempt(node.broker, "switchover", node.name)
        return node.cluster.settled()

    wait_for("the switchover", switch_over, node)


def api(node):
    return Api(node.http_port, host=node.place.host)


def health(node, check, status, mention=""):
    wait_for(f"the check {check} of {node}",
             lambda: api(node).send("GET", f"health/checks/{check}").status, status)
    api(node).expect(status, "GET", f"health/checks/{check}", mention=mention)


def await_metrics(node, expected):
    """`expected` has the series of the cluster, without the prefix of their names."""
    def scraped():
        text = api(node)._replace(login=None).expect(200, "GET", "/metrics").body.decode()
        values = dict(line.removeprefix("wirehare_cluster_").rsplit(" ", 1)
                      for line in text.splitlines() if line.startswith("wirehare_cluster_"))
        return {series: float(values[series]) for series in expected if series in values}

    wait_for(f"the metrics of {node}", scraped, expected)


def await_api_nodes(node, **expected):
    """`expected` has each node's role, and whether it is running and in sync."""
    wait_for("/api/nodes", lambda: {row["name"]: (row["role"], row["running"], row["in_sync"])
                                    for row in api(node).get("nodes")}, expected)


def reports(node, problem, in_log=True):
    """cluster_status must come to name the problem, in both forms, and so must the log."""
    wait_for(f"the problem {problem!r} of {node}",
             lambda: any(problem in each for each in node.status().get("problems", []))
             or node.status())
    report = node.broker.ctl("cluster_status")
    holds(problem in " ".join(report.split()), f"a mention of {problem!r}", report)
    if in_log:
        node.broker.process.await_text(problem)


def fingerprint(directory):
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest()
            for path in directory.iterdir()}
