"""One virtual host cannot block another, either at its own limits or at the broker's."""

import json
import time

from admin import add_vhost, log_in, publish_confirmed
from checks import equal, holds
from delivery_helpers import HOUR_MS
from fixture import BOTH_TRANSPORTS, MIB, MULTICORE, wait_for
from harness import case, numbered
from node import PERSISTENT, Node
from publishers import BODY_BYTES, publish_until_blocked

OVER_BYTES = "virtual host is over max-bytes"


def tenant(t, broker, name, **limits):
    add_vhost(broker, name)
    if limits:
        limit(broker, name, **limits)
    channel = log_in(t, broker, vhost=name).channel()
    channel.declare("q", durable=True)
    return channel


def limit(broker, name, **limits):
    broker.ctl("set_vhost_limits", "-p", name,
               json.dumps({key.replace("_", "-"): value for key, value in limits.items()}))


def vhost_stat(broker, name, stat):
    return next(row[stat] for row in broker.rows("list_vhosts", "name", stat)
                if row["name"] == name)


def fill(channel, **properties):
    channel.call("confirm.select")
    return publish_until_blocked(channel, "q", **properties)


def check_flows(channel):
    equal(publish_confirmed(channel, "q", numbered(100)), ["ack"] * 100)
    equal((channel.purge("q"), list(channel.connection.inbox)), (100, []))


@case(setup=BOTH_TRANSPORTS)
def max_bytes_blocks_only_its_vhost_and_counts_what_is_on_disk(t, setup):
    node = Node(t, "--memory", "16M", setup=setup)
    shop = tenant(t, node.broker, "shop", max_bytes=20 * MIB)
    other = tenant(t, node.broker, "other")
    sent, blocked = fill(shop, **PERSISTENT)
    equal(blocked.reason, OVER_BYTES)
    holds(19 * MIB < sent * BODY_BYTES < 22 * MIB, "about the limit", sent * BODY_BYTES)
    check_flows(other)
    node.broker.process.await_text(f"virtual host 'shop' have to wait: {OVER_BYTES}")

    node.restart("sigkill")
    wait_for("the limit", lambda: vhost_stat(node.broker, "shop", "blocked"), OVER_BYTES)
    shop = log_in(t, node.broker, vhost="shop").channel()
    shop.publish("q", "waits")
    shop.connection.expect("connection.blocked")
    worker = log_in(t, node.broker, vhost="shop").channel()
    worker.consume("q", no_ack=True)
    equal(worker.deliveries(sent)[-1].text, "waits")
    shop.connection.expect("connection.unblocked")
    wait_for("the charge to go", lambda: vhost_stat(node.broker, "shop", "queued_bytes"), 0)


@case(kind=["headers", "copies", "delayed", "unacknowledged"])
def max_bytes_counts_all_that_is_queued(t, kind):
    broker = t.serve(MULTICORE)
    shop, options = tenant(t, broker, "shop", max_bytes=MIB), {}
    if kind == "headers":
        options = {"headers": {"padding": "x" * 10_000}}
    elif kind == "copies":
        options = {"exchange": "amq.fanout"}
        for queue in numbered(200):
            shop.declare(queue)
            shop.bind(queue, "amq.fanout")
    elif kind == "delayed":
        options = {"exchange": "later", "headers": {"x-delay": HOUR_MS, "padding": "x" * 10_000}}
        shop.call("exchange.declare", exchange="later", type="x-delayed-message",
                  arguments={"x-delayed-type": "fanout"})
    else:
        options = {"content_type": "x" * 250, "headers": {"padding": "x" * 9000}}
        log_in(t, broker, vhost="shop").channel().consume("q")
    for _ in range(200):
        shop.publish("q", "x" * 20, **options)
    equal(shop.connection.expect("connection.blocked").reason, OVER_BYTES)
    wait_for("the charge", lambda: vhost_stat(broker, "shop", "queued_bytes") >= MIB)
    queued = vhost_stat(broker, "shop", "queued_bytes")
    holds(MIB <= queued < 1.15 * MIB, "the limit, and at most a sixteenth more", queued)
    broker.ctl("clear_vhost_limits", "-p", "shop")
    shop.connection.expect("connection.unblocked")
    shop.ready("q")


@case
def an_open_transaction_does_not_lift_the_limits_of_other_channels(t):
    broker = t.serve(MULTICORE)
    shop = tenant(t, broker, "shop", max_bytes=100_000)
    transacting = shop.connection.channel()
    transacting.call("tx.select")
    transacting.publish("q", "never committed")
    sent, blocked = fill(shop)
    holds(blocked.reason == OVER_BYTES and sent * BODY_BYTES < 2 * MIB, "a little more", sent)


@case
def messages_that_arrive_together_do_not_share_one_quota(t):
    broker = t.serve("sockets")
    tenant(t, broker, "shop", max_bytes=100_000)
    publishers = [log_in(t, broker, vhost="shop").channel() for _ in range(8)]
    with publishers[0].connection.capture() as message:
        publishers[0].publish("q", bytes(150_000))
    for part in (message[:100], message[100:]):
        for publisher in publishers:
            publisher.connection.write(part)
        wait_for("the limit", lambda: vhost_stat(broker, "shop", "blocked"), OVER_BYTES)
    wait_for("the others to wait", lambda: [row["state"] for row in broker.rows(
        "list_connections", "-p", "shop", "state")].count("blocked"), len(publishers) - 1)
    holds(vhost_stat(broker, "shop", "queued_bytes") < 160_000, "one message", broker.status())


@case
def dead_letters_of_a_long_nack_are_charged_to_their_vhost(t):
    broker, count = t.serve(MULTICORE), 2000
    shop = tenant(t, broker, "shop")
    shop.declare("work", {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "q"})
    publish_confirmed(shop, "work", [bytes(100)] * count)
    with shop.connection.batch():
        for _ in range(count):
            shop.send("basic.get", queue="work")
    wait_for("the gets", lambda: vhost_stat(broker, "shop", "queued_bytes") > 100 * count)
    shop.nack(count, requeue=False, multiple=True)
    worker = log_in(t, broker, vhost="shop").channel()
    worker.await_ready("q", count)
    worker.purge("q")
    wait_for("the purge's charge", lambda: vhost_stat(broker, "shop", "queued_bytes"), 0)
    publish_confirmed(worker, "q", [bytes(MIB)])
    wait_for("the charge", lambda: MIB <= vhost_stat(broker, "shop", "queued_bytes") < MIB + 100)


@case(setup=BOTH_TRANSPORTS)
def max_publish_rate_holds_over_all_connections(t, setup):
    broker, rate = t.serve(setup), 500
    other = tenant(t, broker, "other")
    tenant(t, broker, "shop", max_publish_rate=rate)
    publishers = [log_in(t, broker, vhost="shop").channel() for _ in range(4)]
    began = time.monotonic()
    for publisher in publishers:
        publisher.publish_all("q", numbered(rate // 2))
    check_flows(other)
    equal([publisher.ready("q") > 0 for publisher in publishers], [True] * 4)
    # A second's worth may come at once.
    holds(time.monotonic() - began >= 0.99, "a second for the rest", time.monotonic() - began)
    equal(publishers[0].ready("q"), 2 * rate)
    equal({each.reason for publisher in publishers for each in publisher.connection.inbox
           if each.name == "connection.blocked"}, {"virtual host is over max-publish-rate"})


@case(setup=BOTH_TRANSPORTS)
def a_memory_alarm_blocks_the_largest_vhost_first(t, setup):
    broker = t.serve(setup, "--memory", "32M")
    large, small = tenant(t, broker, "large"), tenant(t, broker, "small")
    equal(fill(large)[1].reason, "low on memory")
    check_flows(small)
    equal([vhost_stat(broker, name, "blocked") for name in ("large", "small")],
          ["low on memory", ""])
    broker.process.await_text("virtual host 'large' have to wait: low on memory")

    sent, blocked = fill(small)
    holds(blocked.reason == "low on memory" and sent * BODY_BYTES > MIB, "more room", sent)
    holds(broker.status()["memory_used"] <= 32 * MIB, "the budget", broker.status())
    broker.ctl("purge_queue", "-p", "large", "q")
    for channel in (large, small):
        channel.connection.expect("connection.unblocked")


@case
def a_disk_alarm_blocks_the_largest_vhost_first(t):
    root = t.file_system("tmpfs", "size=96m")
    broker = Node(t, "--memory", "16M", "--disk-free-limit", "40M", setup=MULTICORE,
                  directory=root / "data").broker
    large, small = tenant(t, broker, "large"), tenant(t, broker, "small")
    equal(fill(large, **PERSISTENT)[1].reason, "low on disk")
    check_flows(small)
    sent, blocked = fill(small, **PERSISTENT)
    holds(blocked.reason == "low on disk" and sent * BODY_BYTES > 4 * MIB, "more room", sent)
    broker.ctl("delete_vhost", "large")
    small.connection.expect("connection.unblocked")
