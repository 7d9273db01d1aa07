"""Loads that would take many times the memory budget, or could block publishers needlessly."""

import random
import time

from admin import publish_confirmed
from budgeted_broker import BudgetedBroker, declare_many, flood, sized
from checks import equal, holds
from client import Closed
from delivery_helpers import (DELAY_QUEUE, HOUR_MS, await_delayed, delivery_count, header, labels,
                              purge_until, queue_stat)
from fixture import BOTH_TRANSPORTS, IS_FULL, KIB, MIB, MULTICORE, wait_for
from harness import case, numbered, texts
from node import PERSISTENT, STOP_SIGNALS, take_all

DELAYED = {"type": "x-delayed-message", "arguments": {"x-delayed-type": "fanout"}}
MEMORY = sized(16, 64)


def hold_all(budgeted, queue, count):
    worker = budgeted.channel()
    worker.consume(queue)
    return worker, worker.deliveries(count)[-1].delivery_tag


def padded(count, size):
    return [f"{number} ".ljust(size, "x") for number in range(count)]


@case(setup=BOTH_TRANSPORTS, stores=[True, False])
def one_nack_dead_letters_into_many_queues(t, setup, stores):
    """Without a store, the dead letters fill the budget, and the rest have to wait for room."""
    budgeted = BudgetedBroker(t, MEMORY, setup=setup, stores=stores)
    count = sized(10_000 if stores else 40_000, 250_000)
    channel = budgeted.channel()
    targets = declare_many(channel, 20)
    channel.declare("work", {"x-dead-letter-exchange": "amq.fanout"})
    flood(channel, count, "work", bytes(16))
    worker, last = hold_all(budgeted, "work", count)
    worker.nack(last, requeue=False, multiple=True)
    if stores:
        budgeted.await_total("messages_ready", count * len(targets))
        budgeted.check_never_blocked()
    else:
        budgeted.broker.process.await_text("dead letters wait for room")
    purge_until(channel.purge, targets, count * len(targets))
    budgeted.check_peak()


@case(by=["delay", "ttl"])
def messages_fall_due_into_many_queues(t, by):
    budgeted, count = BudgetedBroker(t, MEMORY), sized(1000, 5000)
    channel = budgeted.channel()
    channel.call("exchange.declare", exchange="later", **DELAYED)
    targets = declare_many(channel, sized(300, 1000), exchange="later")
    channel.declare("work", {"x-message-ttl": 300, "x-dead-letter-exchange": "later"})
    if by == "delay":
        flood(channel, count, "", bytes(16), exchange="later", headers={"x-delay": 300})
    else:
        flood(channel, count, "work", bytes(16))
    budgeted.await_total("messages_ready", count * len(targets))
    budgeted.check_never_blocked()


def declare_until_refused(channel, kind):
    channel.declare("first", durable=True)
    try:
        for first in range(0, 10**6, 50):
            with channel.connection.batch():
                for number in range(first, first + 50):
                    if kind == "bindings":
                        channel.send("queue.bind", queue="first", exchange="amq.topic",
                                     routing_key=f"a.{number}.b.c.d", no_wait=True)
                        continue
                    priorities = {"x-max-priority": 255} if kind == "priorities" else {}
                    channel.send("queue.declare", queue=str(number), durable=True, no_wait=True,
                                 arguments=priorities)
                    channel.send("queue.bind", queue=str(number), exchange="amq.fanout",
                                 no_wait=True)
            channel.ready("first")
    except Closed as refusal:
        return refusal.close.reply_code
    return None


@case(kind=["bindings", "queues", "priorities"])
def topology_is_refused_before_it_takes_the_memory_of_messages(t, kind):
    budgeted = BudgetedBroker(t, MEMORY)
    equal(declare_until_refused(t.channel(budgeted.broker), kind), 506)
    channel = budgeted.channel()
    for _ in range(2):
        equal(publish_confirmed(channel, "", ["x"], exchange="amq.fanout", **PERSISTENT), ["ack"])
        equal(publish_confirmed(channel, "first", padded(100, 10 * KIB)), ["ack"] * 100)
        budgeted.check_never_blocked()
        channel = budgeted.restart("sigterm")


@case
def channels_do_not_keep_the_targets_of_their_last_publish(t):
    budgeted, count = BudgetedBroker(t, MEMORY), sized(1200, 3000)
    channel = budgeted.channel()
    queues = declare_many(channel, count, {"x-max-length": 0})
    for connection in (budgeted.channel().connection for _ in range(2)):
        publishers = [connection.channel() for _ in range(count // 2)]
        for publisher in publishers:
            publisher.publish("", "", "amq.fanout")
        publishers[-1].ready(queues[0])
    wait_for("the memory", lambda: budgeted.broker.status()["memory_used"] < budgeted.budget * 0.6)
    budgeted.check_never_blocked()


@case(shape=sized([(16, 1500, 100)], [(128, 20_000, 300), (64, 5000, 1000), (1024, 100_000, 200)]))
def many_queues_each_hold_a_backlog(t, shape):
    megabytes, count, messages = shape
    budgeted = BudgetedBroker(t, megabytes)
    channel = budgeted.channel()
    queues = declare_many(channel, count)
    for body in padded(messages, 200):
        flood(channel, 1, "", body, exchange="amq.fanout")
    for queue in (queues[0], queues[count // 2], queues[-1]):
        channel.consume(queue, no_ack=True)
        equal(labels(channel.deliveries(messages)), numbered(messages))
    equal(budgeted.total("messages"), (count - 3) * messages)
    budgeted.check_never_blocked()


@case(modes=["transient", "mixed"])
def an_idle_queue_pages_out_its_head_and_keeps_its_order(t, modes):
    budgeted = BudgetedBroker(t, 32, setup="af_packet" if modes == "mixed" else MULTICORE)
    channel = budgeted.channel()
    channel.declare("idle", durable=True)
    bodies = padded(2000, 4 * KIB)
    for first in range(0, len(bodies), 500):
        is_persistent = modes == "mixed" and first == 1000
        publish_confirmed(channel, "idle", bodies[first:first + 500],
                          delivery_mode=1 + is_persistent)
    in_memory = budgeted.broker.rows("list_vhosts", "memory_bytes")[0]["memory_bytes"]
    holds(in_memory > 4 * MIB, "the head in memory", in_memory)

    # Unfinished bodies take memory that cannot be paged out.
    channel.declare("other")
    for publisher in (t.channel(budgeted.broker) for _ in range(3)):
        with publisher.connection.capture() as message:
            publisher.publish("other", bytes(7 * MIB))
        publisher.connection.write(message[:-100])
    wait_for("the head to be paged out", lambda: budgeted.broker.status()["memory_used"] < 24 * MIB)
    channel.consume("idle", no_ack=True)
    equal(texts(channel.deliveries(len(bodies))) == bodies, True)
    budgeted.check_never_blocked()


@case
def slow_consumers_of_many_paged_queues_share_the_read_ahead(t):
    budgeted, count = BudgetedBroker(t, MEMORY), sized(1200, 5000)
    channel, worker = budgeted.channel(), budgeted.channel()
    queues = declare_many(channel, count)
    flood(channel, sized(40, 100), "", bytes(KIB), exchange="amq.fanout")
    worker.qos(1)
    with worker.connection.batch():
        for queue in queues:
            worker.send("basic.consume", queue=queue, consumer_tag=queue, no_wait=True)
    for _ in range(3):
        worker.ack(worker.deliveries(count)[-1].delivery_tag, multiple=True)
    equal(publish_confirmed(channel, queues[0], ["more"]), ["ack"])
    budgeted.check_never_blocked()


@case
def a_paged_queue_keeps_near_its_length_limit(t):
    budgeted, limit = BudgetedBroker(t, MEMORY, setup="sockets"), sized(60_000, 200_000)
    channel = budgeted.channel()
    channel.declare("work", {"x-max-length": limit})
    perf = t.spawn(budgeted.broker.client, t.build / "wirehare-perf",
                   "--uri", budgeted.broker.uri(), "--only", "publish", "--queue", "work",
                   "-qa", f"x-max-length={limit}", "-s", 200, "-C", sized(10, 50) * limit,
                   "-c", 10_000, "--sleep")
    longest = 0
    while perf.popen.poll() is None:
        longest = max(longest, channel.ready("work"))
    equal(perf.popen.returncode, 0)
    holds(limit <= longest < 1.25 * limit, f"about {limit} messages at most", longest)
    budgeted.check_never_blocked()


def retrying(milliseconds):
    return {"x-delivery-limit": 5, "x-delayed-retry-type": "all",
            "x-delayed-retry-min": milliseconds}


def fail_all(worker, count):
    for first in range(0, count, 500):
        worker.nack(worker.deliveries(min(500, count - first))[-1].delivery_tag, requeue=True,
                    multiple=True)


@case(setup=BOTH_TRANSPORTS)
def retries_of_many_queues_wait_on_disk(t, setup):
    budgeted, count = BudgetedBroker(t, MEMORY, setup=setup), sized(2000, 20_000)
    channel, worker = budgeted.channel(), budgeted.channel()
    queues = declare_many(channel, 10, retrying(HOUR_MS), durable=True)
    flood(channel, count, "", bytes(KIB), exchange="amq.fanout", **PERSISTENT)
    worker.qos(500)
    for queue in queues:
        worker.consume(queue)
        fail_all(worker, count)
    budgeted.await_total("messages_delayed", count * len(queues))
    equal(publish_confirmed(channel, "q0", ["kept"], **PERSISTENT), ["ack"])
    held = worker.delivery()
    equal(channel.purge("q0"), count)
    budgeted.check_never_blocked()
    channel = budgeted.restart("sigterm")
    equal((held.text, channel.contents("q0"), budgeted.total("messages")),
          ("kept", ["kept"],
           count * (len(queues) - 1) + queue_stat(budgeted.broker, "q0", "messages")))


@case
def a_purge_of_retries_on_disk_leaves_room_for_other_stored_counts(t):
    budgeted, count = BudgetedBroker(t, 16), 4000
    channel = budgeted.channel()
    channel.declare("purged", retrying(HOUR_MS), durable=True)
    channel.declare("work", {"x-delivery-limit": 5}, durable=True)
    flood(channel, count, "purged", bytes(4 * KIB), **PERSISTENT)
    channel.qos(500)
    channel.consume("purged")
    fail_all(channel, count)
    equal(channel.purge("purged"), count)
    others = numbered(900)
    publish_confirmed(channel, "work", others, **PERSISTENT)
    worker, _ = hold_all(budgeted, "work", len(others))
    worker.close()
    channel = budgeted.restart("sigterm")
    equal({delivery_count(message) for message in take_all(channel, "work")}, {1})


@case(mode=[1, 2])
def retries_come_back_from_disk_with_their_counts(t, mode):
    budgeted, count = BudgetedBroker(t, 16), 4000
    channel, worker = budgeted.channel(), budgeted.channel()
    channel.declare("work", retrying(1500), durable=True)
    publish_confirmed(channel, "work", padded(count, 4 * KIB), delivery_mode=mode)
    worker.qos(100)
    worker.consume("work")
    failed, again = {}, []
    while len(again) < count:
        message = worker.delivery()
        [label] = labels([message])
        if label in failed:
            again.append((label, delivery_count(message), message.redelivered,
                          time.monotonic() - failed[label] >= 1.5))
            worker.ack(message.delivery_tag)
        else:
            failed[label] = time.monotonic()
            worker.nack(message.delivery_tag, requeue=True)
    equal(sorted(again), sorted((label, 1, True, True) for label in numbered(count)))
    budgeted.await_total("messages", 0)
    budgeted.check_never_blocked()


@case(stores=[True, False])
def workers_without_a_prefetch_die_with_many_unacked_messages(t, stores):
    budgeted = BudgetedBroker(t, MEMORY, stores=stores)
    channel, count = budgeted.channel(), sized(200_000, 1_200_000)
    channel.declare("work", retrying(HOUR_MS))
    flood(channel, count, "work", bytes(16))
    for _ in range(3):
        workers = [t.channel(budgeted.broker) for _ in range(20)]
        for worker in workers:
            worker.send("basic.consume", queue="work", no_wait=True)
        wait_for("the consumers", lambda: channel.consumers("work"), len(workers))
        for worker in workers:
            worker.connection.end("rst")
        wait_for("their end",
                 lambda: budgeted.broker.counts("work")[0] + channel.consumers("work"), 0)
    holds(budgeted.total("messages_delayed") > 1000, "retries", budgeted.total("messages_delayed"))
    equal(budgeted.total("messages"), count)
    budgeted.check_peak()


def delay_far_ahead(channel, count, **properties):
    """Publishes messages with random delays between an hour and a week."""
    generator = random.Random(count)
    with channel.connection.capture() as messages:
        for _ in range(min(count, 10_000)):
            delay_ms = generator.randrange(HOUR_MS, 7 * 24 * HOUR_MS)
            channel.publish("", bytes(16), "later", headers={"x-delay": delay_ms}, **properties)
    for _ in range(max(count // 10_000, 1)):
        channel.connection.write(bytes(messages))


@case(how=STOP_SIGNALS)
def delayed_messages_wait_on_disk_and_come_in_their_order(t, how):
    setup = "af_packet" if how == "sigkill" and not IS_FULL else MULTICORE
    budgeted, count = BudgetedBroker(t, sized(16, 256), setup=setup), sized(100_000, 50_000_000)
    channel = budgeted.channel()
    channel.call("exchange.declare", exchange="later", durable=True, **DELAYED)
    channel.declare("work", durable=True)
    channel.bind("work", "later")
    for part in range(10):
        delay_far_ahead(channel, count // 10)
        channel.publish("", str(part), "later", headers={"x-delay": 1000}, **PERSISTENT)
    channel.consume("work", no_ack=True)
    equal(texts(channel.deliveries(10)), numbered(10))
    for label, delay_ms in (("second", 2500), ("first", 2000)):
        publish_confirmed(channel, "", [label], exchange="later", headers={"x-delay": delay_ms},
                          **PERSISTENT)
    budgeted.check_never_blocked()

    channel = budgeted.restart(how)
    channel.consume("work", no_ack=True)
    seen = []
    while "second" not in texts(seen):
        seen.append(channel.delivery())
    equal([(each.text, header(each, "x-delay")) for each in seen[-2:]],
          [("first", -2000), ("second", -2500)])
    await_delayed(budgeted.broker, DELAY_QUEUE, count)
    equal(channel.purge(DELAY_QUEUE), count)
    budgeted.check_never_blocked()
    equal(budgeted.restart(how).ready(DELAY_QUEUE), 0)


@case
def more_delayed_messages_than_fit_fall_due_together(t):
    budgeted, count = BudgetedBroker(t, 16), 100_000
    channel, generator = budgeted.channel(), random.Random(1)
    channel.call("exchange.declare", exchange="later", **DELAYED)
    channel.declare("work")
    channel.bind("work", "later")
    with channel.connection.capture() as messages:
        for _ in range(1000):
            channel.publish("", bytes(100), "later",
                            headers={"x-delay": generator.randrange(500, 1500)})
    channel.connection.write(bytes(messages) * (count // 1000))
    channel.await_ready("work", count)
    await_delayed(budgeted.broker, DELAY_QUEUE, 0)
    equal(channel.ready("work"), count)
    budgeted.check_never_blocked()


def small_disk(t):
    root = t.file_system("tmpfs", f"size={sized(64, 200)}m")
    return BudgetedBroker(t, MEMORY, "--disk-free-limit", f"{sized(16, 45)}M",
                          directory=root / "data", setup=MULTICORE)


def check_disk(budgeted):
    """The broker never uses the last quarter of --disk-free-limit."""
    status = budgeted.broker.status()
    holds(status["disk_free"] >= status["disk_free_limit"] // 8 and not status["disk_failing"],
          "room on the disk", status)


def fill_disk(budgeted, queue, body):
    publisher = budgeted.t.channel(budgeted.broker)
    publisher.call("confirm.select")
    while not publisher.connection.inbox:
        publisher.inbox.clear()
        publisher.publish(queue, body, **PERSISTENT)
        wait_for("an answer", lambda: publisher.connection.listen(0.001) or bool(
            publisher.inbox or publisher.connection.inbox))
    equal(publisher.connection.expect("connection.blocked").reason, "low on disk")
    return publisher


@case
def publishes_of_disconnected_clients_wait_for_room_on_a_low_disk(t):
    budgeted, count = small_disk(t), sized(40, 900)
    channel = budgeted.channel()
    for queue in ("full", "left", "held"):
        channel.declare(queue, durable=True)
    publish_confirmed(channel, "held", ["taken"])
    fill_disk(budgeted, "full", bytes(500 * KIB))
    for number in range(count):
        client = t.channel(budgeted.broker)
        if number == 0:
            client.hold("held")
        client.publish("left", bytes(2000), **PERSISTENT)
        client.connection.end("fin")
    budgeted.broker.await_counts("held", 0, 1)
    wait_for("open connections", lambda: budgeted.broker.status()["connections_open"], 2)
    equal(channel.ready("left"), 0)
    channel.purge("full")
    channel.await_ready("left", count)


@case
def rejects_on_a_low_disk_do_not_fill_it(t):
    budgeted = small_disk(t)
    channel, worker = budgeted.channel(), budgeted.channel()
    targets = declare_many(channel, 4, durable=True)
    channel.declare("work", {"x-dead-letter-exchange": "amq.fanout"}, durable=True)
    fill_disk(budgeted, "work", bytes(50 * KIB)).connection.end("rst")
    count = channel.ready("work")
    worker.qos(100)
    tag = worker.consume("work")
    for _ in range(count):
        worker.reject(worker.delivery().delivery_tag, requeue=False)
    worker.cancel(tag)
    wait_for("a lack of room", lambda: queue_stat(budgeted.broker, "work", "messages_dlx") > 0)
    check_disk(budgeted)
    purge_until(channel.purge, targets, count * len(targets))
    budgeted.check_peak()


@case
def publishes_with_many_copies_do_not_fill_the_disk(t):
    budgeted = small_disk(t)
    channel = budgeted.channel()
    queues = declare_many(channel, 100, durable=True)
    publishers = [t.channel(budgeted.broker) for _ in range(20)]
    for publisher in publishers:
        publisher.publish("", bytes(100_000), "amq.fanout", **PERSISTENT)
    wait_for("the alarm", lambda: budgeted.broker.status()["disk_free_alarm"])
    check_disk(budgeted)
    purge_until(channel.purge, queues, len(publishers) * len(queues))
    budgeted.check_peak()


@case(setup=BOTH_TRANSPORTS, how=["nack", "reset"])
def a_requeue_of_many_steps_keeps_the_order(t, setup, how):
    broker, count = t.serve(setup), 20_000
    channel, worker = t.channel(broker), t.channel(broker)
    channel.declare("work")
    channel.publish_all("work", numbered(count))
    tag = worker.consume("work")
    last = worker.deliveries(count)[-1].delivery_tag
    worker.cancel(tag)
    publish_confirmed(channel, "work", ["fresh"])
    if how == "nack":
        worker.nack(last, requeue=True, multiple=True)
        equal(worker.ready("work"), count + 1)
    else:
        worker.connection.end("rst")
        wait_for("the requeue", lambda: channel.ready("work") > 1)
    channel.consume("work", no_ack=True)
    equal(texts(channel.deliveries(count + 1)) == [*numbered(count), "fresh"], True)


@case
def a_queue_that_is_deleted_first_sends_its_dead_letters(t):
    budgeted, count = BudgetedBroker(t, 16), 5000
    channel = budgeted.channel()
    targets = declare_many(channel, 30)
    channel.declare("work", {"x-dead-letter-exchange": "amq.fanout"}, auto_delete=True)
    flood(channel, count, "work", bytes(16))
    worker, last = hold_all(budgeted, "work", count)
    worker.nack(last, requeue=False, multiple=True)
    worker.close()
    budgeted.await_total("messages", count * len(targets))


@case(ending=["close", "delete"])
def thousands_of_unacked_gets_are_released_in_steps(t, ending):
    broker, count = t.serve(MULTICORE), 6000
    channel, worker = t.channel(broker), t.channel(broker)
    channel.declare("work")
    publish_confirmed(channel, "work", numbered(count))
    with worker.connection.batch():
        for _ in range(count):
            worker.send("basic.get", queue="work")
    broker.await_counts("work", count, 0)
    if ending == "delete":
        equal(channel.delete("work"), 0)
        return
    worker.connection.end("rst")
    channel.consume("work", no_ack=True)
    equal(texts(channel.deliveries(count)) == numbered(count), True)
