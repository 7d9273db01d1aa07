"""wirehare-perf --qualify passes a good link, and each of its checks can fail. The emulated cards
in tests/nic have the offloads."""

import contextlib
import select
import signal
import socket
import struct
import threading
from pathlib import Path

from checks import equal, holds
from fixture import (AMQP_PORT, BROKER_IP, BROKER_LINK, CLIENT_LINK, LOCAL, NEIGHBOUR_IP, core_list,
                     wait_for)
from harness import case
from qualify_report import Report, status_of

DEVICE = f"net_af_packet0,iface={BROKER_LINK}"
ETH_P_IP, SOL_PACKET, PACKET_FANOUT = 0x800, 263, 18


def start_card(t, host, *options, cores=(0, 0, 1)):
    return t.spawn(host, t.build / "wirehare-perf", "--qualify", "--nic", DEVICE, "--address",
                   f"{BROKER_IP}/24", "--cores", core_list(cores), "--time", 1, *options)


def start_peer(t, host, *options, card=BROKER_IP):
    return t.spawn(host, t.build / "wirehare-perf", "--qualify", "--card", card, *options)


def finish(card, peer, status):
    """Both machines must learn the outcome."""
    for process in (card, peer):
        if status_of(process) != status:
            raise process.failure(f"did not exit with {status}")
    return Report(card.log())


def play(t, network, status, *options, **cores):
    return finish(start_card(t, network.broker, *options, **cores), start_peer(t, network.client),
                  status)


def filter_frames(network, link, rule):
    network.middle.run("nft", "add", "rule", "netdev", "loss", link, rule)


@case
def good_link_passes_and_the_report_says_what_was_left_out(t):
    network = t.direct_network()
    peer = start_peer(t, network.client)
    card = start_card(t, network.broker, "--min-mbits", 1)
    # A client that knows the address as a broker's must not disturb the run.
    card.await_text("Waiting")
    with network.client.entered(), contextlib.suppress(ConnectionError):
        t.enter_context(socket.create_connection((BROKER_IP, AMQP_PORT))).send(b"AMQP\0\0\x09\x01")
    report = finish(card, peer, 0)
    equal(report.verdicts(), [dict.fromkeys(
        ["start", "link", "peer", "spread", "sizes", "rates", "loss", "errors", "stop"],
        "ok") | {"TSO, zero-copy": "skipped"}])
    report.says("net_af_packet", "DPDK 2", "in segments of 1448", "frames by queue",
                "TSO: a virtual device gets no offloads", "PASSED")


@case
def good_link_passes_over_ipv6(t):
    network = t.direct_network()
    network.client.run("ip", "address", "add", "2001:db8::2/64", "dev", CLIENT_LINK, "nodad")
    card = start_card(t, network.broker, "--address", "2001:db8::1/64", cores=(0, 1))
    report = finish(card, start_peer(t, network.client, card="[2001:db8::1]"), 0)
    report.says("in segments of 1428")


@case(link=["from_broker", "from_client"])
def loss_in_either_direction_fails(t, link):
    network = t.lossy_network(0)
    # Only full frames are lost, so that few losses take a timeout to mend.
    filter_frames(network, link, "meta length > 1400 numgen inc mod 70 == 0 drop")
    report = play(t, network, 1, cores=(0,))
    report.fails_only(["loss"])
    out, into = report.numbers(r"loss: (\S+)% out and (\S+)% in")
    holds((out > into) == (link == "from_broker"), "the direction of the loss", report.text)


@case(link=["from_broker", "from_client"])
def rare_damage_that_checksums_catch_fails(t, link):
    network = t.lossy_network(0)
    filter_frames(network, link, "meta length > 1400 numgen inc mod 2000 == 9 @nh,8000,32 set 7")
    report = play(t, network, 1, cores=(0,))
    report.fails_only(["errors"])
    report.says("drop_checksum " if link == "from_client" else "none in the card's")


def relay(listener, host, to_card):
    """Changes the last byte of one large read. TCP's checksums are made anew on each side."""
    others, has_changed = {}, False
    with contextlib.suppress(OSError, ValueError):  # The listener has been closed.
        while True:
            ready = select.select([listener, *others], [], [], 1)[0][:1]
            if ready == [listener]:
                near = listener.accept()[0]
                with host.entered():
                    far = socket.create_connection((BROKER_IP, AMQP_PORT))
                others |= {near: (far, to_card), far: (near, not to_card)}
            elif ready:
                other, is_damaged = others[ready[0]]
                data = bytearray()
                with contextlib.suppress(ConnectionError):
                    data += ready[0].recv(1 << 16)
                if is_damaged and len(data) > 1000 and not has_changed:
                    data[-1] ^= 1
                    has_changed = True
                other.sendall(data)
                if not data:
                    for end in (ready[0], other):
                        del others[end]
                        end.close()


@case(place=["reached data core", "reached the peer"])
def one_changed_bit_that_no_checksum_catches_fails(t, place):
    network = t.direct_network()
    with network.client.entered():
        listener = t.enter_context(socket.create_server(("127.0.0.1", 5000)))
    card = start_card(t, network.broker, cores=(0,))
    card.await_text("Waiting")
    threading.Thread(target=relay, args=(listener, network.client, "core" in place),
                     daemon=True).start()
    report = finish(card, start_peer(t, network.client, card="127.0.0.1:5000"), 1)
    report.fails_only(["sizes"])
    report.says(place, "rates: the round had failed by then")


def ports_of_the_second_queue(network, ports):
    """Asks the kernel how it shares the peer's ports between two sockets, as af_packet has it."""
    with network.broker.entered():
        queues = [socket.socket(socket.AF_PACKET, socket.SOCK_RAW) for _ in range(2)]
    with network.client.entered():
        sender = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
    with queues[0], queues[1], sender:
        for queue in queues:
            queue.bind((BROKER_LINK, ETH_P_IP))
            queue.setsockopt(SOL_PACKET, PACKET_FANOUT, 1)
        for port in ports:
            sender.sendto(struct.pack(">BxH5xB2x4s4sHH8xB7x", 0x45, 40, socket.IPPROTO_TCP,
                                      *map(socket.inet_aton, (NEIGHBOUR_IP, BROKER_IP)), port,
                                      AMQP_PORT, 0x50), (CLIENT_LINK, ETH_P_IP, 0, 0, b"\xff" * 6))
            queue, = select.select(queues, [], [], 60)[0]
            queue.recv(100)
            if queue is queues[1]:
                yield str(port)


@case
def flows_that_share_one_queue_and_a_low_rate_fail(t):
    network = t.direct_network()
    reserved = ",".join(ports_of_the_second_queue(network, range(40000, 40400)))
    with network.client.entered():
        Path("/proc/sys/net/ipv4/ip_local_port_range").write_text("40000 40399")
        Path("/proc/sys/net/ipv4/ip_local_reserved_ports").write_text(reserved)
    report = play(t, network, 1, "--min-mbits", 1_000_000, cores=(0, 1))
    report.fails_only(["spread", "rates"])


@case
def path_that_drops_full_frames_fails_in_time(t):
    network = t.lossy_network(0)
    filter_frames(network, "from_client", "meta length > 1400 drop")
    report = play(t, network, 1, "--timeout", 3, cores=(0,))
    report.fails_only(["sizes"])
    report.says("3 s ran out", "lower --mtu")


@case
def full_frames_that_vanish_fail_though_tcp_works_around_them(t):
    network = t.lossy_network(0)
    filter_frames(network, "from_broker", "meta length > 1400 drop")
    report = play(t, network, 1, cores=(0,))
    report.fails_only(["sizes"])
    report.says("until TCP sent smaller ones", "lower --mtu")


@case(form=["joined", "apart"])
def report_hides_the_secrets_that_dpdk_takes(t, form):
    """The device does not start, so DPDK's error repeats its arguments."""
    token = "--vfio-vf-token" + ("=" if form == "joined" else " ")
    card = t.spawn(t.host(), t.build / "wirehare-perf", "--qualify", "--address", f"{BROKER_IP}/24",
                   "--nic", f"{DEVICE},secret=private,qpairs=1", "--",
                   *f"{token}14d63f20-8445-11ea-8900-1f9ce7d5650d".split())
    equal(status_of(card), 1)
    report = Report(card.log())
    report.says("secret=*******,qpairs=1", f"{token}********")
    equal([secret for secret in ("private", "14d63f20") if secret in report.text], [])


@case(missing=["start", "link", "peer"])
def card_that_cannot_be_used_fails_in_time(t, missing):
    network = t.direct_network()
    if missing == "link":
        network.client.set_link(CLIENT_LINK, "down")
        wait_for("no carrier", lambda: "state DOWN" in network.broker.run(
            "ip", "link", "show", BROKER_LINK))
    card = start_card(t, t.host() if missing == "start" else network.broker, "--timeout", 1)
    equal(status_of(card), 1)
    report = Report(card.log())
    equal(report.failures()[0], [missing])
    report.says("FAILED in every round")


@case(victim=["round", "program"])
def report_survives_a_crash_of_the_driver_and_an_interruption(t, victim):
    card = start_card(t, t.direct_network().broker)
    card.await_text("Waiting")
    pid = card.popen.pid
    child, = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    if victim == "round":
        LOCAL.run("sh", "-c", f"kill -KILL {child}")
    else:
        card.popen.send_signal(signal.SIGINT)
    equal(status_of(card), 1)
    Report(card.log()).says("process died: Killed" if victim == "round" else "INTERRUPTED")
    wait_for("the round to end", Path(f"/proc/{child}").exists, False)


@case
def peer_gives_up_on_a_broker_and_on_silence(t):
    silent = start_peer(t, t.direct_network().client, "--timeout", 1)
    wrong = start_peer(t, LOCAL, card="{}:{}".format(*t.serve("sockets").address))
    for peer, mention in ((wrong, "if it is the broker, stop it"), (silent, "has not answered")):
        holds(status_of(peer) == 1 and mention in peer.log(), mention, peer.log())


@case
def mistakes_are_explained_and_no_password_is_taken(t):
    host, card = t.host(), f"--qualify --nic {DEVICE} --address {BROKER_IP}/24"
    for args, mention in [
        ("--qualify", "needs --nic"),
        (f"--qualify --nic {DEVICE}", "--address"),
        (f"{card} --card 127.0.0.1", "only --card on the other"),
        (f"{card} --uri amqp://user:secret@127.0.0.1", "--uri does not go with --qualify"),
        ("--qualify --card 127.0.0.1 --time 3", "--time does not go"),
        ("--qualify --card 127.0.0.1:0", "HOST[:PORT]"),
        ("--card 127.0.0.1", "needs --qualify"),
        ("--min-mbits 3", "needs --qualify"),
    ]:
        result = host.attempt(t.build / "wirehare-perf", *args.split())
        holds(result.returncode == 2 and mention in result.stderr, mention, result)
