"""A link or a device that dies shows everywhere, and a bond carries on without it."""

import dataclasses

from api_client import Api
from browser import Browser
from checks import equal, holds
from cluster import Cluster
from fixture import (AMQP_PORT, BROKER_IP, BROKER_LINK, CLIENT_LINK, DPDK_SETUPS,
                     NEIGHBOUR_IP, Network, free_port, wait_for)
from harness import case
from ipv6_hosts import BROKER_IPV6, NEIGHBOUR_IPV6, add_ipv6, with_prefix
from monitored_broker import MonitoredBroker
from steady_load import SteadyLoad

HTTP_CHECKS = ["aliveness-test/%2F", "healthchecks/node"] + [f"health/checks/{check}" for check in (
    "alarms", "local-alarms", "is-in-service", "ready-to-serve-clients",
    f"port-listener/{AMQP_PORT}", "protocol-listener/amqp")]
CTL_CHECKS = [["check_alarms"], ["check_local_alarms"], ["node_health_check"],
              ["check_port_listener", AMQP_PORT], ["check_protocol_listener", "amqp"],
              ["check_port_connectivity"]]
MEMBERS = {"net_af_packet0": BROKER_LINK, "net_af_packet1": "broker1"}
FIRST, SECOND = MEMBERS


def await_alarm(broker, text):
    wait_for("the alarm", lambda: broker.status().get("link_alarm"), text)


@case
def dead_link_fails_the_health_checks_until_it_is_back(t):
    """A socket for the machine's own use, on the same port, must not hide it."""
    monitored = MonitoredBroker(t, "af_packet", "--listen", f"127.0.0.1:{AMQP_PORT}")
    broker, api = monitored.broker, Api(monitored.port, host=monitored.host)

    def expect(http_status, exit_status):
        for path in HTTP_CHECKS:
            api.expect(http_status, "GET", path)
        for words in CTL_CHECKS:
            result = monitored.host.attempt(*broker.ctl_command, *words)
            holds(result.returncode == exit_status, f"status {exit_status}", result)

    broker.client.set_link(CLIENT_LINK, "down")
    await_alarm(broker, alarm := f"the link of {FIRST} is down")
    expect(503, 69)
    api.expect(503, "GET", "health/checks/is-in-service", mention=alarm)
    equal([alarm["resource"] for alarm in broker.status()["alarms"]], ["link_down"])
    broker.process.await_text(alarm)
    # A restart would not mend a cable, so what a liveness probe asks still passes.
    api.get("health/checks/reached-target-cluster-size")
    broker.ctl("check_running")

    broker.client.set_link(CLIENT_LINK, "up")
    await_alarm(broker, None)
    expect(200, 0)


@case(setup=DPDK_SETUPS)
def broker_exits_with_a_failure_when_its_interface_is_deleted(t, setup):
    network = t.direct_network()
    broker = t.serve(setup, network=network)
    network.broker.run("ip", "link", "delete", BROKER_LINK)
    broker.process.await_failure("stopping, because net_af_")
    broker.process.await_text("has been removed")


@case
def primary_that_loses_its_device_hands_over_and_exits(t):
    cluster = Cluster(t, "af_packet")
    old = cluster.found()
    old.place.host.run("ip", "link", "delete", BROKER_LINK)
    old.is_running = False
    old.broker.process.await_failure("has been removed")
    t.channel(cluster.primary(cluster.others(old)).broker).declare("served")


def switched_network(t):
    """Both of the broker's interfaces go to a bridge, whose ports have the members' names."""
    broker, client, switch = t.host(), t.host(), t.host()
    switch.run("ip", "link", "add", "bridge0", "up", "type", "bridge")
    ends = {"client": (client, CLIENT_LINK)} | {name: (broker, MEMBERS[name]) for name in MEMBERS}
    for port, (host, link) in ends.items():
        switch.wire(port, host, link)
        switch.run("ip", "link", "set", port, "master", "bridge0")
    client.add_address(CLIENT_LINK, NEIGHBOUR_IP)
    return Network(broker, client, switch)


def serve_bond(t, network, mode, *options):
    return t.serve("af_packet", "--nic", f"{SECOND},iface={MEMBERS[SECOND]}", "--bond", mode,
                   *options, network=network)


def states(broker):
    return {member["name"]: member["state"] for member in broker.status()["bond_members"]}


def await_pair(broker):
    """Returns the active member and the backup. Whichever first has a link is the active one."""
    wait_for("both members", lambda: sorted(states(broker).values()), ["active", "backup"])
    return sorted(MEMBERS, key=states(broker).get)


@case
def active_backup_bond_keeps_its_connections_as_links_are_pulled(t):
    network, port = switched_network(t), free_port()
    broker = serve_bond(t, network, "active-backup", "--http", f"127.0.0.1:{port}")
    api, switch = Api(port, host=network.broker), network.middle
    active, backup = await_pair(broker)
    with SteadyLoad([t.channel(broker) for _ in range(6)]) as load:
        for _ in range(2):
            load.await_progress()
            switch.set_link(active, "down")
            wait_for("the failover", lambda: states(broker), {active: "down", backup: "active"})
            load.await_progress()
            api.get("health/checks/alarms")
            switch.set_link(active, "up")
            active, backup = backup, active
            equal(await_pair(broker), [active, backup])

        for member in MEMBERS:
            switch.set_link(member, "down")
        await_alarm(broker, f"the link of {FIRST} is down, and the link of {SECOND} is down")
        switch.set_link(SECOND, "up")
        load.await_progress()

    status = broker.status()
    equal((status["bond_mode"], status["nic_tcp_resets_sent"]), ("active-backup", 0))
    equal(sum(member["tx_packets"] for member in status["bond_members"]), status["nic_tx_packets"])
    metrics = api.send("GET", "/metrics").body.decode().splitlines()
    for line in (f'wirehare_nic_member_state{{member="{FIRST}",state="down"}} 1',
                 f'wirehare_nic_member_state{{member="{FIRST}",state="active"}} 0',
                 f'wirehare_nic_member_state{{member="{SECOND}",state="active"}} 1'):
        holds(line in metrics, line, [line for line in metrics if "member" in line])


@case
def bond_serves_ipv6_through_each_member(t):
    network = switched_network(t)
    add_ipv6(network.client, CLIENT_LINK, NEIGHBOUR_IPV6)
    broker = dataclasses.replace(
        serve_bond(t, network, "active-backup", "--address", with_prefix(BROKER_IPV6)),
        address=(BROKER_IPV6, AMQP_PORT))
    active, backup = await_pair(broker)
    with SteadyLoad([t.channel(broker) for _ in range(3)]) as load:
        for _ in range(2):
            load.await_progress()
            network.middle.set_link(active, "down")
            wait_for("the failover", lambda: states(broker), {active: "down", backup: "active"})
            # Unlike a card, a veth passes on multicast even if it was not asked to.
            link = network.broker.run("ip", "link", "show", MEMBERS[backup])
            holds("PROMISC" in link, "an open filter", link)
            network.client.run("ip", "neighbour", "flush", "dev", CLIENT_LINK)
            t.channel(broker)
            load.await_progress()
            network.middle.set_link(active, "up")
            active, backup = await_pair(broker)
    status = broker.status()
    equal((status["nic_ndp_conflicts"], status["nic_tcp_resets_sent"]), (0, 0))


@case
def backup_keeps_no_old_frames(t):
    """af_packet counts a frame when it is read. The backup hears the client's ARP."""
    broker = serve_bond(t, switched_network(t), "active-backup")
    await_pair(broker)
    t.channel(broker)
    wait_for("both members to be read",
             lambda: all(member["rx_packets"] > 0 for member in broker.status()["bond_members"]))


@case
def console_has_an_alarm_for_a_member_and_then_for_the_link(t):
    network, port = switched_network(t), free_port()
    await_pair(serve_bond(t, network, "active-backup", "--http", f"127.0.0.1:{port}"))
    browser = Browser(t, network.broker)
    browser.log_in(port)
    network.middle.set_link(SECOND, "down")
    browser.await_text("#alarms", f"Bond degraded: the state of {SECOND} is down.")
    browser.go("#/cluster")
    browser.await_text(".cards", "down (active-backup)")
    network.middle.set_link(FIRST, "down")
    browser.await_text("#alarms", f"Link down: the link of {FIRST} is down")
    equal(browser.errors(), [])


@case
def bond_outlives_one_deleted_member_but_not_both(t):
    network = switched_network(t)
    broker = serve_bond(t, network, "active-backup")
    active, backup = await_pair(broker)
    with SteadyLoad([t.channel(broker)]) as load:
        load.await_progress()
        network.middle.run("ip", "link", "delete", active)
        wait_for("the failover", lambda: states(broker), {active: "failed", backup: "active"})
        load.await_progress()
    network.middle.run("ip", "link", "delete", backup)
    broker.process.await_failure(f"{FIRST} has been removed, and {SECOND} has been removed")


@case
def idle_lacp_bond_calls_the_switch_and_has_an_alarm_until_that_answers(t):
    network = switched_network(t)
    broker = serve_bond(t, network, "lacp")
    await_alarm(broker, ", and ".join(f"{name} waits for the switch's LACP" for name in MEMBERS))
    wait_for("a frame of LACP from each member",
             lambda: all(member["tx_packets"] > 0 for member in broker.status()["bond_members"]))


@case
def mistakes_in_a_bond_are_named(t):
    packet = [f"{name},iface={link}" for name, link in MEMBERS.items()]
    host, path = t.host(), t.scratch_path("conf")
    path.write_text(f"nic.device.2 = {packet[1]}\nnic.device = {packet[0]}\n")
    for mention, *options in (
            ("need --bond", "--nic", packet[0], "--nic", packet[1]),
            ("need --bond", "--config", path),
            ("repeat --nic", "--config", path, "--nic", packet[0], "--bond", "lacp"),
            ("active-backup or lacp", "--config", path, "--bond", "round-robin"),
            ("either of PCI devices", "--nic", packet[0], "--nic", "net_null0", "--bond", "lacp"),
            ("two devices named", "--nic", packet[0], "--nic", packet[0], "--bond", "lacp"),
            ("at most 4", *["--nic", packet[0]] * 5)):
        result = host.attempt(t.build / "wirehare", "--in-memory", "--address", f"{BROKER_IP}/24",
                              "--admin-socket", t.scratch_path("sock"), *options)
        holds(result.returncode != 0 and mention in result.stderr, mention, result)
