"""Clients of kernel sockets get only the descriptors that the rest of the broker cannot need."""

import re
import resource
import socket

from checks import equal, holds
from harness import case
from rig import LOCAL, free_port
from secured import Secured
from stored import PERSISTENT

LIMIT = 200


def limited_to(limit):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit // 2, limit))


def crowd(t, address, greeting=b""):
    for _ in range(2 * LIMIT):
        t.enter_context(socket.create_connection(address)).sendall(greeting)


def expect_spare(broker, count):
    status = broker.status()
    holds(status["fd_used"] + count <= status["fd_total"], f"{count} spare descriptors", status)


@case(setup=["sockets", "sockets_multicore"])
def idle_connections_leave_the_store_its_files(t, setup):
    broker = t.serve(setup, "--data-dir", t.scratch_path("data"), "--memory", "16M",
                     preexec_fn=limited_to(LIMIT))
    allowed = int(re.search(rf"limit of {LIMIT} open files allows (\d+) connections",
                            broker.process.log())[1])
    channel = t.channel(broker)
    channel.declare("work", durable=True)
    crowd(t, broker.address, b"AMQP\0\0\x09\x01")
    idle = [t.connect(broker) for _ in range(allowed - 1)]
    extra = t.dial(broker)
    extra.greet()
    extra.login()
    extra.tune()
    with extra.fails("NOT_ALLOWED", "connection.open"):
        extra.open()
    crowd(t, broker.address)
    idle.pop().end("close")
    consumer = t.channel(broker)
    expect_spare(broker, 48)

    channel.call("confirm.select")
    channel.publish_all("work", [bytes(100_000)] * 200, **PERSISTENT)
    equal(channel.confirms(200), ["ack"] * 200)
    consumer.consume("work", no_ack=True)
    equal(len(consumer.deliveries(200)), 200)
    idle[0].channel()


@case
def tls_handshakes_count_and_make_way(t):
    secured = Secured(t, "sockets_multicore")
    first = secured.channel()
    resource.prlimit(secured.broker.process.popen.pid, resource.RLIMIT_NOFILE, (LIMIT, LIMIT))
    crowd(t, secured.address)
    secured.channel().declare("work")
    equal(first.ready("work"), 0)
    expect_spare(secured.broker, 16)


@case
def a_limit_that_leaves_nothing_for_clients_stops_the_start(t):
    result = LOCAL.attempt(t.build / "wirehare", "--admin-socket", t.scratch_path("sock"),
                           "--data-dir", t.scratch_path("data"),
                           "--listen", f"127.0.0.1:{free_port()}", preexec_fn=limited_to(64))
    holds(result.returncode == 1 and "64 open files leaves none for clients" in result.stderr,
          "a refusal", result.stderr)
