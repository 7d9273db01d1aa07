"""How clients find the primary: by an address that floats, or by being refused at the others."""

import errno
import select
import socket
import ssl
import struct

import wire
from cases.celery_worker import APP, kill
from certificates import Authority
from checks import equal, holds
from cluster import Cluster
from cluster_checks import (MEMORY, api, await_api_nodes, await_metrics, founded, make_primary,
                            store, stored)
from cluster_network import CLIENT_BRIDGE
from fixture import (AMQPS_PORT, BROKER_IP, BROKER_LINK, DPDK_SETUPS, MULTICORE, NEIGHBOUR_IP,
                     TIMEOUT_SECONDS, wait_for)
from harness import case
from tls_broker import TlsConnection
from work_queue_demo import java_program

ETH_P_ALL, ETH_P_IP, ETH_P_ARP = 0x0003, 0x0800, 0x0806
READY = "health/checks/ready-to-serve-clients"


def mac_of(node):
    return node.place.host.run("cat", f"/sys/class/net/{BROKER_LINK}/address").strip()


class Listener:
    """Hears the ARP and IPv4 frames that the nodes send to the clients."""

    def __init__(self, t, cluster):
        self._nodes = {mac_of(node): node for node in cluster.nodes}
        self._senders, self._announcers = set(), []
        with cluster.client.entered():
            self._socket = t.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
            self._socket.bind((CLIENT_BRIDGE, ETH_P_ALL))
        self._socket.setblocking(False)

    def _read(self):
        while True:
            try:
                frame = self._socket.recv(42)
            except BlockingIOError:
                return
            source, kind = struct.unpack_from(">6x6sH", frame)
            if (node := self._nodes.get(source.hex(":"))) and kind in (ETH_P_IP, ETH_P_ARP):
                self._senders.add(node)
                if kind == ETH_P_ARP and frame[28:32] == frame[38:] == socket.inet_aton(BROKER_IP):
                    self._announcers.append(node)

    def senders(self):
        self._read()
        return self._senders

    def announcements(self, node):
        self._read()
        return self._announcers.count(node)


def error_of_heartbeat(sock):
    sock.settimeout(TIMEOUT_SECONDS)
    try:
        sock.sendall(wire.frame(wire.HEARTBEAT, 0))
        return sock.recv(1)
    except OSError as error:
        return error.errno


@case(setup=DPDK_SETUPS)
def address_floats_to_the_new_primary(t, setup):
    cluster, old = founded(t, setup)
    listener = Listener(t, cluster)
    cluster.client.run("ip", "neighbour", "flush", "all")
    cluster.client.run("ping", "-c1", "-w30", BROKER_IP)
    store(t, old, ["before"])
    stale = [t.connect(old.broker) for _ in range(6)]  # enough to reach each core
    equal(stale[0].offer.heartbeat, 10)
    equal(listener.senders(), {old})

    old.kill()
    new = cluster.primary()
    # The client's ARP entry is still fresh, so only an announcement can change it.
    wait_for("the client's ARP entry",
             lambda: mac_of(new) in cluster.client.run("ip", "neighbour", "show", BROKER_IP))
    equal([error_of_heartbeat(each.socket) for each in stale], [errno.ECONNRESET] * len(stale))
    wait_for("announcements beyond the first five", lambda: listener.announcements(new) > 6)

    listener = Listener(t, cluster)
    old.start()
    equal(cluster.settled(), new)
    cluster.client.run("ip", "neighbour", "flush", "all")
    equal(stored(t, new), ["before"])
    equal(listener.senders(), {new})


def idle_sockets(t, node, authority, far):
    """Plain and TLS connections, from the broker's subnet and from behind its gateway."""
    context = ssl.create_default_context(cafile=authority.certificate)
    connections = [t.dial(node.broker) for _ in range(6)]
    for host in (node.cluster.client, far):
        with host.entered():
            connections.append(TlsConnection((BROKER_IP, AMQPS_PORT), context).tls_handshake())
        t.callback(connections[-1].socket.close)
    return [each.handshake(heartbeat=0).socket for each in connections]


def host_behind(t, router):
    far = t.host()
    router.wire("far0", far, "far0")
    router.add_address("far0", "203.0.113.1")
    router.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
    far.add_address("far0", "203.0.113.2")
    far.run("ip", "route", "add", "default", "via", "203.0.113.1")
    return far


@case(setup=DPDK_SETUPS)
def idle_connections_are_reset_by_each_new_primary(t, setup):
    """The first are in the whole set that a standby gets as it connects, and the second are
    changes."""
    authority = Authority(t)
    cluster = Cluster(t, setup, *MEMORY, "--gateway", NEIGHBOUR_IP,
                      *authority.issue_to_broker().options())
    far, old = host_behind(t, cluster.client), cluster.found()
    t.channel(old.broker).declare("work", durable=True)
    for reconnects in (True, False):
        idle = idle_sockets(t, old, authority, far)
        for standby in cluster.others(old) if reconnects else []:
            standby.restart()
            cluster.settled()
        # The standbys get these commits after the news of the connections.
        for body in ("first", "second"):
            store(t, old, [body])
        equal(select.select(idle, [], [], 0)[0], [])
        old.kill()
        wait_for("the connections that have ended", lambda: len(select.select(idle, [], [], 0)[0]),
                 len(idle))
        equal({sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) for sock in idle},
              {errno.ECONNRESET})
        old.start()
        old = cluster.settled()


def connect_error(node):
    """A silent node gives another error than one that refuses."""
    with node.cluster.client.entered(), socket.socket() as sock:
        sock.settimeout(TIMEOUT_SECONDS)
        return sock.connect_ex(node.address)


def check_signposts(cluster, primary):
    for node in cluster.nodes:
        anonymous, is_primary = api(node)._replace(login=None), node is primary
        equal(connect_error(node), 0 if is_primary else errno.ECONNREFUSED)
        anonymous.expect(200 if is_primary else 503, "GET", READY,
                         mention="" if is_primary else f"the primary is '{primary.name}'")
        await_metrics(node, {'role{role="primary"}': is_primary, "copies": 3, "problems": 0,
                             'role{role="standby"}': not is_primary,
                             **{f'node_lag_bytes{{node="{name}"}}': 0 for name in "abc"}})
        report = node.broker.ctl("cluster_status")
        holds(f"Primary    {primary.name}\n" in report and "No problems" in report,
              "the primary, and no problem", report)
    await_api_nodes(primary, **{node.name: ("primary" if node is primary else "standby", True, True)
                                for node in cluster.nodes})


@case(setup=[MULTICORE, *DPDK_SETUPS])
def standbys_refuse_clients_and_point_at_the_primary(t, setup):
    cluster, old = founded(t, setup, floating=False)
    check_signposts(cluster, old)
    store(t, old, ["before"])
    make_primary(new := cluster.others(old)[0])
    check_signposts(cluster, new)
    equal(stored(t, new), ["before"])


def tell(process, line):
    process.popen.stdin.write(f"{line}\n".encode())
    process.popen.stdin.flush()


@case
def java_client_recovers_by_itself(t):
    cluster, old = founded(t, "af_packet")
    client = t.spawn(cluster.client, *java_program(t, "RecoveringClient"), *old.address)
    tell(client, "held")
    for line in ("confirmed held", "work: held fresh", "own: held fresh"):
        client.await_text(line)
    old.kill()
    client.await_text("recovered")
    tell(client, "next")
    for line in ("work: held redelivered", "confirmed next", "work: next fresh", "own: next fresh"):
        client.await_text(line)
    client.popen.stdin.close()
    equal(client.popen.wait(TIMEOUT_SECONDS), 0)


@case
def celery_worker_carries_on(t):
    """By default Celery asks for no confirms, so it would lose a result that it wrote into a stale
    connection. Here the failover falls between tasks."""
    cluster, old = founded(t, "af_packet")
    app = [APP, *old.address]
    process = t.spawn(cluster.client, *app, "reconnecting-worker", "only")
    t.callback(kill, process)
    process.await_word("ready")
    cluster.client.run(*app, "postpone", 3)
    equal(cluster.client.run(*app, "square", 3), "0 1 4\n")
    old.broker.await_counts("celery", unacknowledged=3, ready=0)
    old.kill()
    new = cluster.primary()
    equal(cluster.client.run(*app, "square", 4), "0 1 4 9\n")
    new.broker.await_counts("celery", unacknowledged=3, ready=0)
