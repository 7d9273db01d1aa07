"""Each finding of wirehare-ctl explain, and the near misses about which it has to stay quiet.

Findings take two seconds to ripen, so one broker has a queue for each scene, and all wait together.
"""

import json
import socket

from accounts import attempt
from checks import equal, holds, includes
from delivering import make_suspects
from harness import case
from rig import wait_for
from watching import Watched

PATIENCE_MS = 2000
SCENES = {}


def scene(*findings, arguments=None, saying=()):
    """The function plays on a queue of its own name."""
    def register(function):
        SCENES[function.__name__] = function, arguments, list(findings), saying
    return register


class Stage:
    def __init__(self, t, broker, queue, arguments):
        self.t, self.broker, self.queue = t, broker, queue
        self.channel = t.channel(broker)
        self.channel.declare(queue, arguments)

    def publish(self, count, size=1):
        self.channel.publish_all(self.queue, ["x" * size] * count)
        self.channel.ready(self.queue)

    def worker(self, prefetch=0, is_global=False, **fields):
        channel = self.t.channel(self.broker)
        channel.qos(prefetch, is_global=is_global)
        channel.consume(self.queue, **fields)
        return channel

    def requeue(self, times):
        self.publish(1)
        worker = self.worker(1)
        for _ in range(times):
            worker.reject(worker.delivery().delivery_tag, requeue=True)
        return worker, worker.delivery()


@scene("hoarding", saying=[r"'greedy\u001b[2J' (user guest at", "holds 7 of the queue's 7",
                           "1 other consumer has nothing", "basic.qos"])
def one_has_everything(stage):
    stage.publish(7)
    stage.worker(consumer_tag="greedy\x1b[2J").deliveries(7)
    stage.worker(1)


@scene()
def one_has_everything_within_its_prefetch(stage):
    stage.publish(7)
    stage.worker(7).deliveries(7)
    stage.worker(1)


@scene()
def both_have_work(stage):
    stage.worker()
    stage.worker()
    stage.publish(8)


@scene(arguments={"x-single-active-consumer": True})
def the_idle_one_is_a_standby(stage):
    stage.publish(7)
    stage.worker().deliveries(7)
    stage.worker()


@scene("auto_ack_lost", saying=["sent 3 messages", "manual acknowledgements"])
def auto_ack_consumer_vanishes(stage):
    stage.publish(3)
    worker = stage.worker(no_ack=True)
    worker.deliveries(3)
    worker.connection.end("rst")


@scene()
def auto_ack_consumer_cancels_first(stage):
    stage.publish(3)
    worker = stage.worker(no_ack=True, consumer_tag="polite")
    worker.deliveries(3)
    worker.cancel("polite")
    worker.connection.end("rst")


@scene()
def auto_ack_consumer_had_nothing(stage):
    stage.worker(no_ack=True).connection.end("rst")


@scene("prefetch_full", saying=["5 messages are waiting", "2 consumers hold 5 messages"])
def all_are_at_their_limits(stage):
    stage.worker(2)
    stage.worker(3, is_global=True)
    stage.publish(10)


@scene("prefetch_full", arguments={"x-single-active-consumer": True},
       saying=["1 message is waiting", "1 consumer holds 2 messages"])
def the_active_one_is_at_its_limit(stage):
    stage.worker(2)
    stage.worker(2)
    stage.publish(3)


@scene(saying=["No consumer has finished a message", "2 unacknowledged"])
def at_its_limit_with_nothing_waiting(stage):
    stage.worker(2)
    stage.publish(2)


@scene("not_reading", saying=["'deaf'", "stopped reading"])
def one_stops_reading(stage):
    worker = stage.worker(no_ack=True, consumer_tag="deaf")
    worker.connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    stage.publish(100, 100_000)


@scene()
def one_reads_again(stage):
    worker = stage.worker(no_ack=True)
    stage.publish(100, 100_000)
    worker.deliveries(100)


@scene("no_consumers", saying=["Nobody consumes", "4 messages are waiting"])
def nobody_consumes(stage):
    stage.publish(4)


@scene(saying=["Nothing looks wrong", "0 consumers"])
def nobody_consumes_nothing(_stage):
    pass


@scene(arguments={"x-message-ttl": 600_000, "x-dead-letter-exchange": ""}, saying=["expire"])
def it_is_a_waiting_room(stage):
    stage.publish(4)


@scene("keeps_returning", saying=["at least 5 times", "delivery-limit"])
def one_keeps_coming_back(stage):
    stage.requeue(5)


@scene("keeps_returning", arguments={"x-delivery-limit": 20},
       saying=["at least 12 times", "limit will end that"])
def one_keeps_coming_back_under_a_limit(stage):
    stage.requeue(12)


@scene("isolating", arguments={"x-delivery-limit": 5}, saying=["1 is out now"])
def a_suspect_is_out(stage):
    make_suspects(stage.t, stage.broker, stage.queue, ["suspect"])
    stage.worker().delivery()


@scene()
def one_came_back_twice(stage):
    stage.requeue(2)


@scene()
def one_came_back_often_and_is_done(stage):
    worker, delivery = stage.requeue(6)
    worker.ack(delivery.delivery_tag)


def explanation(broker, queue):
    return json.loads(broker.ctl("explain", queue, "--formatter", "json"))


def ids(broker, queue):
    return [finding["id"] for finding in explanation(broker, queue)["findings"]]


def keep_busy_until_ripe(t, broker):
    """A worker is always at its limit, with more waiting, but it keeps up. Another polls."""
    busy, polled = (Stage(t, broker, name, None) for name in ("busy", "polled"))
    polled.publish(3000)
    worker = busy.worker(1)
    busy.publish(2)

    def work():
        busy.publish(1)
        worker.ack(worker.delivery().delivery_tag)
        polled.channel.get("polled")
        ages = {row["name"]: row["oldest_ms"]
                for row in broker.rows("list_queues", "name", "oldest_ms")}
        found = ids(broker, "busy")
        holds(not found or ages["busy"] > PATIENCE_MS / 4, "nothing about a busy queue", found)
        polled.channel.quiet(0.1)
        return ages["polled"] > PATIENCE_MS

    wait_for("the scenes to ripen", work)
    polled.channel.get("polled")
    equal(ids(broker, "polled"), [])


@case(setup=["sockets_multicore", "af_packet"])
def finds_each_problem_and_no_other(t, setup):
    watched = Watched(t, setup)
    broker = watched.broker
    for queue, (play, arguments, _, _) in SCENES.items():
        play(Stage(t, broker, queue, arguments))
    channel = t.channel(broker)
    channel.call("exchange.declare", exchange="later", type="x-delayed-message",
                 arguments={"x-delayed-type": "fanout"})
    channel.publish("", "x", "later", headers={"x-delay": 600_000})
    keep_busy_until_ripe(t, broker)

    for queue, (_, _, findings, saying) in SCENES.items():
        wait_for(f"the findings on {queue}", lambda: ids(broker, queue), findings)
        text = broker.ctl("explain", queue) if saying else ""
        for words in saying:
            holds(words in " ".join(text.split()) and "\x1b" not in text, words, text)
    held = explanation(broker, "amq.delayed.later")
    holds(not held["findings"] and "1 delayed" in held["summary"], "a content holder", held)

    [finding] = explanation(broker, "one_stops_reading")["findings"]
    includes(finding["consumers"][0], {"consumer_tag": "deaf"})
    page = json.loads(watched.get("/page/data?vhost=%2F&queue=one_keeps_coming_back", "guest")[2])
    equal([finding["id"] for finding in page["explanation"]["findings"]], ["keeps_returning"])
    for status, *words in ((69, "none"), (69, "busy", "-p", "none"), (64,), (64, "busy", "more")):
        equal(attempt(broker, "explain", *words).returncode, status)
