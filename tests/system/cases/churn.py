"""Connections by the thousand come and go, in every way, and leave nothing behind."""

import os
from pathlib import Path

from checks import equal
from harness import case
from rig import AMQP_PORT, PATIENCE_SECONDS, wait_for

HELD, CHURNED = 10_000, 100_000
MEMORY = 128 << 20
# Data cores report their memory in steps, which add up to 1/256 of the budget. The smallest block
# is 32 bytes, so this is what leaking one on every fifth connection would come to.
SLACK_BYTES = MEMORY // 256 + (128 << 10)
OBJECTS = ("connections", "channels", "queues", "consumers", "bindings")


def configure(host, **settings):
    assert host.namespace
    with host.entered():
        for name, value in settings.items():
            Path("/proc/sys/net/ipv4", name).write_text(value)


def serve(t, transport):
    if transport != "sockets":
        return t.serve(transport, "--memory", MEMORY)
    host = t.host()
    return t.start(host, "--memory", MEMORY, address=("127.0.0.1", AMQP_PORT), client=host)


def census(broker):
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
    idle, idle_bytes = census(broker), broker.status()["memory_used"]

    configure(broker.client, ip_local_port_range="20000 60000", tcp_max_tw_buckets="0")
    holder = t.spawn(broker.client, *program, "hold", HELD)
    holder.await_word("holding")
    equal(broker.status()["channels"], HELD)

    # With few ports, little of the broker's memory is rightly in TIME-WAIT at the end.
    configure(broker.client, ip_local_port_range="10000 11000")
    broker.client.run(*program, "churn", CHURNED, timeout=10 * PATIENCE_SECONDS)
    wait_for("connections", lambda: broker.status()["connections"], HELD)

    holder.popen.stdin.close()
    holder.popen.wait(PATIENCE_SECONDS)
    holder.stop()
    wait_for("what the broker has", lambda: census(broker), idle)
    await_memory(broker, idle_bytes)
