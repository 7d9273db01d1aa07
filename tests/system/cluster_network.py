"""The two networks of a cluster whose nodes and etcd members each have a namespace.

Both are bridges in one more namespace. The first carries replication and etcd's traffic, and can be
partitioned. The second joins the brokers to their clients, which run beside the bridges.
"""

import itertools
from typing import Iterable, NamedTuple

from fixture import BROKER_LINK, NEIGHBOUR_IP, Fixture, Host

PEER_LINK = "peer0"
PEER_BRIDGE, CLIENT_BRIDGE = "peers", "clients"

# The receiver drops the packets, because a kernel that drops its own packets tells the sender.
FILTER = """
    table ip partition {
        set senders { type ipv4_addr; }
        chain input {
            type filter hook input priority 0
            ip saddr @senders drop
        }
    }"""


class Place(NamedTuple):
    """A host, and its address for replication and etcd."""

    host: Host
    ip: str


class ClusterNetwork:
    """With `offloads`, the clients' links suit kernel sockets instead of DPDK."""

    def __init__(self, fixture: Fixture, offloads: bool) -> None:
        self._fixture, self._offloads = fixture, offloads
        self._numbers = itertools.count(1)
        self._filtering: set[Host] = set()
        self.client = fixture.host()
        for bridge in (PEER_BRIDGE, CLIENT_BRIDGE):
            self.client.run("ip", "link", "add", bridge, "up", "type", "bridge")
        # A bridge would otherwise change its MAC address as ports come.
        self.client.run("ip", "link", "set", CLIENT_BRIDGE, "address", "02:00:00:00:00:02")
        self.client.add_address(CLIENT_BRIDGE, NEIGHBOUR_IP)

    def _plug(self, place: Place, link: str, bridge: str, offloads: bool) -> None:
        port = self._port(place, bridge)
        self.client.wire(port, place.host, link, offloads)
        self.client.run("ip", "link", "set", port, "master", bridge)

    @staticmethod
    def _port(place: Place, bridge: str) -> str:
        return bridge + place.ip.rpartition(".")[2]

    def add_place(self) -> Place:
        place = Place(self._fixture.host(), f"198.51.100.{next(self._numbers)}")
        self._plug(place, PEER_LINK, PEER_BRIDGE, offloads=True)
        place.host.add_address(PEER_LINK, place.ip)
        return place

    def add_client_link(self, place: Place) -> None:
        self._plug(place, BROKER_LINK, CLIENT_BRIDGE, self._offloads)

    def set_client_link(self, place: Place, state: str) -> None:
        """Changes the bridge's end, so the broker's end loses its carrier as if unplugged."""
        self.client.set_link(self._port(place, CLIENT_BRIDGE), state)

    def cut(self, senders: Iterable[Place], receivers: Iterable[Place]) -> None:
        """Drops the packets of one direction."""
        addresses = ", ".join(sender.ip for sender in senders)
        for host, _ in receivers:
            rules = "" if host in self._filtering else FILTER
            host.run("nft", "--file", "-",
                     input=f"{rules}\nadd element ip partition senders {{ {addresses} }}\n")
            self._filtering.add(host)

    def partition(self, some: list[Place], others: list[Place]) -> None:
        self.cut(some, others)
        self.cut(others, some)

    def heal(self) -> None:
        while self._filtering:
            self._filtering.pop().run("nft", "delete", "table", "ip", "partition")
