"""TLS on both transports: traffic, bad peers, bad files and memory."""

import errno
import json
import re
import signal
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pika
import wire
from certificates import Authority
from checks import Deadline, equal, holds
from client import Disconnected
from fixture import AMQPS_PORT, AMQP_PORT, BOTH_TRANSPORTS, BROKER_IP, KIB, MIB, wait_for
from harness import case
from tls_broker import TlsBroker

TLS_1_2, TLS_1_3 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3


def body_of(size):
    return (bytes(range(251)) * (size // 251 + 1))[:size]


def encrypted_publish(channel, queue, body):
    with channel.connection.capture() as frames:
        channel.publish(queue, body)
    return channel.connection.encrypt(frames)


def perf(server, *options):
    return server.broker.client.attempt(server.t.build / "wirehare-perf", "--json", "--sleep",
                                        "--uri", "amqps://{}:{}".format(*server.address), *options)


def check_versions_and_sizes(server, plain):
    for version in (TLS_1_2, TLS_1_3):
        channel = server.channel(server.context(version=version))
        for size in (0, 1, 16 * KIB - 1, 16 * KIB, 100_000):
            channel.publish("work", body_of(size))
            plain.await_ready("work", 1)
            plain.publish("work", plain.get("work").body)
            channel.await_ready("work", 1)
            equal(channel.get("work").body, body_of(size))
        channel.connection.close()
        channel.connection.await_disconnect()
        holds(channel.connection.got_close_notify, "close_notify", channel.connection.alert)


def check_slow_reader_of_a_huge_message(server, plain):
    reader, huge = server.channel(), body_of(12 * MIB)
    reader.connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 * KIB)
    reader.consume("work", no_ack=True)
    server.channel().publish_all("work", [huge, *map(str, range(50))])
    # What does not fit into the reader's window stays in the queue.
    server.broker.await_counts("work", unacknowledged=0, ready=50)
    equal(plain.get("work").text, "0")
    equal([message.body for message in reader.deliveries(50)],
          [huge, *(b"%d" % number for number in range(1, 50))])
    reader.connection.close()


def check_odd_packets(server):
    """The end of the handshake shares a packet with data, and a record comes a byte at a time."""
    connection = server.dial()
    connection.write_raw(connection.start_tls_handshake()
                         + connection.encrypt(wire.PROTOCOL_HEADER))
    connection.expect("connection.start")
    connection.login()
    connection.tune()
    connection.open()
    channel = connection.channel()
    for byte in encrypted_publish(channel, "work", "slowly"):
        connection.write_raw(bytes([byte]))
    equal(channel.get("work").text, "slowly")


def check_endings(server, plain):
    """However a connection ends, whole records count, a partial one does not, and unacked messages
    are requeued."""
    for ending in ("close_notify", "truncated", "reset", "forged"):
        channel = server.channel()
        connection = channel.connection
        channel.publish("work", "held")
        channel.hold("work")
        connection.write_raw(encrypted_publish(channel, "work", "whole"))
        if ending == "close_notify":
            connection.write_raw(connection.close_notify())
            connection.await_disconnect()
        elif ending == "truncated":
            connection.write_raw(encrypted_publish(channel, "work", "cut")[:-1])
            connection.end("fin")
            connection.await_disconnect()
        elif ending == "reset":
            plain.await_ready("work", 1)
            connection.end("rst")
        else:
            record = encrypted_publish(channel, "work", "forged")
            connection.write_raw(record[:-1] + bytes([record[-1] ^ 1]))
            server.await_failure(connection, "decryption failed or bad record mac")
            equal(connection.alert, "SSLV3_ALERT_BAD_RECORD_MAC")
        server.broker.await_counts("work", unacknowledged=0, ready=2)
        equal(plain.contents("work"), ["held", "whole"])


def check_clients_without_tls(server):
    for data, why in ((wire.PROTOCOL_HEADER, "it spoke AMQP without TLS"),
                      (b"GET / HTTP/1.1\r\n\r\n", "http request"),
                      (body_of(200 * KIB), "wrong version number")):
        connection = server.dial()
        connection.write_raw(data)
        server.await_failure(connection, why)
    quitter = server.dial()
    quitter.write_raw(quitter.step()[:-1])
    quitter.end("fin")
    server.await_failure(quitter, "it went away during the handshake")


def check_other_clients(server):
    parameters = pika.ConnectionParameters(
        *server.address, ssl_options=pika.SSLOptions(server.default_context, server.address[0]))
    with server.broker.client.entered(), pika.BlockingConnection(parameters) as connection:
        channel = connection.channel()
        channel.basic_publish("", "work", b"from pika")
        equal(channel.basic_get("work", auto_ack=True)[2], b"from pika")
    result = perf(server, "--tls-ca", server.authority.certificate,
                  *"-C 1000 -x 4 -y 4 --queues 4 -c 100 --vary -s 1000".split())
    holds(result.returncode == 0, "status 0", result)
    equal(json.loads(result.stdout)["checked"], 4000)


@case(setup=BOTH_TRANSPORTS)
def messages_pass_and_bad_peers_hurt_nobody(t, setup):
    # The certificate is larger than what one step of a handshake may write.
    server = TlsBroker(t, setup, aliases=600)
    silent, stalled, prober = server.dial(), server.dial(), server.dial()
    stalled.write_raw(stalled.step())
    probed_from = prober.socket.getsockname()[1]
    prober.socket.close()
    bystander, plain = server.channel(), t.channel(server.broker)
    plain.declare("work")

    check_versions_and_sizes(server, plain)
    check_slow_reader_of_a_huge_message(server, plain)
    check_odd_packets(server)
    check_endings(server, plain)
    check_clients_without_tls(server)
    check_other_clients(server)
    for connection in (silent, stalled):
        server.await_failure(connection, "it did not finish the handshake in time")
    holds(f":{probed_from} failed" not in server.broker.process.log(), "no line for a probe", None)

    equal(bystander.ready("work"), 0)
    server.broker.process.popen.terminate()
    equal(bystander.connection.await_close().reply_code, 320)


def s_client(server, *options):
    client = subprocess.Popen(["openssl", "s_client", "-brief", "-connect",
                               "{}:{}".format(*server.address), *options], bufsize=0,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    server.t.enter_context(client)
    server.t.callback(client.kill)
    return client


def command(client, key, echo):
    """Gives s_client a command. Returns False once it has lost its connection."""
    try:
        client.stdin.write(key + b"\n")
    except BrokenPipeError:
        return False
    return any(echo in line for line in client.stderr)


@case
def old_versions_renegotiation_and_floods_are_refused(t):
    server = TlsBroker(t, "sockets")
    s_client(server, "-tls1_1", "-cipher", "DEFAULT@SECLEVEL=0")
    server.await_log("failed: unsupported protocol")
    s_client(server, "-tls1_2", "-cipher", "ECDHE-ECDSA-AES128-SHA")
    server.await_log("failed: no shared cipher")
    command(s_client(server, "-tls1_2"), b"R", b"RENEGOTIATING")
    server.await_log("failed: it tried to renegotiate")

    client = s_client(server, "-tls1_3")
    command(client, b"K", b"KEYUPDATE")
    client.stdin.write(wire.PROTOCOL_HEADER)
    equal(client.stdout.read(3), bytes([wire.METHOD, 0, 0]))
    while command(client, b"K", b"KEYUPDATE"):
        pass
    server.await_log("failed: it changed its keys too often")

    result = perf(server, "--tls-ca", Authority(t, "other").certificate, "-C", 1)
    holds(result.returncode == 1 and "certificate" in result.stderr, "a refusal", result)
    server.await_log("failed: tlsv1 alert unknown ca")

    for _ in range(100):
        plain = server.dial()
        plain.write_raw(wire.PROTOCOL_HEADER)
        plain.await_disconnect()
    server.broker.process.stop()
    log = server.broker.process.log()
    logged, left_out = log.count("without TLS"), re.findall(r"(\d+) more lines", log)
    holds(left_out and logged + sum(map(int, left_out)) == 100, "a count of the rest", log)


@case
def bad_files_are_explained_at_the_start(t):
    authority = Authority(t)
    good, other = authority.issue_to_broker(), authority.issue_to_broker()
    missing = t.scratch_path("pem")
    taken = t.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    for options, mention in [
        (["--tls-cert", missing], f"certificate {missing}: No such file"),
        (["--tls-cert", t.scratch], "not a regular file"),
        (["--tls-cert", good.key], "no certificate in PEM form"),
        (["--tls-cert", good.certificate], "no private key in PEM form"),
        (good._replace(key=other.key).options(), f"key {other.key}: it does not match"),
        (good.locked("sesame").options(), "it is encrypted"),
        ([*good.options(), "--tls-verify", "required", "--tls-ca", good.key],
         f"authorities {good.key}"),
        (good.options(), f"cannot listen on 127.0.0.1:{taken}"),
    ]:
        result = t.attempt_start("--tls-only", "--tls-listen", f"127.0.0.1:{taken}", *options)
        holds(result.returncode == 1 and mention in result.stderr, mention, result)


@case
def a_nic_with_tls_only_has_no_plain_port(t):
    server = TlsBroker(t, "af_xdp", "--tls-only", "--tls-listen", f"127.0.0.1:{AMQPS_PORT}")
    server.channel().declare("work")
    with server.broker.client.entered(), socket.socket() as probe:
        equal(probe.connect_ex((BROKER_IP, AMQP_PORT)), errno.ECONNREFUSED)


@case
def silent_clients_give_way_to_a_burst_of_handshakes(t):
    server = TlsBroker(t, "sockets")
    t.allow_many_sockets()
    oldest = server.dial()
    for _ in range(1024):
        t.enter_context(socket.create_connection(server.address))
    server.await_failure(oldest, "it was still in its handshake when its place was needed")

    # More handshakes than the rings hold, all in one poll iteration of the broker.
    burst = [server.dial() for _ in range(80)]
    server.broker.process.popen.send_signal(signal.SIGSTOP)
    for connection in burst:
        connection.write_raw(connection.step())
    server.broker.process.popen.send_signal(signal.SIGCONT)
    for connection in burst:
        connection.tls_handshake().greet()


def fill_with_idle_connections(server):
    connections = []
    try:
        while len(connections) < 1000:
            connections.append(server.connect())
    except (Disconnected, ssl.SSLError):
        pass
    return connections


@case
def what_openssl_holds_is_counted_and_bounded(t):
    server = TlsBroker(t, "sockets", "--memory", "16M")
    plain = t.channel(server.broker)
    before = server.broker.status()["memory_used"]

    # Handshakes that never finish are dropped to make room.
    for _ in range(120):
        stalled = server.dial()
        stalled.write_raw(stalled.step())
        stalled.read(Deadline())
    server.await_log("failed: TLS has used up its share of --memory")
    idle = fill_with_idle_connections(server)
    holds(4 * MIB // (30 * KIB) < len(idle) < 1000, "no buffers on idle connections", len(idle))
    used = server.broker.status()["memory_used"] - before
    holds(3 * MIB < used < 6 * MIB, "about a quarter of the budget in use", used)
    plain.declare("work")
    idle[0].channel().publish("work", "still served")
    plain.await_ready("work", 1)

    for connection in idle:
        connection.end("rst")
    wait_for("the memory's return", lambda: server.broker.status()["memory_used"] < before + MIB)
    server.connect()


@case(setup=BOTH_TRANSPORTS)
def a_blocked_publisher_waits_and_loses_nothing(t, setup):
    server = TlsBroker(t, setup, "--memory", "16M")
    publisher, consumer = server.channel(), server.channel()
    publisher.declare("work")
    bodies = [number.to_bytes(2) * 3500 for number in range(4000)]
    with ThreadPoolExecutor(1) as pool:
        publishing = pool.submit(publisher.publish_all, "work", bodies)
        wait_for("the alarm", lambda: server.broker.status()["memory_alarm"])
        used = server.broker.status()["memory_used"]
        holds(used < 16 * MIB, "use within the budget", used)
        consumer.consume("work", no_ack=True)
        equal([message.body for message in consumer.deliveries(len(bodies))], bodies)
        publishing.result()
