"""What the store takes of the disk and of memory, and how it gets by on a disk that is full."""

import math
import os
import struct
import threading

import mounts
from checks import equal, has, holds
from filling import publish_until_blocked
from harness import case, numbered, texts
from rig import wait_for
from stored import BACKENDS, KIB, MIB, PERSISTENT, Site, take_all

BLOCK_ALIGNMENT, BLOCK_HEAD_BYTES, EXTENT, END = 4 * KIB, 64, 12, 13


class Hog:
    """Another program, which takes all that is free or becomes so."""

    def __init__(self, t, root):
        self._file, self._leaving = (root / "hog").open("wb"), threading.Event()
        self._path, self._thread = root / "hog", threading.Thread(target=self._go_on)
        self._take_all()
        self._thread.start()
        t.callback(self.leave)

    def _take_all(self):
        for step in (MIB, 4 * KIB, KIB):
            try:
                while True:
                    os.posix_fallocate(self._file.fileno(), self._path.stat().st_size, step)
            except OSError:
                pass

    def _go_on(self):
        while not self._leaving.wait(0.002):
            self._take_all()

    def leave(self):
        self._leaving.set()
        self._thread.join()
        self._file.close()
        self._path.unlink(missing_ok=True)


def log_bytes(site):
    return sum(path.stat().st_size for path in site.logs())


def await_at_most(what, figure, most):
    def value():
        try:
            return max(figure(), most)
        except FileNotFoundError:
            return None

    wait_for(what, value, most)


@case(backend=BACKENDS)
def disk_that_another_program_keeps_full_can_be_drained(t, backend):
    """Its files are of 256 KiB. Each change takes 4 KiB, which adds up to more than the spares."""
    root = mounts.ext4(t, 16 * MIB)
    site = Site(t, "--disk-free-limit", "1M", directory=root / "data", backend=backend)
    channel, bodies = site.channel(), [text.ljust(KIB) for text in numbered(2000)]
    for queue in ("work", "purged", "deleted"):
        channel.declare(queue, durable=True)
    for at in range(0, len(bodies), 50):
        for queue in ("work", "purged", "deleted"):
            site.store(queue, bodies[at:at + 50])
    hog = Hog(t, root)
    wait_for("the alarm", lambda: site.broker.status()["disk_free_alarm"])

    channel = site.restart("sigkill")
    for body in bodies[:160]:
        equal(channel.get("work").text, body)
        channel.purge("purged")
        channel.declare("brief", durable=True)
        channel.delete("brief")
    channel.delete("deleted")
    channel = site.restart("sigterm")
    equal([site.names("list_queues"), channel.ready("purged")], [["purged", "work"], 0])
    await_at_most("the log", lambda: log_bytes(site), 2 * 1840 * KIB + 2 * MIB)
    equal(texts(take_all(channel, "work")), bodies[160:])
    await_at_most("the log", lambda: log_bytes(site), 2 * MIB)

    publisher = site.channel()
    publisher.call("confirm.select")
    wait_for("the alarm", lambda: site.broker.status()["disk_free_alarm"])
    sent, blocked = publish_until_blocked(publisher, "purged", **PERSISTENT)
    has(blocked, reason="low on disk")
    hog.leave()
    publisher.connection.expect("connection.unblocked")
    equal(publisher.confirms(1, sent), ["ack"])


@case
def durable_queues_are_refused_before_they_take_the_reserve(t):
    root = t.file_system("tmpfs", "size=16m")
    site = Site(t, directory=root / "data")
    channel = site.channel()
    channel.declare("work", durable=True)
    site.store("work", numbered(100))
    Hog(t, root)
    wait_for("the alarm", lambda: site.broker.status()["disk_free_alarm"])
    with channel.connection.batch():
        for queue in numbered(40):
            channel.send("queue.declare", queue=queue, durable=True, no_wait=True,
                         arguments={"padding": "x" * 4 * KIB})
    close = channel.connection.await_close()
    holds(close.reply_code == 506 and "disk has no room" in close.reply_text, "a refusal", close)
    site.channel().declare("transient")
    channel = site.restart("sigkill")
    equal(channel.contents("work"), numbered(100))
    for queue in site.names("list_queues"):
        channel.delete(queue)
    site.restart("sigterm").declare("again", durable=True)


@case
def store_without_a_reserve_is_served_on_a_full_disk(t):
    """The first release kept one spare file, and none for the next checkpoint."""
    root = t.file_system("tmpfs", "size=64m")
    site = Site(t, directory=root / "data")
    site.channel().declare("work", durable=True)
    bodies = [text.ljust(10 * KIB) for text in numbered(1200)]
    site.store("work", bodies)
    site.end("sigterm")
    for path in [path for path in site.logs() if not any(path.read_bytes())][1:]:
        path.unlink()
    (site.directory / "checkpoint.new").unlink()
    Hog(t, root)
    site.start()
    equal(texts(take_all(site.channel(), "work")), bodies)
    channel = site.channel()
    await_at_most("the log", lambda: log_bytes(site), 7 * MIB)
    channel.delete("work")
    site.restart("sigkill")
    equal(site.names("list_queues"), [])


@case(how=["acked", "acked_before_a_restart", "transient"])
def small_messages_do_not_pin_the_large_ones_between_them(t, how):
    site, rounds = Site(t, "--memory", "16M"), 300
    channel = site.channel()
    channel.declare("work", durable=True)
    channel.call("confirm.select")
    large = {} if how == "transient" else PERSISTENT
    for _ in range(rounds):
        with channel.connection.batch():
            channel.publish_all("work", ["small"] * 4, **PERSISTENT)
            channel.publish("work", bytes(50_000), **large)
    equal(channel.confirms(5 * rounds), ["ack"] * 5 * rounds)
    if how != "transient":
        channel.consume("work")
        for _ in range(5 * rounds):
            message = channel.delivery()
            if message.text != "small":
                channel.ack(message.delivery_tag)
        channel.close()
    if how != "acked":
        site.restart("sigterm")
    await_at_most("the log", lambda: log_bytes(site), 8 * MIB)
    equal(site.restart("sigkill").contents("work"), ["small"] * 4 * rounds)


@case
def large_message_is_moved_out_of_a_file_that_is_otherwise_dead(t):
    site, body = Site(t, "--memory", "64M"), os.urandom(700 * KIB)
    channel = site.channel()
    for queue in ("stuck", "junk"):
        channel.declare(queue, durable=True)
    site.store("stuck", [body])
    first = site.logs()[0]
    site.store("junk", [bytes(MIB)] * 5)
    channel.delete("junk")
    wait_for("its file to go", first.exists, False)
    holds(site.restart("sigkill").get("stuck").body == body, "the same body", "another")


@case
def space_of_a_message_that_is_longer_than_many_files_comes_back(t):
    site = Site(t, "--memory", "32M")
    channel = site.channel()
    channel.declare("work", durable=True)
    site.store("work", [bytes(7 * MIB)])
    channel.purge("work")
    await_at_most("the log", lambda: log_bytes(site), 12 * MIB)


def count_extents(checkpoint):
    """The file may become the next checkpoint while it is read, and then has no end."""
    data, block, count = checkpoint.read_bytes(), 0, 0
    while data[block:block + 8] == b"wirehare":
        at, end = block + BLOCK_HEAD_BYTES, block + struct.unpack_from("<Q", data, block + 56)[0]
        while at < end:
            length, kind = struct.unpack_from("<II", data, at + 4)
            if kind == END:
                return count
            at, count = at + max(length, 8), count + (kind == EXTENT)
        block = end + -end % BLOCK_ALIGNMENT
    return math.inf


@case
def index_of_a_backlog_in_many_queues_stays_within_its_share(t):
    """Each copy comes in a record of its own."""
    site, queues, rounds = Site(t, "--memory", "16M"), numbered(2000), 60
    declarers = [site.channel() for _ in range(40)]
    for at, channel in enumerate(declarers):
        with channel.connection.batch():
            for queue in queues[at::len(declarers)]:
                channel.send("queue.declare", queue=queue, durable=True, no_wait=True)
                channel.send("queue.bind", queue=queue, exchange="amq.fanout", no_wait=True)
    for channel in declarers:
        channel.call("confirm.select")
    bodies = [text.ljust(200) for text in numbered(rounds)]
    for tag, body in enumerate(bodies, 1):
        channel.publish("", body, exchange="amq.fanout", **PERSISTENT)
        equal(channel.confirms(1, tag), ["ack"])
    channel = site.restart("sigterm")
    await_at_most("the extents", lambda: count_extents(site.directory / "checkpoint"),
                  16 * MIB // 8 // 60)
    equal([channel.contents(queues[0]), channel.contents(queues[-1])], [bodies, bodies])
