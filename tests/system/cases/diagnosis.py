"""wirehare doctor, the NIC's counters, and wirehare-ctl capture with tshark, on real links."""

import os
import random
import re
import signal
import socket
import struct
import subprocess
import time

from checks import equal, holds
from fixture import (BROKER_IP, BROKER_LINK, DPDK_SETUPS, LOCAL, NEIGHBOUR_IP, SANITIZER_REPORT,
                     SETUPS, TIMEOUT_SECONDS, wait_for)
from harness import case

PCAP_HEADER_BYTES, FRAME_HEADER_BYTES = 24, 16


def serve(t, setup):
    """Starts a broker with a queue on each data core, which `capture` needs."""
    broker = t.serve(setup)
    channel = t.channel(broker)
    for core in range(max(len(SETUPS[setup].cores) - 1, 1)):
        channel.declare(f"q{core}")
    return broker, channel


def capture(t, broker, *args):
    """Starts a capture. list_queues makes each data core poll once, and so see that it is on."""
    command = LOCAL.command(*broker.ctl_command, "capture", "--seconds", 600, *args)
    ctl = t.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                           bufsize=0))
    t.callback(ctl.kill)
    notice = ctl.stderr.readline()
    holds(b"passwords" in notice, "a warning about passwords", notice)
    broker.ctl("list_queues")
    return ctl


def finish(ctl, ending):
    """Waits for the capture to end. Returns its stdout, and the frames captured and missed."""
    output, report = ctl.communicate(timeout=TIMEOUT_SECONDS)
    found = re.search(rf"captured (\d+) .* missed (\d+)\. .*{ending}", report.decode())
    holds(ctl.returncode == 0 and found and not SANITIZER_REPORT.search(report.decode()),
          f"status 0 and a report with {ending}", (ctl.returncode, report))
    return output, int(found[1]), int(found[2])


def frames(pcap):
    found, at = [], PCAP_HEADER_BYTES
    while at < len(pcap):
        size, = struct.unpack_from("=I", pcap, at + 8)
        at += FRAME_HEADER_BYTES + size
        found.append(pcap[at - size:at])
    equal(at, len(pcap))
    return found


def dissect(path, *fields):
    """Runs tshark. Returns a column for each field, with a cell for each frame."""
    lines = LOCAL.run("tshark", "-n", "-r", path, "-otcp.reassemble_out_of_order:TRUE", "-Tfields",
                      *(f"-e{name}" for name in fields))
    return zip(*(line.split("\t") for line in lines.splitlines()))


def check_command(status, mention, *args):
    result = LOCAL.attempt(*args)
    holds(result.returncode == status and mention in result.stderr + result.stdout,
          f"status {status} and a mention of {mention}", result)


@case(setup=DPDK_SETUPS)
def tshark_decodes_a_capture_as_amqp(t, setup):
    broker, _ = serve(t, setup)
    path = t.scratch_path("pcap")
    path.write_text("an older file, which anyone could read")
    path.chmod(0o644)
    began = time.time()
    ctl = capture(t, broker, path)
    for number in range(6):
        channel = t.channel(broker)
        channel.consume("q0", no_ack=True)
        channel.publish("q0", bytes([number]) * 20_000)
        channel.delivery()
        channel.close()
    check_command(69, "another capture", *broker.ctl_command, "capture", path)
    ctl.send_signal(signal.SIGINT)
    _, captured, missed = finish(ctl, "interrupted")

    times, classes, methods, bodies, lost = dissect(
        path, "frame.time_epoch", "amqp.method.class", "amqp.method.method", "amqp.payload",
        "tcp.analysis.ack_lost_segment")
    equal((len(times), missed, path.stat().st_mode & 0o777), (captured, 0, 0o600))
    equal(sorted(times), list(times))
    holds(began <= float(times[0]) and float(times[-1]) <= time.time(), "the time of day", times)
    equal(set(lost), {""})
    calls = [call for pair in zip(classes, methods) for call in zip(*(p.split(",") for p in pair))]
    start_ok, tune, publish, deliver = ("10", "11"), ("10", "30"), ("60", "40"), ("60", "60")
    expected = [start_ok, tune, publish, deliver]
    equal([call for call in calls if call in expected], expected * 6)
    equal([bytes.fromhex(body) for body in bodies if body],
          [bytes([number // 2]) * 20_000 for number in range(12)])


@case
def capture_obeys_its_limits_and_its_filter(t):
    broker, channel = serve(t, "af_packet")
    other = t.channel(broker)
    port = channel.connection.socket.getsockname()[1]

    def traffic():
        for each in (other, channel):
            each.publish("q0", bytes(20_000))
            each.purge("q0")

    ctl = capture(t, broker, "-", "--packets", 5, "--host", NEIGHBOUR_IP, "--port", port)
    traffic()
    pcap, captured, _ = finish(ctl, "--packets")
    equal((captured, [port in struct.unpack_from("!HH", frame, 34) for frame in frames(pcap)]),
          (5, [True] * 5))

    ctl = capture(t, broker, "-", "--bytes", "10K")
    traffic()
    pcap, captured, _ = finish(ctl, "--bytes")
    holds(8 * 1024 < len(pcap) <= 10 * 1024 and len(frames(pcap)) == captured, "10K", len(pcap))

    ctl = capture(t, broker, "-", "--seconds", 1, "--host", "192.0.2.99")
    traffic()
    equal(frames(finish(ctl, "--seconds")[0]), [])

    ctl = capture(t, broker, "-")
    for each in (other, channel):
        each.connection.close()
    broker.process.stop()
    finish(ctl, "broker stopped")


@case
def stuck_or_vanished_capture_holds_nothing_up(t):
    broker, channel = serve(t, "af_xdp")
    ctl = capture(t, broker, "-")
    channel.publish_all("q0", [bytes(1 << 20)] * 10)
    broker.await_counts("q0", 0, 10)
    ctl.kill()
    broker.process.await_text("the capture ")

    ctl = capture(t, broker, "-")
    ctl.stdout.close()
    channel.purge("q0")
    equal(ctl.wait(TIMEOUT_SECONDS), 0)


@case
def file_keeps_the_whole_frames_of_a_capture_that_is_cut_short(t):
    """No virtual device has frames this big, so a mock takes the place of the broker."""
    sent = [random.Random(size).randbytes(size) for size in (60, 9018, 65553) * 8]
    records = b"".join(struct.pack("=IIQ", 0, len(frame), 0) + frame for frame in sent)
    progress, path = struct.pack("=IIQ", 2, 0, 7), t.scratch_path("pcap")
    server = t.enter_context(socket.socket(socket.AF_UNIX))
    server.settimeout(TIMEOUT_SECONDS)
    server.bind(str(t.scratch_path("sock")))
    server.listen()
    ctl = t.spawn(LOCAL, t.build / "wirehare-ctl", "--admin-socket", server.getsockname(),
                  "capture", path)
    with server.accept()[0] as sock, sock.makefile("rb") as request:
        request.readline()
        sock.sendall(b'{"message":""}' + progress + records[:-1])
    equal(ctl.popen.wait(TIMEOUT_SECONDS), 69)
    holds("missed at least 7" in ctl.log() and "hung up" in ctl.log(), "a report", ctl.log())
    holds(frames(path.read_bytes()) == sent[:-1], "all but the last frame", path.stat())


@case
def capture_explains_what_it_cannot_do(t):
    broker, _ = serve(t, "af_packet")
    kept, link, pipe = t.scratch_path("pcap"), t.scratch_path("link"), t.scratch_path("pipe")
    kept.write_text("kept")
    link.symlink_to(kept)
    os.mkfifo(pipe)
    os.chown(pipe, 65534, 65534)
    ctl = [*broker.ctl_command, "capture"]
    for status, mention, path in ((73, "cannot create", t.scratch / "absent" / "file"),
                                  (73, "another name", link), (73, "another name", pipe),
                                  (74, "No space", "/dev/full")):
        ended = broker.process.log().count("the capture ")
        check_command(status, mention, *ctl, path)
        wait_for("its end", lambda: broker.process.log().count("the capture "), ended + 1)
    for option in ("--seconds", "--bytes", "--packets", "--host", "--port"):
        check_command(64, option, *ctl, kept, option, 0)
    check_command(64, "one file", *ctl)
    check_command(64, "for capture", *broker.ctl_command, "status", "--port", 1)
    check_command(69, "tcpdump", *t.serve("sockets").ctl_command, "capture", kept)
    equal(kept.read_text(), "kept")


@case
def status_has_the_counters_of_a_nic_only(t):
    broker, channel = serve(t, "af_packet")
    before = broker.status()
    channel.publish("q0", bytes(100_000))
    channel.drain("q0")
    for name in ("nic_rx_bytes", "nic_tx_bytes"):
        wait_for(name, lambda: broker.status()[name] - before[name] > 100_000)
    wait_for("the link", lambda: "nic_link_up\t1" in broker.ctl("status").splitlines())
    equal([name for name in t.serve("sockets").status() if name.startswith("nic_")], [])


@case
def doctor_agrees_with_the_broker(t):
    network = t.direct_network()
    program = t.build / "wirehare"

    def agree(can_start, mention, device, *prefix):
        result = network.broker.attempt(*prefix, program, "doctor", "--nic", device)
        holds(result.returncode == (0 if can_start else 1) and mention in result.stdout,
              f"a report that mentions {mention}", result)
        start = [*prefix, program, "--nic", device, "--address", f"{BROKER_IP}/24",
                 "--admin-socket", t.scratch_path("sock")]
        if can_start:
            t.spawn_broker(network.broker, *start).stop()
        else:
            equal(network.broker.attempt(*start).returncode, 1)

    packet, xdp = (f"net_{name}0,iface={BROKER_LINK}" for name in ("af_packet", "af_xdp"))
    agree(True, "net_af_xdp drives it", xdp)
    agree(False, "no interface", packet + "x")
    agree(False, "CAP_NET_RAW", packet, "setpriv", "--bounding-set=-net_raw")
    agree(False, "not the PCI address of any card", "ffff:ff:1f.7")


@case
def doctor_takes_the_options_of_the_broker(t):
    doctor = [t.build / "wirehare", "doctor"]
    check_command(0, "changes nothing", *doctor, "--help")
    check_command(0, "advice memory", *doctor, "--memory=1T", "--nic=net_memif0",
                  "--gateway=10.0.0.1")
    check_command(1, "ERROR  address", *doctor, "--nic", "net_memif0", "--gateway", "10.0.0.1",
                  "--address", "10.0.1.2/24")
    check_command(2, "--colour", *doctor, "--colour")
