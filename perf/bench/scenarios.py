"""The loads that are measured. Every broker gets the same options of wirehare-perf."""

from typing import NamedTuple


class Scenario(NamedTuple):
    title: str
    options: str
    by_latency: bool = False


# Unless its options say otherwise, a load uses confirms, and one ack frame for each message.
SMALL = "-s 16 -c 2000 -q 1000 --in-flight 4000"
KILOBYTE = "-s 1024 -c 1000 -q 1000 --in-flight 1000"
WORKERS = "-s 256 --queues 100 -x 100 -y 100 -c 1 -q 1 --in-flight 2"
COMPARED = {
    "small": Scenario("16 B, prefetch 1000", SMALL),
    "kilobyte": Scenario("1 KiB, prefetch 1000", KILOBYTE),
    "many": Scenario("100 queues, 200 connections, 256 B, prefetch 100",
                     "-s 256 -c 100 -q 100 --in-flight 100 --queues 100 -x 100 -y 100"),
    "workers": Scenario("100 workers: 256 B, prefetch 1, one confirm in flight", WORKERS),
    "fanout": Scenario("1 KiB fanout to 8 queues, in deliveries",
                       "-s 1024 --type fanout --queues 8 -y 8 -c 250 -q 250 --in-flight 250"),
    "prefetch1": Scenario("16 B, prefetch 1", "-s 16 -c 1000 -q 1 --in-flight 1000"),
    "latency": Scenario("p99, one message in flight", "-s 16 -c 1 -q 1 --in-flight 1", True),
}

LIGHT_RATE = 1000
LIGHT = f"-s 256 -c 100 -q 100 --rate {LIGHT_RATE}"

_DURABLY = "-f persistent -c 8000 -q 8000 --in-flight 8000"
PERSISTENT = {"16 B": f"-s 16 {_DURABLY}", "1 KiB": f"-s 1024 {_DURABLY}"}
TRANSIENT = {"16 B": SMALL, "1 KiB": KILOBYTE}

# Nobody consumes, so that each message has to reach the disk and nothing else does.
ONE_CONFIRM = "-s 16 -f persistent -c 1 --queue confirmed --only publish"

BACKLOG_BODY_BYTES = 1024
BACKLOG = f"-s {BACKLOG_BODY_BYTES} {_DURABLY} --queue backlog"
BACKLOG_MEMORY = "256M"
NEIGHBOUR_RATE = 1000
NEIGHBOUR = f"-s 16 -q 1000 --rate {NEIGHBOUR_RATE}"

STREAM_NAME = "stream"
STREAMED = f"--stream {_DURABLY} --queue {STREAM_NAME}"

# A cluster needs both CPUs, so its clients sleep when they are idle.
_QUORUM = "-qa x-queue-type=quorum --sleep"
REPLICATED = {size: f"{load} {_QUORUM}" for size, load in PERSISTENT.items()}
LONE_CONFIRM = f"{ONE_CONFIRM} {_QUORUM}"
# Only a queue that is named outlasts its run, so that its members can be checked.
LASTING_QUEUE = f"{LONE_CONFIRM} --queue replicas --warmup 0 --time 1"
FAILOVER_QUEUE = "failover"
FILL = f"{PERSISTENT['16 B']} {_QUORUM} --queue {FAILOVER_QUEUE} --only publish"
BACKGROUND_RATE = 10_000
BACKGROUND = f"{PERSISTENT['1 KiB']} {_QUORUM} --rate {BACKGROUND_RATE}"


class Growth(NamedTuple):
    """The same work in its usual form, and then larger, more varied or with more features."""

    title: str
    usual: str
    grown: str


def _connections(count: int) -> str:
    half = count // 2
    return f"-s 16 -c 20 -q 20 --in-flight 20 --queues {half} -x {half} -y {half}"


def _bound(kind: str, count: int) -> str:
    return f"{SMALL} --queues 8 --type {kind} --idle-bindings {count - 8}"


DEPTH = 10_000_000
GROWTH = {
    "varied": Growth("16 B: one route, against 8 routes with varying properties and sizes",
                     SMALL, f"{SMALL} --queues 8 --vary"),
    "varied_kilobyte": Growth("1 KiB: the same", KILOBYTE, f"{KILOBYTE} --queues 8 --vary"),
    "connections": Growth("1,000 against 10,000 connections", _connections(1000),
                          _connections(10_000)),
    "queues": Growth("10,000 against 100,000 queues, each message to the next",
                     f"{SMALL} --queues 10000", f"{SMALL} --queues 100000"),
    "direct": Growth("10 against 100,000 direct bindings, each message with another key",
                     _bound("direct", 10), _bound("direct", 100_000)),
    "topic": Growth("The same with topic bindings", _bound("topic", 10), _bound("topic", 100_000)),
    "deep": Growth("1M against 10M messages deep", f"{SMALL} --backlog {DEPTH // 10}",
                   f"{SMALL} --backlog {DEPTH}"),
}

# No message reaches these limits. What is measured is the cost of having them.
_LIMITS = ("x-message-ttl=600000,x-max-length=1000000,x-dead-letter-exchange=amq.fanout,"
           "x-delivery-limit=20")
_KEYS = "--keys 1000000"
_KEYED = f"{SMALL} {_KEYS}"
FEATURES = {
    "limits": Growth("16 B: a plain queue, against one with a TTL, a length limit, a dead-letter"
                     " exchange and a delivery limit", SMALL, f"{SMALL} -qa {_LIMITS}"),
    "limits_kilobyte": Growth("1 KiB: a plain queue, against one with those limits", KILOBYTE,
                              f"{KILOBYTE} -qa {_LIMITS}"),
    "keys": Growth("16 B with one of a million keys: a plain queue, against order for each key",
                   _KEYED, f"{_KEYED} --ordered"),
    "keys_kilobyte": Growth("1 KiB: the same", f"{KILOBYTE} {_KEYS}",
                            f"{KILOBYTE} {_KEYS} --ordered"),
    "keys_persistent": Growth("16 B, persistent: the same", f"{PERSISTENT['16 B']} {_KEYS}",
                              f"{PERSISTENT['16 B']} {_KEYS} --ordered"),
    "keys_deep": Growth("16 B, with a million messages queued", f"{_KEYED} --backlog 1000000",
                        f"{_KEYED} --backlog 1000000 --ordered"),
    "keys_few": Growth("16 B, with 100 keys, so that most messages wait their turn",
                       f"{SMALL} --keys 100", f"{SMALL} --keys 100 --ordered"),
    "deduplication": Growth("16 B, persistent: a durable queue, against deduplication with one"
                            " copy in 100", PERSISTENT["16 B"],
                            f"{PERSISTENT['16 B']} --resend-every 100"),
    "quorum": Growth("16 B, persistent: a durable queue, against a quorum queue",
                     PERSISTENT["16 B"], f"{PERSISTENT['16 B']} -qa x-queue-type=quorum"),
    "quorum_limits": Growth("16 B, persistent: a durable queue, against a quorum queue with those"
                            " limits", PERSISTENT["16 B"],
                            f"{PERSISTENT['16 B']} -qa x-queue-type=quorum,{_LIMITS}"),
    "quorum_kilobyte": Growth("1 KiB, persistent: a durable queue, against a quorum queue",
                              PERSISTENT["1 KiB"],
                              f"{PERSISTENT['1 KiB']} -qa x-queue-type=quorum"),
}
