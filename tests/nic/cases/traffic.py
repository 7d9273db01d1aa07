"""The broker on a NIC under vfio, with three data cores. Cases with equal options are adjacent."""

import random
import socket
from pathlib import Path

from checks import equal, holds
from fixture import BROKER_IP, TIMEOUT_SECONDS, wait_for
from guest import DATA_CORES, JUMBO_MTU
from guest_broker import ADDRESS
from harness import case, numbered, texts

CONFORMANCE = Path(__file__).parent.with_name("conformance")
LARGE_BYTES = 4_000_001
# Together these publishers overflow the rx rings. Each sends no more than TCP allows before the
# first ACK.
FLOODERS, FIRST_FLIGHT_BYTES = 120, 13_000
ETHERNET_HEADER_BYTES = 14
BUFFER_BYTES_MAX = 16256
PING_HEADER_BYTES = 28
NO_OFFLOADS = "--no-rss --no-rx-checksum --no-tx-checksum --no-tso"
LOSSES = ["nic_rx_errors", "nic_tx_errors", "nic_drop_checksum", "nic_drop_malformed",
          "nic_drop_too_long", "nic_drop_tx_refused"]


def round_trip_large_message(t):
    """Sends a message there and back. Returns the mean size of the frames that came back, without
    their Ethernet headers."""
    body = random.Random(1).randbytes(LARGE_BYTES)
    channel = t.channel()
    queue = channel.declare("", exclusive=True).queue
    channel.call("confirm.select")
    channel.publish(queue, body)
    equal(channel.confirms(1), ["ack"])
    frames_before, bytes_before = t.guest.sent()
    equal(channel.get(queue).body, body)
    frames_after, bytes_after = t.guest.sent()

    # TCP would hide the loss of a few frames by retransmitting them.
    status = t.status()
    equal({name: status[name] for name in LOSSES}, dict.fromkeys(LOSSES, 0))
    equal(t.guest.client_checksum_errors(), 0)
    return (bytes_after - bytes_before) / (frames_after - frames_before) - ETHERNET_HEADER_BYTES


def await_lent_buffers(t):
    def buffers_with_the_card():
        status = t.status()
        return status["nic_zero_copy_buffers_lent"] - status["nic_zero_copy_buffers_returned"]

    wait_for("the card to give back its buffers", buffers_with_the_card, 0)


def frames_read_in_place(t):
    """Counts them while bodies of several sizes go there and back."""
    # A large message that the card still has would fill the memory that it can read.
    await_lent_buffers(t)
    before = t.status()["nic_zero_copy_frames_sent"]
    channel = t.channel()
    queue = channel.declare("", exclusive=True).queue
    channel.consume(queue, no_ack=True)
    for size in (2048, 5000, 5000, 70_000, 70_000, 300_000):
        body = random.randbytes(size)
        channel.publish(queue, body)
        equal(channel.deliveries(1)[0].body, body)
    equal(t.guest.client_checksum_errors(), 0)
    return t.status()["nic_zero_copy_frames_sent"] - before


@case
def what_the_card_offers_is_used(t):
    t.serve()
    driver, _mac, _queues, *rest = t.description()
    equal([driver, *rest], [t.card.driver, t.card.steering, "huge pages", *t.card.offloads])


@case(extent=["whole", "brief"])
def conformance_suite_passes(t, extent):
    groups = ["--group=framing", "--group=confirms"] if extent == "brief" else []
    if extent == "whole":  # Its streams compare the client's clock with the broker's.
        t.guest.set_clock()
    t.serve("--data-dir /tmp/data")
    suite = t.fixture.spawn(t.guest.client, CONFORMANCE, "--host", BROKER_IP, *groups)
    if suite.popen.wait(10 * TIMEOUT_SECONDS) != 0:
        raise suite.failure("failed")


@case
def connections_reach_every_data_core(t):
    t.serve()
    before = t.status()["data_cores"]
    equal(len(before), DATA_CORES)
    # With 60 connections, a core gets none by chance once in 10 ** 10 runs.
    for _ in range(60):
        t.channel()
    cores = t.status()["data_cores"]
    holds(all(core["connections"] > 0 for core in cores), "connections on each", cores)


@case
def large_message_moves_the_counters(t):
    t.serve()
    before = t.status()
    size = round_trip_large_message(t)
    after = t.status()
    equal(size > 1500, "TSO" in t.card.offloads)
    for name, least in {"nic_rx_bytes": LARGE_BYTES, "nic_rx_packets": LARGE_BYTES // 1500,
                        "nic_tx_bytes": LARGE_BYTES, "nic_tx_packets": LARGE_BYTES // 65536,
                        "nic_tcp_accepted": 1}.items():
        holds(after[name] - before[name] >= least, f"{name} to rise by {least}",
              (before[name], after[name]))


@case
def card_with_tso_gets_frames_of_several_buffers_and_reads_bodies_in_place(t):
    t.serve()
    if "TSO" in t.card.offloads:
        size = round_trip_large_message(t)
        holds(size > BUFFER_BYTES_MAX, "frames that no single buffer could hold", size)
    equal(frames_read_in_place(t) > 0, "zero-copy" in t.card.offloads)


@case
def traffic_resumes_after_the_receive_rings_were_full(t):
    t.serve()
    channels = [t.channel() for _ in range(FLOODERS)]
    queue = channels[0].declare("", exclusive=True).queue
    t.guest.run("kill -STOP $(pidof wirehare)")
    try:
        for channel in channels:
            channel.publish(queue, bytes(FIRST_FLIGHT_BYTES))
        # A new flow may arrive on any of the tap's queues.
        with t.guest.client.entered():
            for _ in range(20):
                sock = t.connections.enter_context(socket.socket())
                sock.setblocking(False)
                sock.connect_ex(ADDRESS)
    finally:
        t.guest.run("kill -CONT $(pidof wirehare)")
    wait_for("the messages", lambda: channels[0].ready(queue), FLOODERS)
    for _ in range(20):
        t.channel()


@case
def connection_survives_a_link_flap(t):
    t.serve()
    channel = t.channel()
    queue = channel.declare("", exclusive=True).queue
    channel.consume(queue, no_ack=True)
    downs = t.status()["nic_link_downs"]
    t.guest.set_link(up=False)
    try:
        t.await_link(up=False)
        channel.publish_all(queue, numbered(100))
        channel.quiet()
    finally:
        t.guest.set_link(up=True)
    equal(texts(channel.deliveries(100)), numbered(100))
    t.await_link(up=True)
    equal(t.status()["nic_link_downs"], downs + 1)


@case
def ordinary_user_can_have_the_card(t):
    t.serve(NO_OFFLOADS, user="wirehare")
    t.channel()


@case
def offloads_and_rss_can_be_turned_off(t):
    t.serve(NO_OFFLOADS, user="wirehare")
    equal(t.description()[3:], ["software steering", "huge pages"])
    size = round_trip_large_message(t)
    holds(size <= 1500, "frames within the MTU", size)


@case
def jumbo_frames_pass_both_ways(t):
    t.fix_with_doctor(["huge pages"], f"--mtu {JUMBO_MTU}")
    t.serve(f"--mtu {JUMBO_MTU}")
    t.guest.client.run("ping", "-n", "-c1", "-w50", "-Mdo", "-s", JUMBO_MTU - PING_HEADER_BYTES,
                       BROKER_IP)
    size = round_trip_large_message(t)
    holds(size > 1500, "jumbo frames", size)
    equal(frames_read_in_place(t) > 0, "zero-copy" in t.card.offloads)


@case
def broker_stops_cleanly_and_the_iommu_saw_no_stray_access(t):
    t.stop()
    faults = [line for line in t.guest.run("dmesg").splitlines() if "DMAR: [" in line]
    # DPDK has vmxnet3 read its settings once before it has told the card where they are.
    if t.card.driver == "net_vmxnet3":
        faults = [line for line in faults if not ("DMA Read" in line and " addr 0x0 " in line)]
    equal(faults, [])
