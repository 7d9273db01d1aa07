"""How much disk and memory the store takes, and how it copes with a full disk."""

import math
import os
import struct
import threading

import mounts
from checks import equal, has, holds
from fixture import KIB, MIB, wait_for
from harness import case, numbered, texts
from node import BACKENDS, PERSISTENT, Node, take_all
from publishers import publish_until_blocked

BLOCK_ALIGNMENT, BLOCK_HEAD_BYTES, EXTENT, END = 4 * KIB, 64, 12, 13


class DiskHog:
    """Stands in for another program that takes all free space, as soon as there is any."""

    def __init__(self, t, root):
        self._file, self._stopping = (root / "hog").open("wb"), threading.Event()
        self._path, self._thread = root / "hog", threading.Thread(target=self._run)
        self._take_all()
        self._thread.start()
        t.callback(self.stop)

    def _take_all(self):
        for step in (MIB, 4 * KIB, KIB):
            try:
                while True:
                    os.posix_fallocate(self._file.fileno(), self._path.stat().st_size, step)
            except OSError:
                pass

    def _run(self):
        while not self._stopping.wait(0.002):
            self._take_all()

    def stop(self):
        self._stopping.set()
        self._thread.join()
        self._file.close()
        self._path.unlink(missing_ok=True)


def wal_bytes(node):
    return sum(path.stat().st_size for path in node.segments())


def await_at_most(what, probe, limit):
    def value():
        try:
            return max(probe(), limit)
        except FileNotFoundError:
            return None

    wait_for(what, value, limit)


@case(backend=BACKENDS)
def disk_that_another_program_keeps_full_can_be_drained(t, backend):
    """Segments are 256 KiB here. Each change takes 4 KiB, which adds up to more than the
    reserve."""
    root = mounts.ext4(t, 16 * MIB)
    node = Node(t, "--disk-free-limit", "1M", directory=root / "data", backend=backend)
    channel, bodies = node.channel(), [text.ljust(KIB) for text in numbered(2000)]
    for queue in ("work", "purged", "deleted"):
        channel.declare(queue, durable=True)
    for at in range(0, len(bodies), 50):
        for queue in ("work", "purged", "deleted"):
            node.store(queue, bodies[at:at + 50])
    hog = DiskHog(t, root)
    wait_for("the alarm", lambda: node.broker.status()["disk_free_alarm"])

    channel = node.restart("sigkill")
    for body in bodies[:160]:
        equal(channel.get("work").text, body)
        channel.purge("purged")
        channel.declare("temporary", durable=True)
        channel.delete("temporary")
    channel.delete("deleted")
    channel = node.restart("sigterm")
    equal([node.names("list_queues"), channel.ready("purged")], [["purged", "work"], 0])
    await_at_most("the WAL", lambda: wal_bytes(node), 2 * 1840 * KIB + 2 * MIB)
    equal(texts(take_all(channel, "work")), bodies[160:])
    await_at_most("the WAL", lambda: wal_bytes(node), 2 * MIB)

    publisher = node.channel()
    publisher.call("confirm.select")
    wait_for("the alarm", lambda: node.broker.status()["disk_free_alarm"])
    sent, blocked = publish_until_blocked(publisher, "purged", **PERSISTENT)
    has(blocked, reason="low on disk")
    hog.stop()
    publisher.connection.expect("connection.unblocked")
    equal(publisher.confirms(1, sent), ["ack"])


@case
def durable_queues_are_refused_before_they_take_the_reserve(t):
    root = t.file_system("tmpfs", "size=16m")
    node = Node(t, directory=root / "data")
    channel = node.channel()
    channel.declare("work", durable=True)
    node.store("work", numbered(100))
    DiskHog(t, root)
    wait_for("the alarm", lambda: node.broker.status()["disk_free_alarm"])
    with channel.connection.batch():
        for queue in numbered(40):
            channel.send("queue.declare", queue=queue, durable=True, no_wait=True,
                         arguments={"padding": "x" * 4 * KIB})
    close = channel.connection.await_close()
    holds(close.reply_code == 506 and "disk has no room" in close.reply_text, "a refusal", close)
    node.channel().declare("transient")
    channel = node.restart("sigkill")
    equal(channel.contents("work"), numbered(100))
    for queue in node.names("list_queues"):
        channel.delete(queue)
    node.restart("sigterm").declare("again", durable=True)


@case
def store_without_a_reserve_is_served_on_a_full_disk(t):
    """Release 0.1 kept one spare segment, and no file for the next checkpoint."""
    root = t.file_system("tmpfs", "size=64m")
    node = Node(t, directory=root / "data")
    node.channel().declare("work", durable=True)
    bodies = [text.ljust(10 * KIB) for text in numbered(1200)]
    node.store("work", bodies)
    node.stop("sigterm")
    for path in [path for path in node.segments() if not any(path.read_bytes())][1:]:
        path.unlink()
    (node.directory / "checkpoint.new").unlink()
    DiskHog(t, root)
    node.start()
    equal(texts(take_all(node.channel(), "work")), bodies)
    channel = node.channel()
    await_at_most("the WAL", lambda: wal_bytes(node), 7 * MIB)
    channel.delete("work")
    node.restart("sigkill")
    equal(node.names("list_queues"), [])


@case(how=["acked", "acked_before_a_restart", "transient"])
def small_messages_do_not_pin_the_large_ones_between_them(t, how):
    node, rounds = Node(t, "--memory", "16M"), 300
    channel = node.channel()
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
        node.restart("sigterm")
    await_at_most("the WAL", lambda: wal_bytes(node), 8 * MIB)
    # Acks are written lazily, and the WAL can shrink before the last ones are on disk. This
    # confirm is behind them in the WAL.
    node.store("work", ["synced"])
    equal(node.restart("sigkill").contents("work"), ["small"] * 4 * rounds + ["synced"])


@case
def large_message_is_moved_out_of_a_segment_that_is_otherwise_dead(t):
    node, body = Node(t, "--memory", "64M"), os.urandom(700 * KIB)
    channel = node.channel()
    for queue in ("stuck", "junk"):
        channel.declare(queue, durable=True)
    node.store("stuck", [body])
    first = node.segments()[0]
    node.store("junk", [bytes(MIB)] * 5)
    channel.delete("junk")
    wait_for("its segment to go", first.exists, False)
    holds(node.restart("sigkill").get("stuck").body == body, "the same body", "another")


@case
def space_of_a_message_that_spans_many_segments_comes_back(t):
    node = Node(t, "--memory", "32M")
    channel = node.channel()
    channel.declare("work", durable=True)
    node.store("work", [bytes(7 * MIB)])
    channel.purge("work")
    await_at_most("the WAL", lambda: wal_bytes(node), 12 * MIB)


@case
def files_are_reused_under_load_and_keep_no_deleted_message_afterwards(t):
    """Segments are 1 MiB here."""
    node, secret = Node(t, "--memory", "16M"), b"secret".ljust(64)
    channel = node.channel()
    channel.declare("work", durable=True)

    def spare_has_old_blocks():
        node.store("work", [secret * 64] * 256)
        channel.purge("work")
        try:
            return secret in node.segments()[-1].read_bytes()
        except FileNotFoundError:
            return False

    def any_file_has_them():
        try:
            return any(secret in path.read_bytes() for path in node.directory.iterdir())
        except FileNotFoundError:
            return True

    wait_for("a segment to be reused", spare_has_old_blocks)
    # Enough follows for the WAL to be in a reused file, with none of the secrets in its own part.
    node.store("work", [bytes(4 * KIB)] * 1400)
    channel.purge("work")
    node.store("work", ["kept"])
    wait_for("the deleted messages to go", any_file_has_them, False)
    equal(node.restart("sigkill").contents("work"), ["kept"])


def count_extents(checkpoint):
    """The file may be reused for the next checkpoint while it is read. It then has no END."""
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
    node, queues, rounds = Node(t, "--memory", "16M"), numbered(2000), 60
    declarers = [node.channel() for _ in range(40)]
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
    channel = node.restart("sigterm")
    await_at_most("the extents", lambda: count_extents(node.directory / "checkpoint"),
                  16 * MIB // 8 // 60)
    equal([channel.contents(queues[0]), channel.contents(queues[-1])], [bodies, bodies])
