"""A disk that neither works nor fails: a frozen file system. Those who need no disk carry on."""

import contextlib
import json

from accounts import confirmed, fails
from checks import equal, holds, includes
from harness import case, numbered, texts
from rig import LOCAL, require_root, wait_for
from stored import MIB, PERSISTENT
from watching import Watched


def start(t):
    """Returns the broker, and a context manager in which its disk hangs."""
    require_root("for a loop device")
    image, point = t.scratch_path("image"), t.scratch_path("mount")
    point.mkdir()
    with image.open("wb") as file:
        file.truncate(96 * MIB)
    LOCAL.run("mkfs.ext4", "-q", image)
    holder = t.spawn(LOCAL, "unshare", "--mount", "--propagation", "private", "sh", "-c",
                     'mount -o loop "$0" "$1" && echo prepared && exec cat', image, point)
    holder.await_word("prepared")
    root = f"/proc/{holder.popen.pid}/root{point}"

    @contextlib.contextmanager
    def hung():
        LOCAL.run("fsfreeze", "--freeze", root)
        try:
            yield
        finally:
            LOCAL.run("fsfreeze", "--unfreeze", root)

    return Watched(t, "af_packet", "--data-dir", f"{root}/data"), hung


def declare_all(channel):
    channel.call("exchange.declare", exchange="jobs", type="direct", durable=True)
    channel.declare("work", durable=True)
    channel.bind("work", "jobs", "work")


@case(how=["rst", "fin", "silence"])
def client_that_dies_while_its_method_waits_is_released(t, how):
    watched, hung = start(t)
    broker = watched.broker
    successor = t.channel(broker)
    declare_all(successor)
    confirmed(successor, "work", numbered(5), **PERSISTENT)
    worker = t.channel(broker, heartbeat=1 if how == "silence" else 0)
    worker.declare("own", exclusive=True)
    worker.consume("work")
    worker.deliveries(5)

    with hung():
        with worker.connection.batch():
            worker.send("queue.declare", queue="new", durable=True)
            worker.ack(1)
            worker.publish("new", "last words")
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
    watched, hung = start(t)
    worker = t.channel(watched.broker)
    declare_all(worker)
    confirmed(t.channel(watched.broker), "work", numbered(2), **PERSISTENT)
    worker.call("tx.select")
    worker.consume("work")
    worker.ack(worker.deliveries(2)[0].delivery_tag)
    with hung():
        worker.send("queue.declare", queue="new", durable=True)
        wait_for("the method to wait", lambda: watched.broker.counts("new"), (0, 0))
        worker.connection.end("rst")
        watched.broker.await_counts("work", 0, 2)


@case
def operator_is_answered_and_told_what_is_wrong(t):
    watched, hung = start(t)
    broker = watched.broker
    t.channel(broker).declare("work", durable=True)
    with hung():
        fails(broker, 69, "does not answer", "add_user", "ann", "secret")
        includes(broker.status(), {"disk_failing": True, "disk_hung": True})
        equal(watched.metrics()["wirehare_disk_hung"], 1)
        status, _, body = watched.get("/api/health/checks/alarms", "guest")
        holds(status == 503 and "disk_hung" in [alarm["resource"] for alarm in
                                                json.loads(body)["alarms"]], "an alarm", body)
        fails(broker, 69, "disk is failing", "delete_queue", "work")
        broker.process.await_text("has not answered")
    broker.process.await_text("answers again")
    equal(watched.get("/api/health/checks/alarms", "guest")[0], 200)
    broker.ctl("authenticate_user", "ann", "secret")
