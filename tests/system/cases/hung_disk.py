"""A disk that neither works nor fails: a frozen file system. Work that needs no disk goes on."""

import contextlib
import json

import mounts
from admin import fails, publish_confirmed
from checks import equal, holds, includes
from fixture import LOCAL, MIB, wait_for
from harness import case, numbered, texts
from monitored_broker import MonitoredBroker
from node import PERSISTENT


def start(t):
    """Returns the broker, and a context manager in which its disk hangs."""
    root = mounts.ext4(t, 96 * MIB)

    @contextlib.contextmanager
    def hung():
        LOCAL.run("fsfreeze", "--freeze", root)
        try:
            yield
        finally:
            LOCAL.run("fsfreeze", "--unfreeze", root)

    return MonitoredBroker(t, "af_packet", "--data-dir", root / "data"), hung


def declare_all(channel):
    channel.call("exchange.declare", exchange="jobs", type="direct", durable=True)
    channel.declare("work", durable=True)
    channel.bind("work", "jobs", "work")


@case(how=["rst", "fin", "silence"])
def client_that_dies_while_its_method_waits_is_released(t, how):
    monitored, hung = start(t)
    broker = monitored.broker
    successor = t.channel(broker)
    declare_all(successor)
    publish_confirmed(successor, "work", numbered(5), **PERSISTENT)
    worker = t.channel(broker, heartbeat=1 if how == "silence" else 0)
    worker.declare("own", exclusive=True)
    worker.consume("work")
    worker.deliveries(5)

    with hung():
        with worker.connection.batch():
            worker.send("queue.declare", queue="new", durable=True)
            worker.ack(1)
            worker.publish("new", "last")
        wait_for("the method to wait", lambda: broker.counts("new"), (0, 0))
        if how != "silence":
            worker.connection.end(how)
        wait_for("its exclusive queue to go", lambda: broker.counts("own"), None)
        declare_all(successor)
        successor.declare("own", exclusive=True)
        successor.consume("work")
        equal(texts(successor.deliveries(5)), numbered(5))
    if how != "silence":
        successor.await_ready("new", 1)


@case
def acks_that_a_dead_client_never_committed_hold_nothing(t):
    monitored, hung = start(t)
    worker = t.channel(monitored.broker)
    declare_all(worker)
    publish_confirmed(t.channel(monitored.broker), "work", numbered(2), **PERSISTENT)
    worker.call("tx.select")
    worker.consume("work")
    worker.ack(worker.deliveries(2)[0].delivery_tag)
    with hung():
        worker.send("queue.declare", queue="new", durable=True)
        wait_for("the method to wait", lambda: monitored.broker.counts("new"), (0, 0))
        worker.connection.end("rst")
        monitored.broker.await_counts("work", 0, 2)


@case
def operator_is_answered_and_told_what_is_wrong(t):
    monitored, hung = start(t)
    broker = monitored.broker
    t.channel(broker).declare("work", durable=True)
    with hung():
        fails(broker, 69, "does not answer", "add_user", "ann", "secret")
        includes(broker.status(), {"disk_failing": True, "disk_hung": True})
        equal(monitored.metrics()["wirehare_disk_hung"], 1)
        status, _, body = monitored.get("/api/health/checks/alarms", "guest")
        holds(status == 503 and "disk_hung" in [alarm["resource"] for alarm in
                                                json.loads(body)["alarms"]], "an alarm", body)
        fails(broker, 69, "disk is failing", "delete_queue", "work")
        broker.process.await_text("has not answered")
    broker.process.await_text("answers again")
    equal(monitored.get("/api/health/checks/alarms", "guest")[0], 200)
    broker.ctl("authenticate_user", "ann", "secret")
