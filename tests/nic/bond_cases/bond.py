"""The broker on a bond of two cards under vfio. The cases build on each other, in this order."""

import time

from bonded_guest import MEMBERS, options
from checks import equal, holds
from fixture import BROKER_IP, CLIENT_LINK, wait_for
from harness import case
from ipv6_hosts import BROKER_IPV6
from steady_load import SteadyLoad

CONNECTIONS = [BROKER_IP, BROKER_IPV6] * 3
# Without a rest, the load would leave the emulated CPUs no time for wirehare-ctl.
REST_SECONDS = 0.5
# Linux asks for a frame of LACP each second, and drops a member that has sent none for 3 s.
LACP_TIMEOUT_SECONDS = 3


def members(t, field="state"):
    return {member["name"]: member[field] for member in t.status()["bond_members"]}


def await_states(t, states):
    wait_for("the members", lambda: members(t), states)


def load_on(t):
    return SteadyLoad([t.channel(ip) for ip in CONNECTIONS], REST_SECONDS)


def find_again(t):
    """A client that has forgotten the broker needs broadcasts and multicasts to reach it."""
    t.guest.client.run("ip", "neighbour", "flush", "dev", CLIENT_LINK)
    for ip in (BROKER_IP, BROKER_IPV6):
        t.channel(ip)


@case
def active_backup_keeps_its_connections_and_their_cores_as_links_are_pulled(t):
    t.serve(options("active-backup"))
    holds({"RSS", "TSO"} <= set(t.description()), "RSS and TSO", t.description())
    wait_for("both members", lambda: sorted(members(t).values()), ["active", "backup"])
    active, backup = sorted(MEMBERS, key=members(t).get)
    with load_on(t) as load:
        for _ in range(2):
            load.await_progress()
            t.guest.set_cable(active, up=False)
            await_states(t, {active: "down", backup: "active"})
            load.await_progress()
            find_again(t)
            t.guest.set_cable(active, up=True)
            active, backup = backup, active
            await_states(t, {active: "active", backup: "backup"})
    equal(t.status()["nic_tcp_resets_sent"], 0)


@case
def lacp_agrees_with_linux_and_stays_up_while_idle(t):
    t.stop()
    t.guest.move_to_lacp_switch()
    t.serve(options("lacp"))
    await_states(t, dict.fromkeys(MEMBERS, "active"))
    wait_for("Linux's aggregator", t.guest.aggregated_ports, 2)
    changes = t.log().count("in the bond is now")
    time.sleep(2 * LACP_TIMEOUT_SECONDS)
    equal(t.log().count("in the bond is now"), changes)
    equal(t.guest.aggregated_ports(), 2)
    equal(t.status()["nic_link_speed_mbps"], 20000)


@case
def lacp_keeps_its_connections_as_links_are_pulled(t):
    with load_on(t) as load:
        for pulled in MEMBERS:
            load.await_progress()
            t.guest.set_cable(pulled, up=False)
            await_states(t, dict.fromkeys(MEMBERS, "active") | {pulled: "down"})
            load.await_progress()
            find_again(t)
            t.guest.set_cable(pulled, up=True)
            await_states(t, dict.fromkeys(MEMBERS, "active"))
    equal(t.status()["nic_tcp_resets_sent"], 0)


@case
def lacp_outlives_one_unbound_card_but_not_both(t):
    """Unbinding waits for the broker to let go of the card, as unplugging does."""
    unbind = "echo {} >/sys/bus/pci/drivers/vfio-pci/unbind".format
    with load_on(t) as load:
        load.await_progress()
        t.guest.run(unbind(MEMBERS[0]))
        await_states(t, {MEMBERS[0]: "failed", MEMBERS[1]: "active"})
        load.await_progress()
    t.guest.run(unbind(MEMBERS[1]))
    t.await_failure(f"{MEMBERS[1]} has been removed")
