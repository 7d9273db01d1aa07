"""What a load's traffic costs without a broker, by the two programs in perf/floor."""

import argparse
from pathlib import Path

from fixture import BROKER_IP, Fixture
from scenarios import WORKERS
from targets import MEMIF_DEVICE, Result, Traffic, cpus

TITLES = {"memif": "a bare reflector", "sockets": "a bare relay"}
MILLISECONDS = 500
REFLECTOR_MILLISECONDS_MAX = 60_000
# The reflector takes whole numbers, so it is told the packets of this many messages.
MESSAGES = 100_000

# What the frames of a message add to its body, with a routing key of 11 bytes and a tag of 3.
CONTENT_OVERHEAD_BYTES = 22 + 8
PUBLISH_METHOD_BYTES, DELIVER_METHOD_BYTES = 28, 38


def _shape(load: str) -> argparse.Namespace:
    """The options of wirehare-perf that bound a load, with its defaults."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name, default in (("-s", 16), ("-x", 1), ("-y", 1), ("--queues", 1), ("-c", 0), ("-q", 0),
                          ("--in-flight", 10_000)):
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--type")
    parser.add_argument("-qa")
    return parser.parse_known_args(load.split())[0]


def _window(load: str) -> int:
    """The most deliveries that the load can complete in one round trip."""
    shape = _shape(load)
    copies = shape.queues if shape.type == "fanout" else 1
    limits = (shape.x * copies * shape.in_flight, shape.x * copies * shape.c,
              max(shape.y, shape.queues) * shape.q)
    return int(min(limit for limit in limits if limit > 0))


def _reflector_rate(build: Path, load: str, traffic: Traffic) -> float:
    client_cpu, broker_cpu = cpus()
    inbound, outbound = (round(MESSAGES * packets)
                         for packets in (traffic.packets_in, traffic.packets_out))
    window = max(1, round(_window(load) * traffic.packets_in))
    with Fixture(build) as fixture:
        host, program = fixture.host(), fixture.build / "perf" / "reflector"
        fixture.spawn_broker(host, "taskset", "-c", broker_cpu, program, f"{MEMIF_DEVICE}server",
                             broker_cpu, REFLECTOR_MILLISECONDS_MAX, 0, traffic.bytes_out, outbound,
                             inbound)
        packets = host.run("taskset", "-c", client_cpu, program, f"{MEMIF_DEVICE}client",
                           client_cpu, MILLISECONDS, window, traffic.bytes_in, inbound, outbound)
    return float(packets) / traffic.packets_out


def _relay_rate(build: Path, load: str) -> float:
    shape, (client_cpu, broker_cpu) = _shape(load), cpus()
    content_bytes = shape.s + CONTENT_OVERHEAD_BYTES
    settings = (BROKER_IP, MILLISECONDS, shape.queues, shape.in_flight,
                PUBLISH_METHOD_BYTES + content_bytes, DELIVER_METHOD_BYTES + content_bytes)
    with Fixture(build) as fixture:
        host, client, *_ = fixture.kernel_network()
        program = fixture.build / "perf" / "relay"
        relay = fixture.spawn(host, "taskset", "-c", broker_cpu, program, "serve", *settings)
        relay.await_word("ready")
        rate = client.run("taskset", "-c", client_cpu, program, "drive", *settings)
    return float(rate)


def measure(build: Path, link: str, load: str, result: Result) -> float | None:
    """The messages a second that the link alone allows, or None if this load has no floor."""
    if result.traffic:
        return _reflector_rate(build, load, result.traffic)
    return _relay_rate(build, load) if (link, load) == ("sockets", WORKERS) else None
