"""Planned work on a cluster: founding it on existing data, upgrades, backups and changing nodes."""

import json
import shutil
from types import SimpleNamespace

from admin import export_definitions, fails
from cases.format_1 import check_messages, check_topology
from checks import equal, includes
from cluster import Cluster
from cluster_checks import (MEMORY, await_api_nodes, await_metrics, fingerprint, founded, health,
                            make_primary, reports, store, stored)
from cluster_load import Load
from fixture import BOTH_TRANSPORTS, KIB, MULTICORE
from harness import case, numbered
from node import Node, unpack_frozen_store

BACKLOG = [str(number).ljust(2 * KIB) for number in range(3000)]  # several segments


@case
def store_of_the_first_format_becomes_the_first_node(t):
    """With min_copies 1 the first node serves before any other has a copy."""
    cluster = Cluster(t, "af_packet", *MEMORY)
    first = cluster.nodes[0]
    shutil.copytree(unpack_frozen_store(t, 1), first.directory)
    first.start()
    reports(first, "wirehare-ctl cluster_init")
    first.broker.ctl("cluster_init", "--min-copies", 1)
    equal(cluster.primary(), first)
    reports(first, "there is only one copy", in_log=False)
    equal(t.channel(first.broker).ready("work"), 39)
    fails(first.broker, 69, "only 1 nodes are in sync", "set_min_copies", 2)

    cluster.start()
    cluster.settled().broker.ctl("set_min_copies", 2)
    make_primary(first)
    first.kill()
    broker = cluster.primary().broker
    check_topology(SimpleNamespace(broker=broker, channel=lambda: t.channel(broker)))
    check_messages(t.channel(broker))


@case
def directory_of_a_lone_broker_becomes_the_first_node(t):
    cluster = Cluster(t, MULTICORE, *MEMORY)
    first = cluster.nodes[0]
    lone = Node(t, *MEMORY, directory=first.directory)
    lone.broker.ctl("add_user", "ann", "secret")
    lone.channel().declare("work", durable=True)
    lone.store("work", BACKLOG)
    lone.stop("sigkill")
    cluster.found()
    fails(cluster.nodes[1].broker, 69, "exists already", "cluster_init")
    first.kill()
    cluster.primary().broker.ctl("authenticate_user", "ann", "secret")
    equal(stored(t, cluster.primary()), BACKLOG)


@case(setup=[*BOTH_TRANSPORTS, "af_xdp"])
def switchovers_and_a_rolling_restart_redeliver_nothing_that_was_acked(t, setup):
    """The consumers may be starved of CPU for longer than a primary waits by default."""
    cluster, _ = founded(t, setup, "--cluster-ack-wait", 3000)
    load = Load(cluster, rate=1000, backlog=False)

    def await_traffic():
        load.await_confirms()
        load.await_deliveries()
        return cluster.settled()

    # An upgrade: first the standbys, then a switchover, and then the node that was the primary.
    old = await_traffic()
    for standby in cluster.others(old):
        standby.restart()
        await_traffic()
    old.broker.ctl("switchover", cluster.others(old)[0].name)
    await_traffic()
    old.restart()
    await_traffic()
    make_primary(old)
    # A primary that is just stopped hands over too.
    await_traffic().restart()
    await_traffic()
    load.drain()
    equal(load.repeats(), 0)


@case(setup=BOTH_TRANSPORTS)
def backup_of_the_primary_serves_alone_and_founds_a_new_cluster(t, setup):
    cluster, old = founded(t, setup)
    store(t, old, BACKLOG)
    make_primary(primary := cluster.others(old)[0])
    store(t, primary, ["in a later epoch"])
    load = Load(cluster, rate=1000)
    load.await_confirms()
    copies = [t.scratch_path("backup") for _ in range(2)]
    fails(old.broker, 69, "Take the backup on the primary", "backup", copies[0])
    for copy in copies:
        primary.broker.ctl("backup", copy)
        includes(json.loads(primary.broker.ctl("check_store", copy, "--formatter", "json")),
                 {"sound": True})
    load.drain()
    definitions = export_definitions(primary.broker)
    cluster.stop()

    lone = Node(t, *MEMORY, directory=copies[0])
    equal(export_definitions(lone.broker), definitions)
    equal(stored(t, lone), [*BACKLOG, "in a later epoch"])

    heir = Cluster(t, MULTICORE, *MEMORY, name="heir")
    shutil.copytree(copies[1], heir.nodes[0].directory)
    store(t, heir.found(), ["in the new cluster"])
    heir.nodes[0].kill()
    equal(stored(t, heir.primary()), [*BACKLOG, "in a later epoch", "in the new cluster"])


@case
def node_is_replaced_and_forgotten(t):
    cluster, primary = founded(t, MULTICORE)
    store(t, primary, numbered(10))
    kept, gone = cluster.others(primary)
    fails(primary.broker, 69, "is running; stop it first", "forget_cluster_node", gone.name)
    gone.kill()
    files = fingerprint(gone.directory)
    reports(kept, f"node '{gone.name}' is absent", in_log=False)
    cluster.settled()
    await_api_nodes(primary, **{primary.name: ("primary", True, True),
                                kept.name: ("standby", True, True),
                                gone.name: ("absent", False, False)})
    await_metrics(primary, {"copies": 2, f'node_up{{node="{gone.name}"}}': 0,
                            f'node_in_sync{{node="{gone.name}"}}': 0})
    health(primary, "cluster", 503, f"node '{gone.name}' is absent")
    health(kept, "node-is-quorum-critical", 503, "too few copies")
    fails(kept.broker, 75, f"node '{gone.name}' is not in sync", "--timeout", 2,
          "switchover", gone.name)
    fails(kept.broker, 69, f"run this on the primary, node '{primary.name}'",
          "forget_cluster_node", gone.name)

    primary.broker.ctl("forget_cluster_node", gone.name)
    primary.broker.process.await_text(f"the operator removes node '{gone.name}'")
    (new := cluster.add_node("d")).start()
    make_primary(new)
    await_api_nodes(new, **{node.name: ("primary" if node is new else "standby", True, True)
                            for node in cluster.running()})
    for check in ("cluster", "node-is-quorum-critical"):
        health(new, check, 200)
    equal(stored(t, new), numbered(10))
    equal(fingerprint(gone.directory), files)
