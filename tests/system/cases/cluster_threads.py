"""All threads of a cluster's nodes at once. ./dev test --threads runs this under TSan."""

import contextlib
import http.client
import threading
from concurrent.futures import ThreadPoolExecutor

from checks import holds
from cluster import Cluster
from cluster_checks import MEMORY, api
from cluster_load import Load
from fixture import LOCAL, wait_for
from harness import case

RATE = 200
POLL_SECONDS = 0.1


def monitor(cluster, ended):
    """Returns the nodes that gave both their status and their metrics. One that is down or
    restarting gives neither."""
    answered = set()
    while not ended.wait(POLL_SECONDS):
        for node in cluster.running():
            with contextlib.suppress(OSError, http.client.HTTPException):
                metrics = api(node)._replace(login=None).send("GET", "/metrics")
                status = LOCAL.attempt(*node.broker.ctl_command, "status")
                if metrics.status == 200 and status.returncode == 0:
                    answered.add(node)
    return answered


def switch_over(cluster):
    """Asks again if a failover, which a slow node can cause, has come in between."""
    def has_switched():
        primary = cluster.settled()
        return LOCAL.attempt(*primary.broker.ctl_command, "switchover",
                             cluster.others(primary)[0].name).returncode == 0

    wait_for("a switchover", has_switched)


@case
def nodes_switch_over_fail_and_rejoin_under_load(t):
    """A node keeps its log across an exec, and its kill or stop fails on a report in that log."""
    cluster = Cluster(t, "af_packet", *MEMORY)
    cluster.found()
    load, ended = Load(cluster, RATE, backlog=False), threading.Event()
    with ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as stack:
        stack.callback(ended.set)
        monitoring = pool.submit(monitor, cluster, ended)
        load.await_deliveries()
        switch_over(cluster)
        load.await_confirms()
        killed = cluster.settled()
        killed.kill()
        load.await_confirms()
        killed.start()
        cluster.settled()
        load.await_confirms()
        load.drain()
    holds(monitoring.result(), "a node that answered the monitor", monitoring.result())
