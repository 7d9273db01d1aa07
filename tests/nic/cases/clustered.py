"""The broker on a NIC under vfio as a node of a cluster.

The other node has the same address on af_packet, and runs beside etcd outside the guest. Emulation
is so slow that the cluster may fail over unasked, so a step that a failover disturbs is repeated.
"""

import contextlib
import json
import shlex

from checks import equal, holds
from client import Closed, Disconnected
from cluster import memory_directory, write_secret
from etcd import Etcd
from fixture import BROKER_IP, BROKER_LINK, CLIENT_LINK, LOCAL, wait_for
from harness import case, texts

GUEST, OTHER = "guest", "other"
PEER_IPS = {GUEST: "198.51.100.1", OTHER: "198.51.100.2"}
CLUSTER_PORT = 25672


class Pair:
    """A founded cluster of two nodes. The one outside the guest is asked and commanded."""

    def __init__(self, t):
        self.t, fixture = t, t.fixture
        host, home = t.guest.add_neighbour(), memory_directory(fixture)
        t.guest.connect_kernel(PEER_IPS[GUEST], host, PEER_IPS[OTHER])
        self.etcd = Etcd(fixture, [(host, PEER_IPS[OTHER])], home=home)
        secret, admin = write_secret(fixture), ["--admin-socket", fixture.scratch_path("sock")]
        self._ctl = [fixture.build / "wirehare-ctl", *admin]
        self.other = fixture.spawn(
            host, fixture.build / "wirehare", *admin, *self._options(OTHER, home / OTHER, secret),
            "--nic", f"net_af_packet0,iface={BROKER_LINK}", "--address", f"{BROKER_IP}/24",
            "--memory", "32M", "--allow-remote-guest")
        t.guest.run(f"umask 077; echo {secret.read_text().strip()} >/tmp/secret")
        t.serve(shlex.join(self._options(GUEST, "/tmp/node", "/tmp/secret")))
        wait_for("the other node to reach etcd", lambda: self.status().get("etcd"), "no_record")
        LOCAL.run(*self._ctl, "cluster_init", "--min-copies", 1)

    def _options(self, name, directory, secret):
        return ["--etcd", self.etcd.endpoints, "--cluster-name", "test", "--node-name", name,
                "--cluster-listen", f"{PEER_IPS[name]}:{CLUSTER_PORT}",
                "--cluster-secret", str(secret), "--data-dir", str(directory)]

    def status(self):
        """Empty while the node restarts."""
        if self.other.popen.poll() is not None:
            raise self.other.failure("ended")
        result = LOCAL.attempt(*self._ctl, "--formatter", "json", "cluster_status")
        return json.loads(result.stdout or "{}")

    def make_primary(self, name):
        """Returns the epoch, once both nodes are in sync."""
        status = {}

        def primary():
            nonlocal status
            status = self.status()
            if (status.get("role") not in ("primary", "standby")
                    or sorted(status["in_sync"]) != [GUEST, OTHER]):
                return status
            if status["primary"] != name:
                LOCAL.attempt(*self._ctl, "switchover", name)
            return status["primary"]

        wait_for("the primary, with both nodes in sync", primary, name)
        return status["epoch"]

    def under(self, name, step):
        """Returns the result of a run of `step` during which this node was the primary."""
        result = None

        def was_undisturbed():
            nonlocal result
            epoch = self.make_primary(name)
            with contextlib.suppress(Closed, Disconnected):
                result = step()
                return self.status().get("epoch") == epoch
            return False

        wait_for(f"a step under '{name}' without a failover", was_undisturbed)
        return result


def store(t, body, earlier=()):
    """Has a message confirmed. It and the `earlier` ones must be delivered, and stay queued."""
    channel = t.channel()
    channel.call("confirm.select")
    channel.declare("work", durable=True)
    channel.publish("work", body, delivery_mode=2)
    equal(channel.confirms(1), ["ack"])
    channel.consume("work")
    missing = {body, *earlier}
    while missing:
        missing -= set(texts(channel.deliveries(1)))
    channel.connection.end("close")


def frames_from_the_card(t, body):
    """Counts them while the client asks everybody for the address, and stores a message."""
    before, _ = t.guest.sent()
    t.guest.client.run("ip", "neighbour", "flush", "dev", CLIENT_LINK)
    store(t, body)
    t.status()  # The standby has had time to answer.
    return t.guest.sent()[0] - before


def has_announced(t, pair):
    """The client sends nothing meanwhile, so only an announcement can change its ARP cache."""
    pair.make_primary(GUEST)
    return t.description()[1].lower() in t.guest.client.run("ip", "neighbour", "show", BROKER_IP)


@case
def standby_is_silent_takes_over_and_has_the_card_again_after_its_exec(t):
    pair, confirmed = Pair(t), []
    try:
        for turn in ("first", "second"):
            equal(pair.under(OTHER, lambda: frames_from_the_card(t, f"{turn} outside")), 0)
            confirmed.append(f"{turn} outside")
            wait_for("the card in the client's ARP cache", lambda: has_announced(t, pair))
            pair.under(GUEST, lambda: store(t, f"{turn} inside", confirmed))
            confirmed.append(f"{turn} inside")
        starts = t.log().count(f" {t.card.driver}, ")
        holds(starts >= 2, "the card to be started again", starts)
        t.stop()
        pair.other.stop()
    except Exception as error:
        error.add_note(f"The other node logged:\n{pair.other.log()}")
        raise
    pair.etcd.stop()
