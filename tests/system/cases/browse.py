"""peek and list_unacked, and the ages and times that a queue reports."""

import base64
import json
import time

from admin import attempt
from checks import equal, holds, includes
from fixture import BOTH_TRANSPORTS, MULTICORE, wait_for
from harness import case, numbered, texts
from monitored_broker import MonitoredBroker
from node import Node

DETAILED_METRICS = "/metrics/detailed?family=queue_timing_metrics&family=queue_metrics"
RETRYING = {"x-delayed-retry-type": "returned", "x-delayed-retry-min": 600_000}


def pick(rows, *names):
    return [row[names[0]] if len(names) == 1 else tuple(row[name] for name in names)
            for row in rows]


def check_order_and_flags(broker, channel):
    channel.declare("mixed", {"x-max-priority": 3, **RETRYING})
    for number in range(300):
        channel.publish("mixed", f"{number} " + "." * 1000, priority=number % 3)
    channel.await_ready("mixed", 300)
    held = channel.hold("mixed", 4)
    channel.nack(held[0].delivery_tag, requeue=True)
    for at in (3, 1):
        channel.reject(held[at].delivery_tag, requeue=True)
    broker.await_counts("mixed", 1, 298)

    order = [*range(14, 300, 3), *range(1, 300, 3), *range(0, 300, 3)]
    expected = [(5, True), (11, True), *((number, False) for number in order)]
    for _ in range(2):
        *ready, delayed = broker.rows("peek", "mixed", "--count", 1000)
        equal([(int(text.split()[0]), flag) for text, flag in
               pick(ready, "payload", "redelivered")], expected)
        equal(set(pick(ready, "due_in_ms")), {0})
        holds(delayed["payload"].startswith("2 ") and 500_000 < delayed["due_in_ms"] <= 600_000
              and delayed["delivery_count"] == 1, "the delayed one last", delayed)
    truncated = attempt(broker, "peek", "mixed", "-s")
    holds(len(truncated.stdout.splitlines()) == 10 and "10 of 299" in truncated.stderr,
          "a truncated list", truncated)
    equal([(int(message.text.split()[0]), message.redelivered)
           for message in channel.drain("mixed")], expected)
    channel.delete("mixed")


def check_bodies(broker, channel):
    channel.declare("odd")
    channel.publish("odd", "\x1b[2J\n\0\x9b", message_id="\x1b]0;", headers={"\x07": "\x1b"})
    channel.publish_all("odd", [bytes(range(256)), "üüü", ""])
    channel.publish("odd", bytes(200_000), headers={"large": "h" * 100_000})
    channel.await_ready("odd", 5)
    table = attempt(broker, "peek", "odd")
    lines = table.stdout.split("\n")[:-1]
    holds(len(lines) == 6 and "".join(lines).replace("\t", "").isprintable() and not table.stderr,
          "five harmless rows", table)
    rows = broker.rows("peek", "odd", "--bytes", 65536)
    equal(pick(rows, "payload_encoding", "payload", "payload_bytes"), [
        ("string", "\x1b[2J\n\0\x9b", 8),
        ("base64", base64.b64encode(bytes(range(256))).decode(), 256),
        ("string", "üüü", 6), ("string", "", 0), ("string", "\0" * 65536, 200_000)])
    includes(rows[0], {"routing_key": "odd", "message_id": "\x1b]0;", "headers": {"\x07": "\x1b"}})
    equal(broker.rows("peek", "odd", "--bytes", 3)[2]["payload"], "ü")
    for status, *args in ((69, "none"), (64,), (64, "odd", "--count", 1001),
                          (64, "odd", "--count", "x"), (64, "odd", "--bytes", -1)):
        equal((args, attempt(broker, "peek", *args).returncode), (args, status))


def check_list_unacked(t, broker, channel):
    equal(broker.rows("list_unacked"), [])
    for queue in ("a", "b"):
        channel.declare(queue)
        for body in numbered(300):
            channel.publish(queue, body, message_id=queue + body)
        channel.await_ready(queue, 300)
    before = time.monotonic()
    first, second = t.channel(broker), t.channel(broker)
    first.qos(200)
    first.consume("a", consumer_tag="first")
    first.deliveries(200)
    second.consume("a", consumer_tag="second")
    second.deliveries(100)
    first.ack(2)
    channel.hold("b")
    broker.await_counts("a", 299, 0)
    channel.quiet(0.1)

    expected = [("a", "first" if number < 200 else "second", f"a{number}")
                for number in range(300) if number != 1] + [("b", "", "b0")]
    rows = broker.rows("list_unacked")
    equal(pick(rows, "queue", "consumer_tag", "message_id"), expected)
    max_ms = 1000 * (time.monotonic() - before) + 10
    holds(all(50 <= ms <= max_ms for ms in pick(rows, "held_ms")), "true times", rows)
    port = first.connection.socket.getsockname()[1]
    holds(f":{port} -> " in rows[0]["channel_name"], "the consumer's channel", rows[0])
    equal(pick(broker.rows("list_unacked", "b"), "payload", "user"), [("0", "guest")])
    for count, note in ((150, "150 of 300"), (299, "299 of 300"), (300, "")):
        truncated = attempt(broker, "list_unacked", "-s", "--count", count)
        holds(len(truncated.stdout.splitlines()) == count and note in truncated.stderr
              and bool(note) == bool(truncated.stderr), note, truncated.stderr)
    equal(attempt(broker, "list_unacked", "none").returncode, 69)


def check_times(monitored, channel):
    """Three messages wait for over 0.1 s, and two are acknowledged after more than a second."""
    def stats():
        return json.loads(monitored.get("/api/queues/%2F/timed", "guest")[2])

    def check(histogram, count, min_ms):
        buckets = {bound: seen for bound, seen in histogram.items() if bound != "sum_us"}
        holds(sum(buckets.values()) == count
              and not any(seen for bound, seen in buckets.items() if bound.isdigit()
                          and int(bound) <= min_ms)
              and min_ms * count < histogram["sum_us"] / 1000 <= max_ms * count,
              f"{count} times from {min_ms} to {max_ms} ms", histogram)

    channel.declare("timed", {"x-delivery-limit": 9, **RETRYING})
    includes(stats(), {"oldest_ms": 0, "messages_delayed": 0, "delivery_limit": 9})
    before = time.monotonic()
    channel.publish_all("timed", numbered(4))
    channel.await_ready("timed", 4)
    channel.quiet(0.15)
    held = channel.hold("timed", 3)
    channel.quiet(1.05)
    channel.ack(held[1].delivery_tag, multiple=True)
    channel.nack(held[2].delivery_tag, requeue=True)
    wait_for("a delayed message", lambda: stats()["messages_delayed"], 1)

    queue, values = stats(), monitored.metrics(DETAILED_METRICS, "guest")
    max_ms = 1000 * (time.monotonic() - before) + 10
    check(queue["wait_histogram"], 3, 100)
    check(queue["ack_histogram"], 2, 1000)
    labels = '{vhost="/",queue="timed"'
    for age_ms in (queue["oldest_ms"],
                   1000 * values[f"wirehare_queue_oldest_message_age_seconds{labels}}}"]):
        holds(1100 < age_ms <= max_ms, "the age of the fourth", age_ms)
    includes(values, {f"wirehare_queue_{name}{labels}{more}}}": value for name, more, value in [
        ("messages_delayed", "", 1), ("wait_seconds_count", "", 3), ("ack_seconds_count", "", 2),
        ("wait_seconds_bucket", ',le="0.1"', 0), ("wait_seconds_bucket", ',le="600"', 3),
        ("ack_seconds_bucket", ',le="1"', 0), ("ack_seconds_bucket", ',le="+Inf"', 2),
        ("ack_seconds_sum", "", queue["ack_histogram"]["sum_us"] / 1e6)]})
    listed = monitored.broker.rows("list_queues", "name", "wait_histogram", "ack_histogram")
    includes(queue, listed[-1])
    *_, listed = json.loads(monitored.get("/api/queues", "guest")[2])
    holds("oldest_ms" in listed and "wait_histogram" not in listed, "a lean listing", listed)
    monitored.check_with_promtool(DETAILED_METRICS, "guest")


@case(setup=BOTH_TRANSPORTS)
def shows_messages_and_changes_nothing(t, setup):
    monitored = MonitoredBroker(t, setup)
    channel = t.channel(monitored.broker)
    check_order_and_flags(monitored.broker, channel)
    check_bodies(monitored.broker, channel)
    check_list_unacked(t, monitored.broker, channel)
    check_times(monitored, t.channel(monitored.broker))


@case
def peek_loads_what_is_on_disk(t):
    node = Node(t, "--memory", "64M", setup=MULTICORE)
    node.channel().declare("deep", durable=True)
    bodies = [f"{number:<4000}" for number in range(3000)]
    node.store("deep", bodies)
    channel = node.restart("sigterm")
    for count in (10, 1000):
        shown = attempt(node.broker, "peek", "deep", "--count", count, "--formatter", "json",
                        "--bytes", 4)
        rows = pick(json.loads(shown.stdout), "payload", "redelivered")
        equal(rows, [(body[:4], False) for body in bodies[:max(len(rows), 10)]])
        holds(f"{len(rows)} of 3000" in shown.stderr
              and ("on disk" in shown.stderr) == (len(rows) < count), "a true note", shown.stderr)
    channel.consume("deep", no_ack=True)
    messages = channel.deliveries(len(bodies))
    equal(texts(messages), bodies)
    equal({message.redelivered for message in messages}, {False})
