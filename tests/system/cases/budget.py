"""Loads that would take many times the memory budget, or block publishers with the broker idle."""

import random
import time

from accounts import MULTICORE, confirmed
from budgeting import IS_FULL, Bounded, declare_many, flood, sized
from checks import equal, holds
from client import Closed
from delivering import HOUR_MS, SETUPS, await_delayed, column, count_of, header, labels
from harness import case, numbered, texts
from rig import wait_for
from stored import ENDINGS, KIB, MIB, PERSISTENT, take_all

DELAYED = {"type": "x-delayed-message", "arguments": {"x-delayed-type": "fanout"}}
HOLDER = "amq.delayed.later"
MEMORY = sized(16, 64)


def purge_until(channel, queues, total):
    purged = 0

    def purge():
        nonlocal purged
        purged += sum(channel.purge(queue) for queue in queues)
        return purged

    wait_for("all copies", purge, total)


def hold_all(bounded, queue, count):
    worker = bounded.channel()
    worker.consume(queue)
    return worker, worker.deliveries(count)[-1].delivery_tag


def padded(count, size):
    return [f"{number} ".ljust(size, "x") for number in range(count)]


@case(setup=SETUPS, stores=[True, False])
def one_nack_dead_letters_into_many_queues(t, setup, stores):
    """In memory, the letters fill the budget, and their copies have to go on from there."""
    bounded = Bounded(t, MEMORY, setup=setup, stores=stores)
    count = sized(10_000 if stores else 40_000, 250_000)
    channel = bounded.channel()
    targets = declare_many(channel, 20)
    channel.declare("work", {"x-dead-letter-exchange": "amq.fanout"})
    flood(channel, count, "work", bytes(16))
    worker, last = hold_all(bounded, "work", count)
    worker.nack(last, requeue=False, multiple=True)
    if stores:
        bounded.await_total("messages_ready", count * len(targets))
        bounded.check_never_blocked()
    else:
        bounded.broker.process.await_text("dead letters wait for room")
    purge_until(channel, targets, count * len(targets))
    bounded.check_peak()


@case(by=["delay", "ttl"])
def messages_fall_due_into_many_queues(t, by):
    bounded, count = Bounded(t, MEMORY), sized(1000, 5000)
    channel = bounded.channel()
    channel.call("exchange.declare", exchange="later", **DELAYED)
    targets = declare_many(channel, sized(300, 1000), exchange="later")
    channel.declare("work", {"x-message-ttl": 300, "x-dead-letter-exchange": "later"})
    if by == "delay":
        flood(channel, count, "", bytes(16), exchange="later", headers={"x-delay": 300})
    else:
        flood(channel, count, "work", bytes(16))
    bounded.await_total("messages_ready", count * len(targets))
    bounded.check_never_blocked()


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
def topology_is_refused_before_it_crowds_out_messages(t, kind):
    bounded = Bounded(t, MEMORY)
    equal(declare_until_refused(t.channel(bounded.broker), kind), 506)
    channel = bounded.channel()
    for _ in range(2):
        equal(confirmed(channel, "", ["x"], exchange="amq.fanout", **PERSISTENT), ["ack"])
        equal(confirmed(channel, "first", padded(100, 10 * KIB)), ["ack"] * 100)
        bounded.check_never_blocked()
        channel = bounded.restart("sigterm")


@case
def channels_do_not_keep_the_targets_of_their_last_publish(t):
    bounded, count = Bounded(t, MEMORY), sized(1200, 3000)
    channel = bounded.channel()
    queues = declare_many(channel, count, {"x-max-length": 0})
    for connection in (bounded.channel().connection for _ in range(2)):
        publishers = [connection.channel() for _ in range(count // 2)]
        for publisher in publishers:
            publisher.publish("", "", "amq.fanout")
        publishers[-1].ready(queues[0])
    wait_for("the memory", lambda: bounded.broker.status()["memory_used"] < bounded.budget * 0.6)
    bounded.check_never_blocked()


@case(shape=sized([(16, 1500, 100)], [(128, 20_000, 300), (64, 5000, 1000), (1024, 100_000, 200)]))
def many_queues_each_hold_a_backlog(t, shape):
    megabytes, count, messages = shape
    bounded = Bounded(t, megabytes)
    channel = bounded.channel()
    queues = declare_many(channel, count)
    for body in padded(messages, 200):
        flood(channel, 1, "", body, exchange="amq.fanout")
    for queue in (queues[0], queues[count // 2], queues[-1]):
        channel.consume(queue, no_ack=True)
        equal(labels(channel.deliveries(messages)), numbered(messages))
    equal(bounded.total("messages"), (count - 3) * messages)
    bounded.check_never_blocked()


@case(modes=["transient", "mixed"])
def an_idle_queue_gives_up_its_front_and_keeps_its_order(t, modes):
    bounded = Bounded(t, 32, setup="af_packet" if modes == "mixed" else MULTICORE)
    channel = bounded.channel()
    channel.declare("idle", durable=True)
    bodies = padded(2000, 4 * KIB)
    for first in range(0, len(bodies), 500):
        is_persistent = modes == "mixed" and first == 1000
        confirmed(channel, "idle", bodies[first:first + 500], delivery_mode=1 + is_persistent)
    in_memory = bounded.broker.rows("list_vhosts", "memory_bytes")[0]["memory_bytes"]
    holds(in_memory > 4 * MIB, "a front in memory", in_memory)

    # Unfinished bodies take memory that nothing can page out.
    channel.declare("other")
    for holder in (t.channel(bounded.broker) for _ in range(3)):
        with holder.connection.capture() as message:
            holder.publish("other", bytes(7 * MIB))
        holder.connection.write(message[:-100])
    wait_for("the front to go", lambda: bounded.broker.status()["memory_used"] < 24 * MIB)
    channel.consume("idle", no_ack=True)
    equal(texts(channel.deliveries(len(bodies))) == bodies, True)
    bounded.check_never_blocked()


@case
def slow_consumers_of_many_paged_queues_share_the_read_ahead(t):
    bounded, count = Bounded(t, MEMORY), sized(1200, 5000)
    channel, worker = bounded.channel(), bounded.channel()
    queues = declare_many(channel, count)
    flood(channel, sized(40, 100), "", bytes(KIB), exchange="amq.fanout")
    worker.qos(1)
    with worker.connection.batch():
        for queue in queues:
            worker.send("basic.consume", queue=queue, consumer_tag=queue, no_wait=True)
    for _ in range(3):
        worker.ack(worker.deliveries(count)[-1].delivery_tag, multiple=True)
    equal(confirmed(channel, queues[0], ["more"]), ["ack"])
    bounded.check_never_blocked()


@case
def a_paged_queue_keeps_near_its_length_limit(t):
    bounded, limit = Bounded(t, MEMORY, setup="sockets"), sized(60_000, 200_000)
    channel = bounded.channel()
    channel.declare("work", {"x-max-length": limit})
    perf = t.spawn(bounded.broker.client, t.build / "wirehare-perf", "--uri", bounded.broker.uri(),
                   "--only", "publish", "--queue", "work", "-qa", f"x-max-length={limit}",
                   "-s", 200, "-C", sized(10, 50) * limit, "-c", 10_000, "--sleep")
    longest = 0
    while perf.popen.poll() is None:
        longest = max(longest, channel.ready("work"))
    equal(perf.popen.returncode, 0)
    holds(limit <= longest < 1.25 * limit, f"about {limit} messages at most", longest)
    bounded.check_never_blocked()


def retrying(milliseconds):
    return {"x-delivery-limit": 5, "x-delayed-retry-type": "all",
            "x-delayed-retry-min": milliseconds}


def fail_all(worker, count):
    for first in range(0, count, 500):
        worker.nack(worker.deliveries(min(500, count - first))[-1].delivery_tag, requeue=True,
                    multiple=True)


@case(setup=SETUPS)
def retries_of_many_queues_wait_on_disk(t, setup):
    bounded, count = Bounded(t, MEMORY, setup=setup), sized(2000, 20_000)
    channel, worker = bounded.channel(), bounded.channel()
    queues = declare_many(channel, 10, retrying(HOUR_MS), durable=True)
    flood(channel, count, "", bytes(KIB), exchange="amq.fanout", **PERSISTENT)
    worker.qos(500)
    for queue in queues:
        worker.consume(queue)
        fail_all(worker, count)
    bounded.await_total("messages_delayed", count * len(queues))
    equal(confirmed(channel, "q0", ["kept"], **PERSISTENT), ["ack"])
    held = worker.delivery()
    equal(channel.purge("q0"), count)
    bounded.check_never_blocked()
    channel = bounded.restart("sigterm")
    equal((held.text, channel.contents("q0"), bounded.total("messages")),
          ("kept", ["kept"], count * (len(queues) - 1) + column(bounded.broker, "q0", "messages")))


@case
def a_purge_of_retries_on_disk_leaves_room_for_other_stored_counts(t):
    bounded, count = Bounded(t, 16), 4000
    channel = bounded.channel()
    channel.declare("purged", retrying(HOUR_MS), durable=True)
    channel.declare("work", {"x-delivery-limit": 5}, durable=True)
    flood(channel, count, "purged", bytes(4 * KIB), **PERSISTENT)
    channel.qos(500)
    channel.consume("purged")
    fail_all(channel, count)
    equal(channel.purge("purged"), count)
    others = numbered(900)
    confirmed(channel, "work", others, **PERSISTENT)
    worker, _ = hold_all(bounded, "work", len(others))
    worker.close()
    channel = bounded.restart("sigterm")
    equal({count_of(message) for message in take_all(channel, "work")}, {1})


@case(mode=[1, 2])
def retries_come_back_from_disk_with_their_counts(t, mode):
    bounded, count = Bounded(t, 16), 4000
    channel, worker = bounded.channel(), bounded.channel()
    channel.declare("work", retrying(1500), durable=True)
    confirmed(channel, "work", padded(count, 4 * KIB), delivery_mode=mode)
    worker.qos(100)
    worker.consume("work")
    failed, again = {}, []
    while len(again) < count:
        message = worker.delivery()
        [label] = labels([message])
        if label in failed:
            again.append((label, count_of(message), message.redelivered,
                          time.monotonic() - failed[label] >= 1.5))
            worker.ack(message.delivery_tag)
        else:
            failed[label] = time.monotonic()
            worker.nack(message.delivery_tag, requeue=True)
    equal(sorted(again), sorted((label, 1, True, True) for label in numbered(count)))
    bounded.await_total("messages", 0)
    bounded.check_never_blocked()


@case(stores=[True, False])
def workers_without_a_prefetch_die_with_all_that_they_got(t, stores):
    bounded = Bounded(t, MEMORY, stores=stores)
    channel, count = bounded.channel(), sized(200_000, 1_200_000)
    channel.declare("work", retrying(HOUR_MS))
    flood(channel, count, "work", bytes(16))
    for _ in range(3):
        workers = [t.channel(bounded.broker) for _ in range(20)]
        for worker in workers:
            worker.send("basic.consume", queue="work", no_wait=True)
        wait_for("the consumers", lambda: channel.consumers("work"), len(workers))
        for worker in workers:
            worker.connection.end("rst")
        wait_for("their end",
                 lambda: bounded.broker.counts("work")[0] + channel.consumers("work"), 0)
    holds(bounded.total("messages_delayed") > 1000, "retries", bounded.total("messages_delayed"))
    equal(bounded.total("messages"), count)
    bounded.check_peak()


def delay_far_ahead(channel, count, **properties):
    """Over the rest of a week, in no order."""
    dice = random.Random(count)
    with channel.connection.capture() as messages:
        for _ in range(min(count, 10_000)):
            delay_ms = dice.randrange(HOUR_MS, 7 * 24 * HOUR_MS)
            channel.publish("", bytes(16), "later", headers={"x-delay": delay_ms}, **properties)
    for _ in range(max(count // 10_000, 1)):
        channel.connection.write(bytes(messages))


@case(how=ENDINGS)
def delayed_messages_wait_on_disk_and_come_in_their_order(t, how):
    setup = "af_packet" if how == "sigkill" and not IS_FULL else MULTICORE
    bounded, count = Bounded(t, sized(16, 256), setup=setup), sized(100_000, 50_000_000)
    channel = bounded.channel()
    channel.call("exchange.declare", exchange="later", durable=True, **DELAYED)
    channel.declare("work", durable=True)
    channel.bind("work", "later")
    for part in range(10):
        delay_far_ahead(channel, count // 10)
        channel.publish("", str(part), "later", headers={"x-delay": 1000}, **PERSISTENT)
    channel.consume("work", no_ack=True)
    equal(texts(channel.deliveries(10)), numbered(10))
    for label, delay_ms in (("second", 2500), ("first", 2000)):
        confirmed(channel, "", [label], exchange="later", headers={"x-delay": delay_ms},
                  **PERSISTENT)
    bounded.check_never_blocked()

    channel = bounded.restart(how)
    channel.consume("work", no_ack=True)
    seen = []
    while "second" not in texts(seen):
        seen.append(channel.delivery())
    equal([(each.text, header(each, "x-delay")) for each in seen[-2:]],
          [("first", -2000), ("second", -2500)])
    await_delayed(bounded.broker, HOLDER, count)
    equal(channel.purge(HOLDER), count)
    bounded.check_never_blocked()
    equal(bounded.restart(how).ready(HOLDER), 0)


@case
def more_delayed_messages_than_fit_fall_due_together(t):
    bounded, count = Bounded(t, 16), 100_000
    channel, dice = bounded.channel(), random.Random(1)
    channel.call("exchange.declare", exchange="later", **DELAYED)
    channel.declare("work")
    channel.bind("work", "later")
    with channel.connection.capture() as messages:
        for _ in range(1000):
            channel.publish("", bytes(100), "later", headers={"x-delay": dice.randrange(500, 1500)})
    channel.connection.write(bytes(messages) * (count // 1000))
    channel.await_ready("work", count)
    await_delayed(bounded.broker, HOLDER, 0)
    equal(channel.ready("work"), count)
    bounded.check_never_blocked()


def small_disk(t):
    root = t.file_system("tmpfs", f"size={sized(64, 200)}m")
    return Bounded(t, MEMORY, "--disk-free-limit", f"{sized(16, 45)}M", directory=root / "data",
                   setup=MULTICORE)


def check_disk(bounded):
    """The last quarter of the limit is lent to nobody."""
    status = bounded.broker.status()
    holds(status["disk_free"] >= status["disk_free_limit"] // 8 and not status["disk_failing"],
          "room on the disk", status)


def fill_disk(bounded, queue, body):
    publisher = bounded.t.channel(bounded.broker)
    publisher.call("confirm.select")
    while not publisher.connection.inbox:
        publisher.inbox.clear()
        publisher.publish(queue, body, **PERSISTENT)
        wait_for("an answer", lambda: publisher.connection.listen(0.001) or bool(
            publisher.inbox or publisher.connection.inbox))
    equal(publisher.connection.expect("connection.blocked").reason, "low on disk")
    return publisher


@case
def what_clients_leave_behind_on_a_low_disk_waits_for_room(t):
    bounded, count = small_disk(t), sized(40, 900)
    channel = bounded.channel()
    for queue in ("full", "left", "held"):
        channel.declare(queue, durable=True)
    confirmed(channel, "held", ["taken"])
    fill_disk(bounded, "full", bytes(500 * KIB))
    for number in range(count):
        client = t.channel(bounded.broker)
        if number == 0:
            client.hold("held")
        client.publish("left", bytes(2000), **PERSISTENT)
        client.connection.end("fin")
    bounded.broker.await_counts("held", 0, 1)
    wait_for("their places", lambda: bounded.broker.status()["connections_open"], 2)
    equal(channel.ready("left"), 0)
    channel.purge("full")
    channel.await_ready("left", count)


@case
def rejects_on_a_low_disk_do_not_fill_it(t):
    bounded = small_disk(t)
    channel, worker = bounded.channel(), bounded.channel()
    targets = declare_many(channel, 4, durable=True)
    channel.declare("work", {"x-dead-letter-exchange": "amq.fanout"}, durable=True)
    fill_disk(bounded, "work", bytes(50 * KIB)).connection.end("rst")
    count = channel.ready("work")
    worker.qos(100)
    tag = worker.consume("work")
    for _ in range(count):
        worker.reject(worker.delivery().delivery_tag, requeue=False)
    worker.cancel(tag)
    wait_for("a lack of room", lambda: column(bounded.broker, "work", "messages_dlx") > 0)
    check_disk(bounded)
    purge_until(channel, targets, count * len(targets))
    bounded.check_peak()


@case
def publishes_with_many_copies_do_not_fill_the_disk(t):
    bounded = small_disk(t)
    channel = bounded.channel()
    queues = declare_many(channel, 100, durable=True)
    publishers = [t.channel(bounded.broker) for _ in range(20)]
    for publisher in publishers:
        publisher.publish("", bytes(100_000), "amq.fanout", **PERSISTENT)
    wait_for("the alarm", lambda: bounded.broker.status()["disk_free_alarm"])
    check_disk(bounded)
    purge_until(channel, queues, len(publishers) * len(queues))
    bounded.check_peak()


@case(setup=SETUPS, how=["nack", "reset"])
def a_requeue_of_many_steps_keeps_the_order(t, setup, how):
    broker, count = t.serve(setup), 20_000
    channel, worker = t.channel(broker), t.channel(broker)
    channel.declare("work")
    channel.publish_all("work", numbered(count))
    tag = worker.consume("work")
    last = worker.deliveries(count)[-1].delivery_tag
    worker.cancel(tag)
    confirmed(channel, "work", ["fresh"])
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
    bounded, count = Bounded(t, 16), 5000
    channel = bounded.channel()
    targets = declare_many(channel, 30)
    channel.declare("work", {"x-dead-letter-exchange": "amq.fanout"}, auto_delete=True)
    flood(channel, count, "work", bytes(16))
    worker, last = hold_all(bounded, "work", count)
    worker.nack(last, requeue=False, multiple=True)
    worker.close()
    bounded.await_total("messages", count * len(targets))


@case(ending=["close", "delete"])
def thousands_of_gets_are_ended_in_steps(t, ending):
    broker, count = t.serve(MULTICORE), 6000
    channel, worker = t.channel(broker), t.channel(broker)
    channel.declare("work")
    confirmed(channel, "work", numbered(count))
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
