"""Connections by the thousand come and go, in every way, and leave nothing behind."""

import os
from pathlib import Path

from checks import equal
from fixture import AMQP_PORT, TIMEOUT_SECONDS, wait_for
from harness import case

HELD, CHURNED = 10_000, 100_000
MEMORY = 128 << 20
# Data cores report their memory in steps, which add up to 1/256 of the budget. The smallest
# allocation is 32 bytes, so a leak of one on every fifth connection would reach this slack.
SLACK_BYTES = MEMORY // 256 + (128 << 10)
OBJECTS = ("connections", "channels", "queues", "consumers", "bindings")


def set_sysctls(host, **settings):
    assert host.namespace
    with host.entered():
        for name, value in settings.items():
            Path("/proc/sys/net/ipv4", name).write_text(value)


def serve(t, transport):
    if transport != "sockets":
        return t.serve(transport, "--memory", MEMORY)
    host = t.host()
    return t.start(host, "--memory", MEMORY, address=("127.0.0.1", AMQP_PORT), client=host)


def object_counts(broker):
    status = broker.status()
    return {"descriptors": len(os.listdir(f"/proc/{broker.process.popen.pid}/fd")),
            **{name: status[name] for name in OBJECTS}}


def await_memory(broker, before):
    def excess():
        return max(0, broker.status()["memory_used"] - before - SLACK_BYTES)

    wait_for("bytes of memory that have not come back", excess, 0)


@case(transport=["sockets", "af_xdp"])
def connects_and_disconnects_leak_nothing(t, transport):
    broker = serve(t, transport)
    program = [t.build / "tests/system/churn", *broker.address]
    idle, idle_bytes = object_counts(broker), broker.status()["memory_used"]

    set_sysctls(broker.client, ip_local_port_range="20000 60000", tcp_max_tw_buckets="0")
    idle_clients = t.spawn(broker.client, *program, "hold", HELD)
    idle_clients.await_word("holding")
    equal(broker.status()["channels"], HELD)

    # With few client ports, few of the broker's connections are still in TIME-WAIT at the end.
    set_sysctls(broker.client, ip_local_port_range="10000 11000")
    broker.client.run(*program, "churn", CHURNED, timeout=10 * TIMEOUT_SECONDS)
    wait_for("connections", lambda: broker.status()["connections"], HELD)

    idle_clients.popen.stdin.close()
    idle_clients.popen.wait(TIMEOUT_SECONDS)
    idle_clients.stop()
    wait_for("what the broker has", lambda: object_counts(broker), idle)
    await_memory(broker, idle_bytes)
