"""No dead letter and no delayed message is lost on its way, and none holds up the living."""

import json

from accounts import confirmed, set_policy
from checks import equal, holds, includes
from delivering import (BALLAST_COUNT, HOUR_MS, SETUPS, SMALL_MEMORY, TO_DEAD, await_delayed,
                        ballast, column, header, labels, served, stored)
from harness import case, numbered, texts
from rig import LOCAL, wait_for
from stored import ENDINGS, MIB, PERSISTENT, Site, take_all

QUORUM = {"x-queue-type": "quorum"}
AT_LEAST_ONCE = {"x-dead-letter-strategy": "at-least-once"}
FLOOD = 10_000
FULL_AT_TWO = {"x-max-length": 2, "x-overflow": "reject-publish"}
DELAYED = {"type": "x-delayed-message", "arguments": {"x-delayed-type": "direct"}}


def await_column(broker, queue, name, value):
    wait_for(f"{name} of {queue}", lambda: column(broker, queue, name), value)


def findings(broker, queue):
    return [each["id"] for each in
            json.loads(broker.ctl("explain", queue, "--formatter", "json"))["findings"]]


def work_off(channel, queue, count):
    channel.qos(1)
    tag = channel.consume(queue)
    messages = []
    for _ in range(count):
        messages.append(channel.delivery())
        channel.ack(messages[-1].delivery_tag)
    channel.cancel(tag)
    return messages


@case(how=ENDINGS)
def held_dead_letters_outgrow_memory_and_outlast_a_restart(t, how):
    site, channel = stored(t, *SMALL_MEMORY, setup="af_packet")
    channel.declare("work", {**QUORUM, **AT_LEAST_ONCE, "x-dead-letter-exchange": "later"},
                    durable=True)
    site.store("work", ballast(), delivery_mode=1)
    channel.qos(10)
    tag = channel.consume("work")
    for _ in range(BALLAST_COUNT):
        channel.reject(channel.delivery().delivery_tag, requeue=False)
    channel.cancel(tag)
    await_column(site.broker, "work", "messages_dlx", BALLAST_COUNT)
    wait_for("the finding", lambda: findings(site.broker, "work"), ["no_route"])
    equal(site.broker.status()["memory_alarm"], False)
    with channel.fails("PRECONDITION_FAILED", "queue.delete"):
        channel.delete("work", if_empty=True)
    equal(channel.purge("work"), 0)  # which also waits for the disk

    site.end(how)
    LOCAL.run(t.build / "wirehare-ctl", "check_store", site.directory,
              "--salvage", salvaged := t.scratch_path("data"))
    site.directory = salvaged if how == "sigterm" else site.directory
    site.start()
    channel = site.channel()
    equal((channel.ready("work"), column(site.broker, "work", "messages_dlx")), (0, BALLAST_COUNT))
    channel.call("exchange.declare", exchange="later", type="fanout")
    channel.bind("dead", "later")
    await_column(site.broker, "work", "messages_dlx", 0)
    letters = take_all(channel, "dead")
    equal(texts(letters) == ballast(), True)
    equal(header(letters[0], "x-last-death-reason"), "rejected")


@case(setup=SETUPS)
def a_policy_mends_the_route_of_held_dead_letters(t, setup):
    broker, channel = served(t, setup=setup)
    channel.declare("work", {"x-message-ttl": 0})
    policy = {"dead-letter-strategy": "at-least-once", "dead-letter-exchange": ""}
    set_policy(broker, "p", "^work$", {**policy, "dead-letter-routing-key": "typo"})
    confirmed(channel, "work", numbered(3))
    await_column(broker, "work", "awaiting_route", 3)
    set_policy(broker, "p", "^work$", {**policy, "dead-letter-routing-key": "dead"})
    equal(texts(work_off(channel, "dead", 3)), numbered(3))


@case(setup=SETUPS)
def delayed_messages_wait_for_a_full_queue_and_reach_the_others_once(t, setup):
    broker, channel = served(t, setup=setup)
    channel.call("exchange.declare", exchange="later", **DELAYED)
    channel.declare("narrow", FULL_AT_TWO)
    channel.declare("wide")
    for queue in ("narrow", "wide"):
        channel.bind(queue, "later", "key")
    confirmed(channel, "key", numbered(200), exchange="later", headers={"x-delay": 1})
    channel.await_ready("wide", 200)
    await_delayed(broker, "amq.delayed.later", 198)
    equal(findings(broker, "amq.delayed.later"), ["target_full"])
    equal(sorted(texts(work_off(channel, "narrow", 200)), key=int), numbered(200))
    await_delayed(broker, "amq.delayed.later", 0)
    equal((channel.contents("wide"), channel.ready("narrow")), (numbered(200), 0))

    confirmed(channel, "key", numbered(9), exchange="later", headers={"x-delay": 1})
    await_column(broker, "amq.delayed.later", "awaiting_target", 7)
    equal(channel.purge("amq.delayed.later") >= 7, True)
    await_delayed(broker, "amq.delayed.later", 0)


@case(emptied=["first", "second"])
def a_queue_that_stays_full_withholds_nothing_from_another_that_was(t, emptied):
    _, channel = served(t)
    channel.call("exchange.declare", exchange="later", **DELAYED)
    for queue in ("first", "second"):
        channel.declare(queue, FULL_AT_TWO)
        channel.bind(queue, "later", "key")
    confirmed(channel, "key", numbered(20), exchange="later", headers={"x-delay": 1})
    channel.await_ready(emptied, 2)
    equal(sorted(texts(work_off(channel, emptied, 20)), key=int), numbered(20))


@case
def held_dead_letters_that_fill_memory_still_reach_a_target_that_comes(t):
    broker, channel = served(t, *SMALL_MEMORY)
    channel.declare("work", {**AT_LEAST_ONCE, "x-message-ttl": 1000,
                             "x-dead-letter-exchange": "missing"})
    with channel.connection.capture() as message:
        channel.publish("work")
    channel.connection.write(bytes(message) * 60_000)
    broker.process.await_text("dead letters wait for room")
    channel = t.channel(broker)
    channel.call("exchange.declare", exchange="missing", type="fanout")
    channel.bind("dead", "missing")
    await_letters(broker, ["dead"], 60_000)


@case(how=ENDINGS)
def bcc_keys_route_again_after_a_restart_and_stay_hidden(t, how):
    site, channel = stored(t, setup="af_packet")
    channel.call("exchange.declare", exchange="later", durable=True, **DELAYED)
    channel.declare("work", {"x-dead-letter-exchange": "amq.direct"}, durable=True)
    channel.declare("narrow", {**FULL_AT_TWO, "x-max-length": 0}, durable=True)
    channel.bind("dead", "amq.direct", "secret")
    channel.bind("narrow", "later", "secret")
    headers = {"BCC": ["secret"], "own": 1}
    site.store("work", ["rejected", "large " + "x" * 20_000], headers=headers)
    site.store("nobody", ["delayed"], exchange="later", headers={**headers, "x-delay": 1},
               delivery_mode=1)

    channel = site.restart(how)
    equal([row["headers"] for row in site.broker.rows("peek", "work")], [{"own": 1}] * 2)
    held = channel.hold("work", 2)
    channel.nack(held[-1].delivery_tag, requeue=False, multiple=True)
    channel.await_ready("dead", 2)
    channel.bind("dead", "later", "secret")
    arrived = work_off(channel, "dead", 3)
    equal(labels(arrived), ["rejected", "large", "delayed"])
    for message in held + arrived:
        holds("secret" not in repr(message.properties), "no trace of the key", message.properties)


@case(setup=SETUPS)
def only_deaths_since_the_publish_make_a_cycle(t, setup):
    broker, channel = served(t, setup=setup)
    channel.declare("first", {"x-message-ttl": 0, "x-dead-letter-exchange": "amq.fanout"})
    channel.declare("second", {"x-message-ttl": 0, "x-dead-letter-exchange": "",
                               "x-dead-letter-routing-key": "first"})
    for queue in ("second", "dead"):
        channel.bind(queue, "amq.fanout")
    claimed = [{"queue": queue, "reason": "expired", "count": 4} for queue in ("dead", "first")]
    channel.publish("first", "m", headers={"x-death": claimed})
    wait_for("the cycle's end", lambda: column(broker, "second", "dropped")["unroutable"], 1)
    (letter,) = channel.drain("dead")
    includes(header(letter, "x-death")[0], {"queue": "first", "count": 5})


def fan_out(channel):
    """Ten queues that nobody reads. The dead letters of FLOOD messages are 35 MB in all of them."""
    for queue in numbered(10):
        channel.declare(queue)
        channel.bind(queue, "amq.fanout")
    return numbered(10)


def await_letters(broker, queues, count):
    purged = 0

    def purge():
        nonlocal purged
        purged += sum(int(broker.ctl("purge_queue", queue).split()[1]) for queue in queues)
        return purged

    wait_for("dead letters", purge, count * len(queues))


@case(setup=SETUPS, taking=["consume", "get"])
def expired_messages_without_memory_for_their_letters_block_no_live_one(t, setup, taking):
    broker, channel = served(t, *SMALL_MEMORY, setup=setup)
    targets = fan_out(channel)
    channel.declare("work", {"x-dead-letter-exchange": "amq.fanout"})
    # One that a consumer is ready for does not expire until it is requeued.
    tag = channel.consume("work")
    for first in range(0, FLOOD, 500):
        channel.publish_all("work", numbered(first, first + 500), expiration="0")
        last = channel.deliveries(500)[-1]
    channel.cancel(tag)
    confirmed(channel, "work", ["live"])
    channel.nack(last.delivery_tag, requeue=True, multiple=True)
    wait_for("the finding", lambda: "no_room" in findings(broker, "work"))
    equal((work_off(channel, "work", 1)[0] if taking == "consume" else channel.get("work")).text,
          "live")
    holds(column(broker, "work", "messages_dlx") > 0, "dead letters that wait", 0)
    equal(findings(broker, "work"), ["no_room", "blocked"])
    await_letters(broker, targets, FLOOD)
    await_column(broker, "work", "messages", 0)


@case
def expired_messages_without_disk_for_their_letters_block_no_live_one(t):
    root = t.file_system("tmpfs", "size=64m")
    site = Site(t, "--disk-free-limit", "32M", setup="af_packet", directory=root / "data")
    channel = site.channel()
    channel.declare("dead", durable=True)
    channel.declare("work", TO_DEAD, durable=True)
    channel.consume("work")
    site.store("work", numbered(3000), expiration="0")
    site.store("work", ["live"], expiration=str(HOUR_MS))
    (root / "other").write_bytes(bytes(50 * MIB))
    wait_for("the alarm", lambda: site.broker.status()["disk_free"] < 16 * MIB)
    channel.close()

    channel = site.channel()
    equal(work_off(channel, "work", 1)[0].text, "live")
    equal((channel.ready("dead"), findings(site.broker, "work")), (0, ["no_room", "blocked"]))
    equal(channel.purge("work"), 0)
    (root / "other").unlink()
    channel.await_ready("dead", 3000)
    equal(channel.contents("dead"), numbered(3000))


@case
def no_dead_letter_is_dropped_for_want_of_memory(t):
    """Each message overflows a second queue, and then has so many copies that memory runs out."""
    broker, channel = served(t, *SMALL_MEMORY)
    targets, count = fan_out(channel), FLOOD
    channel.declare("second", {"x-max-length": 0, "x-dead-letter-exchange": "amq.fanout"})
    channel.declare("work", {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "second"})
    confirmed(channel, "work", numbered(count))
    channel.consume("work")
    channel.nack(channel.deliveries(count)[-1].delivery_tag, requeue=False, multiple=True)
    broker.process.await_text("dead letters wait for room")
    await_letters(broker, targets, count)


@case(how=ENDINGS)
def a_dead_letter_that_is_refused_into_another_exchange_is_stored_on_its_way(t, how):
    site, channel = stored(t, setup="af_packet")
    channel.declare("full", {"x-max-length": 0, "x-overflow": "reject-publish-dlx", **TO_DEAD},
                    durable=True)
    channel.declare("work", {"x-message-ttl": 0, "x-dead-letter-exchange": "",
                             "x-dead-letter-routing-key": "full"}, durable=True)
    confirmed(channel, "work", numbered(500), **PERSISTENT)
    channel = site.restart(how)
    for queue in ("work", "full"):
        await_column(site.broker, queue, "messages", 0)
    equal(set(channel.contents("dead")), set(numbered(500)))


@case
def a_full_queue_takes_its_own_dead_letters_back(t):
    _, channel = served(t)
    channel.declare("work", {**FULL_AT_TWO, **AT_LEAST_ONCE, "x-dead-letter-exchange": "",
                             "x-dead-letter-routing-key": "work"})
    confirmed(channel, "work", numbered(2))
    channel.consume("work")
    channel.nack(channel.deliveries(2)[-1].delivery_tag, requeue=False, multiple=True)
    equal(texts(channel.deliveries(2)), numbered(2))
