"""IPv6 on our own network stack, against Linux."""

import dataclasses
import errno
import select
import signal
import socket
import sys
from pathlib import Path

from api_client import Api
from cases.cluster_clients import mac_of
from cases.conformance import conforms
from cases.diagnosis import capture, check_command, dissect, finish
from cases.network import answers_ping, round_trip
from cases.perf import BENCH, checked, perf
from checks import equal, holds
from cluster import Cluster
from cluster_checks import MEMORY, store
from cluster_network import CLIENT_BRIDGE
from fixture import (AMQP_PORT, BROKER_IP, BROKER_LINK, CLIENT_LINK, DPDK_SETUPS, LOCAL, SETUPS,
                     Network, core_list, free_port, require_root, wait_for)
from harness import case
from ipv6_hosts import BROKER_IPV6, NEIGHBOUR_IPV6, add_ipv6, with_prefix

ROUTER, ROUTER_FAR, FAR = "fe80::1", "2001:db8:1::1", "2001:db8:1::2"
BESIDE_IPV4 = ["--address", with_prefix(BROKER_IPV6)]


def direct_network(t):
    network = t.direct_network()
    add_ipv6(network.client, CLIENT_LINK, NEIGHBOUR_IPV6)
    return network


def serve(t, setup, *options, network=None):
    """Starts a broker that has no IPv4."""
    (driver, cores), network = SETUPS[setup], network or direct_network(t)
    return t.start(network.broker, "--nic", f"{driver},iface={BROKER_LINK}", "--address",
                   with_prefix(BROKER_IPV6), "--cores", core_list(cores), "--allow-remote-guest",
                   *options, address=(BROKER_IPV6, AMQP_PORT), client=network.client)


def by_ipv6(broker):
    return dataclasses.replace(broker, address=(BROKER_IPV6, AMQP_PORT))


def set_sysctl(host, name, value):
    with host.entered():
        Path("/proc/sys/net/ipv6/conf", name).write_text(str(value))


def routed_network(t):
    """The router has only a link-local address on the broker's side."""
    broker, client, middle = t.three_hosts()
    add_ipv6(middle, "from_broker", ROUTER)
    add_ipv6(middle, "from_client", ROUTER_FAR)
    middle.run("ip", "route", "add", BROKER_IPV6, "dev", "from_broker")
    set_sysctl(middle, "all/forwarding", 1)
    add_ipv6(client, CLIENT_LINK, FAR)
    client.run("ip", "route", "add", "default", "via", ROUTER_FAR)
    return Network(broker, client, middle)


@case(setup=DPDK_SETUPS)
def every_conformance_case_passes(t, setup):
    conforms(serve(t, setup, "--data-dir", t.scratch_path("data")))


@case
def some_conformance_cases_pass(t):
    conforms(serve(t, "af_packet"), "--group=confirms", "--group=framing", "--group=lifecycle")


@case(setup=DPDK_SETUPS)
def both_families_share_their_queues_and_are_listed(t, setup):
    ipv4 = t.serve(setup, *BESIDE_IPV4, "--log-level", "debug", network=direct_network(t))
    ipv6 = by_ipv6(ipv4)
    round_trip(t.channel(ipv4), t.channel(ipv6))
    for size in (0, 57, 1452):
        answers_ping(ipv6, size)
    equal({row["host"] for row in ipv4.rows("list_connections", "host")}, {BROKER_IP, BROKER_IPV6})
    holds({"peer_host": NEIGHBOUR_IPV6} in ipv4.rows("list_connections", "peer_host"), "the peer",
          ipv4.ctl("list_connections"))
    equal([each["ip_address"] for each in ipv4.status()["listeners"] if each["protocol"] == "amqp"],
          [BROKER_IP, BROKER_IPV6])
    for mention in (f"[{BROKER_IPV6}]:{AMQP_PORT} (DPDK)", f"[{NEIGHBOUR_IPV6}]:"):
        ipv4.process.await_text(mention)


@case(setup=DPDK_SETUPS)
def path_mtu_is_discovered_behind_a_link_local_gateway(t, setup):
    network = routed_network(t)
    network.middle.run("ip", "route", "add", FAR, "dev", "from_client", "mtu", "lock", 1300)
    broker = serve(t, setup, "--gateway", ROUTER, network=network)
    round_trip(t.channel(broker), t.channel(broker))
    holds(broker.status()["nic_tcp_mtu_lowered"] > 0, "a lowered MTU", broker.status())


@case
def lone_ipv4_address_is_served_through_its_gateway(t):
    network = t.routed_network()
    broker = t.start(network.broker, "--nic", f"net_af_packet0,iface={BROKER_LINK}", "--address",
                     f"{BROKER_IP}/32", "--gateway", network.gateway, "--allow-remote-guest",
                     address=(BROKER_IP, AMQP_PORT), client=network.client)
    round_trip(t.channel(broker), t.channel(broker))


@case
def extension_headers_pass_and_fragments_are_counted(t):
    broker = serve(t, "af_packet")
    publisher = t.channel(broker)
    padding, must_be_known = (bytes([0, 0, option, 4, 0, 0, 0, 0]) for option in (1, 0x5e))
    for option in (socket.IPV6_HOPOPTS, socket.IPV6_DSTOPTS):
        publisher.connection.socket.setsockopt(socket.IPPROTO_IPV6, option, padding)
    round_trip(publisher, t.channel(broker))
    with broker.client.entered(), socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as sock:
        sock.sendto(bytes(2000), broker.address)
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_DSTOPTS, must_be_known)
        sock.sendto(b"", broker.address)
    wait_for("the drops", lambda: [broker.status()[f"nic_drop_{reason}"]
                                   for reason in ("fragment", "extension_header")], [2, 1])


def network_where_the_address_is_taken(t):
    network = direct_network(t)
    add_ipv6(network.client, CLIENT_LINK, BROKER_IPV6)
    wait_for("Linux to have no tentative address",
             lambda: network.client.run("ip", "address", "show", "tentative"), "")
    return network


@case
def duplicate_address_is_an_alarm_but_ipv4_stays_ready(t):
    network, port = network_where_the_address_is_taken(t), free_port()
    broker = t.serve("af_packet", *BESIDE_IPV4, "--http", f"127.0.0.1:{port}", network=network)
    api = Api(port, host=network.broker)
    wait_for("the alarms", lambda: [alarm["resource"] for alarm in broker.status()["alarms"]],
             ["duplicate_address"])
    api.expect(503, "GET", "health/checks/alarms")
    for check in ("ready-to-serve-clients", "is-in-service", f"port-listener/{AMQP_PORT}"):
        api.expect(200, "GET", f"health/checks/{check}")
    scrape = api.send("GET", "/metrics").body.decode()
    holds("\nwirehare_nic_duplicate_address 1\n" in scrape, "the gauge", scrape)
    round_trip(t.channel(broker), t.channel(broker))


@case
def duplicate_address_is_left_to_its_owner_and_then_defended(t):
    network = network_where_the_address_is_taken(t)
    client, address = network.client, [with_prefix(BROKER_IPV6), "dev", CLIENT_LINK]
    broker = serve(t, "af_packet", network=network)
    broker.process.await_text(f"another host has {BROKER_IPV6}")
    holds("another host" in broker.status()["link_alarm"], "an alarm", broker.status())
    client.run("ip", "address", "delete", *address)
    broker.process.await_text(f"{BROKER_IPV6} is free")
    equal(broker.status()["alarms"], [])
    answers_ping(broker, 56)
    client.run("ip", "address", "add", *address)
    wait_for("Linux to give way", lambda: BROKER_IPV6 in client.run("ip", "address", "show",
                                                                    "dadfailed"))


@case
def snooping_bridge_learns_the_group_from_reports(t):
    """The broker's kernel has no IPv6, so that every report is the broker's."""
    broker, client, middle = t.three_hosts()
    set_sysctl(broker, "all/disable_ipv6", 1)
    middle.run("ip", "link", "add", "bridge0", "up", "type", "bridge", "mcast_snooping", 1,
               "mcast_mld_version", 2)
    for link in ("from_broker", "from_client"):
        middle.run("ip", "link", "set", link, "master", "bridge0")
    serve(t, "af_packet", network=Network(broker, client, middle))
    wait_for("the group on the broker's port", lambda: "port from_broker grp ff02::1:ff00:1 "
             in middle.run("bridge", "mdb", "show"))


@case
def tshark_finds_no_fault_in_a_capture_of_one_host(t):
    broker = t.serve("af_xdp", *BESIDE_IPV4, network=direct_network(t))
    path = t.scratch_path("pcap")
    ctl = capture(t, broker, path, "--host", NEIGHBOUR_IPV6)
    round_trip(t.channel(broker), t.channel(by_ipv6(broker)))
    ctl.send_signal(signal.SIGINT)
    finish(ctl, "interrupted")
    sources, types, classes, faults = dissect(path, "ipv6.src", "icmpv6.type", "amqp.method.class",
                                              "_ws.malformed")
    holds({"135", "136"} <= set(types) and "60" in classes and all(sources) and not any(faults),
          "only IPv6, with neighbour discovery and AMQP", (sources, types, classes, faults))


@case
def dpdk_client_connects_from_several_cores(t):
    broker = serve(t, "af_packet")
    set_sysctl(broker.client, "all/disable_ipv6", 1)
    options = ["--nic", f"net_af_packet0,iface={CLIENT_LINK}", "--uri", f"amqp://[{BROKER_IPV6}]",
               "--json", "-C", 2000, "-x", 4, "-y", 4, "--queues", 2, "--address"]
    equal(checked(perf(t, broker.client, *options, with_prefix(NEIGHBOUR_IPV6), "--cores",
                       core_list((0, 1)))), 8000)
    check_command(2, "IPv6", t.build / "wirehare-perf", *options, "192.0.2.2/24")


@case(setup=DPDK_SETUPS)
def address_floats_and_idle_connections_are_reset(t, setup):
    cluster = Cluster(t, setup, *MEMORY, *BESIDE_IPV4)
    add_ipv6(cluster.client, CLIENT_BRIDGE, NEIGHBOUR_IPV6)
    old = cluster.found()
    idle = [t.connect(broker, heartbeat=0).socket
            for broker in [old.broker] + [by_ipv6(old.broker)] * 6]
    t.channel(old.broker).declare("work", durable=True)
    # The standbys get these commits after the news of the connections.
    for body in ("first", "second"):
        store(t, old, [body])
    old.kill()
    new = cluster.primary()
    wait_for("the connections that have ended", lambda: len(select.select(idle, [], [], 0)[0]),
             len(idle))
    equal({sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) for sock in idle},
          {errno.ECONNRESET})
    holds(mac_of(new) in cluster.client.run("ip", "neighbour", "show", BROKER_IPV6), "the new MAC",
          mac_of(new))
    equal(t.channel(by_ipv6(new.broker)).declare("work", passive=True).message_count, 2)


@case
def addresses_are_read_from_a_file_and_mistakes_are_named(t):
    path = t.scratch_path("conf")

    def check(status, mention, lines):
        path.write_text(f"nic.device = net_null0\n{lines}\n")
        check_command(status, mention, t.build / "wirehare", "--check", "--in-memory", "--config",
                      path)

    check(0, "[2001:db8::1]:5672", "nic.address = 192.0.2.1/24, 2001:db8::1/64\n"
                                   "nic.gateway = fe80::1 , 192.0.2.9")
    check(0, "[2001:db8::1]:5672", "nic.address = 2001:db8::1/128\nnic.gateway = 2001:db8:9::1")
    for mention, lines in (
            ("at most one", "2001:db8::1/64, 2001:db8::2/64"),
            ("a host's address", "ff02::1/64"),
            ("no IPv6 address", "192.0.2.1/24\nnic.gateway = fe80::1"),
            ("outside", "2001:db8::1/64\nnic.gateway = 2001:db8:1::1"),
            ("own address", "2001:db8::1/64\nnic.gateway = 2001:db8::1"),
            ("1280", "2001:db8::1/64\nnic.mtu = 1279")):
        check(2, mention, f"nic.address = {lines}")


@case
def bench_compares_the_families(t):
    require_root("for network namespaces")
    tables = LOCAL.run(sys.executable, BENCH, t.build, "--parts", "ipv6", "--links", "memif",
                       "--runs", 1, "--seconds", 1, "--attempts", 1, "--no-peer", timeout=600)
    holds("| memif, DPDK client | 1 KiB |" in tables, "a whole table", tables)
