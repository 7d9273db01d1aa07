"""Whom a node trusts: the secret, the owner of its directory, the link's bytes, and etcd."""

import contextlib
import select
import socket
import threading

from certificates import Authority
from checks import equal, holds
from cluster import Cluster, write_secret
from cluster_checks import MEMORY, fingerprint, founded, make_primary, reports, store, stored
from fixture import KIB, LOCAL, MULTICORE, wait_for
from harness import case
from node import Node, start_fails


def refuses_to_start(node, *mentions):
    files = fingerprint(node.directory)
    result = LOCAL.attempt(*node.command())
    holds(result.returncode == 1 and all(each in result.stderr
                                         for each in (*mentions, "Nothing was changed")),
          f"status 1 and a mention of each of {mentions}", (result.returncode, result.stderr))
    equal(fingerprint(node.directory), files)


@case
def wrong_secret_or_directory_is_refused_and_changes_no_file(t):
    cluster, primary = founded(t, MULTICORE)
    store(t, primary, ["kept"])
    other = Cluster(t, MULTICORE, *MEMORY, etcd=cluster.etcd, name="other")
    t.channel(other.found().broker).declare("foreign", durable=True)
    other.stop()
    lone = Node(t, *MEMORY)
    lone.channel().declare("foreign", durable=True)
    lone.stop("sigterm")
    (node := cluster.others(cluster.settled())[0]).stop()
    own, files = node.directory, fingerprint(node.directory)
    primary = cluster.settled()

    node.secret = write_secret(t)
    node.start()
    reports(node, "different cluster secrets")
    primary.broker.process.await_text("different cluster secrets")
    node.stop()
    node.secret = cluster.secret

    start_fails(t, own, "belongs to a node of a cluster", "Nothing was changed")
    for directory, mention in (
            (other.home / node.name, "belongs to another cluster"),
            (other.home / primary.name, f"belongs to the node '{primary.name}'"),
            (lone.directory, "holds data, but is no part of the cluster")):
        node.directory = directory
        refuses_to_start(node, mention, str(directory))
    equal(fingerprint(own), files)

    node.directory = own
    node.start()
    make_primary(node)
    equal(stored(t, node), ["kept"])


class Proxy(threading.Thread):
    """Relays the links to a node. Once `is_armed`, it flips a bit in the next large write from that
    node, and then leaves new links unanswered while `is_holding`."""

    def __init__(self, t, node):
        super().__init__(daemon=True)
        self._target = ("127.0.0.1", node.cluster_port)
        self._listener = t.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._partners, self._upstream = {}, set()
        self.is_armed = self.is_holding = self._is_over = False
        node.options += ["--cluster-advertise", "{}:{}".format(*self._listener.getsockname())]
        t.callback(self._end)
        self.start()

    def _end(self):
        self._is_over = True
        self.join()
        for sock in self._partners:
            sock.close()

    def _accept(self):
        near = self._listener.accept()[0]
        try:
            far = socket.create_connection(self._target)
        except ConnectionRefusedError:
            near.close()
            return
        self._partners |= {near: far, far: near}
        self._upstream.add(far)

    def _relay(self, sock):
        with contextlib.suppress(ConnectionError):
            if data := bytearray(sock.recv(64 * KIB)):
                if self.is_armed and sock in self._upstream and len(data) > 8 * KIB:
                    data[len(data) // 2] ^= 1
                    self.is_armed, self.is_holding = False, True
                self._partners[sock].sendall(data)
                return
        for end in (self._partners[sock], sock):
            del self._partners[end]
            end.close()

    def run(self):
        while not self._is_over:
            listeners = [] if self.is_holding else [self._listener]
            for sock in select.select([*self._partners, *listeners], [], [], 0.05)[0]:
                if sock is self._listener:
                    self._accept()
                elif sock in self._partners:
                    self._relay(sock)


@case
def damaged_frame_ends_the_link_and_reaches_no_file(t):
    cluster = Cluster(t, MULTICORE, *MEMORY)
    proxy = Proxy(t, primary := cluster.nodes[0])
    t.channel(cluster.found().broker).declare("work", durable=True)
    make_primary(primary)
    store(t, primary, ["before"])
    files = {node: fingerprint(node.directory) for node in cluster.others(primary)}
    body = "x" * 20 * KIB

    proxy.is_armed = True
    store(t, primary, [body])
    primary.broker.process.await_text("damaged in transit")
    wait_for("one standby's error", lambda: sum("damaged in transit" in n.log() for n in files), 1)
    victim = next(node for node in files if "damaged in transit" in node.log())
    cluster.settled(cluster.others(victim))
    equal(fingerprint(victim.directory), files[victim])

    proxy.is_holding = False
    make_primary(victim)
    equal(stored(t, victim), ["before", body])
    cluster.stop()


def password_options(t, password):
    path = t.scratch_path("password")
    path.touch(0o600)
    path.write_text(f"{password}\n")
    return ["--etcd-user", "broker", "--etcd-password-file", path]


@case
def etcd_with_tls_and_users_serves_a_failover(t):
    authority = Authority(t)
    credential = authority.issue("/O=wirehare")
    cluster = Cluster(t, MULTICORE, *MEMORY, "--etcd-cert", credential.certificate,
                      "--etcd-key", credential.key, authority=authority)
    cluster.etcd.require_user("broker", "secret", "wirehare/test/")
    trust, node = ["--etcd-ca", authority.certificate], cluster.nodes[0]
    for options, problem in (
            (password_options(t, "secret"), "SSL certificate problem"),
            (trust, "requires a user and a password"),
            (trust + password_options(t, "hunter2"), "refuses the user 'broker' or its password")):
        node.options = options
        node.start()
        reports(node, problem, in_log=False)
        node.stop()

    for node in cluster.nodes:
        node.options = trust + password_options(t, "secret")
    t.channel(cluster.found().broker).declare("work", durable=True)
    store(t, old := cluster.primary(), ["kept"])
    old.kill()
    equal(stored(t, cluster.primary()), ["kept"])


@case
def node_with_a_name_in_use_is_told_so_and_can_be_renamed(t):
    cluster, primary = founded(t, MULTICORE)
    twin = cluster.add_node("d")
    for taken in (primary, cluster.others(primary)[0]):
        twin.name = taken.name
        twin.start()
        reports(twin, "another node has its name")
        twin.stop()
    twin.name = "d"
    twin.start()
    twin.await_status(role="standby", copies=4)
