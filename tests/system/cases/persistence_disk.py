"""The disk itself: kinds of file system, running out of space, and writes that fail."""

import os
import resource
import time

import mounts
from checks import equal, has, holds, includes
from delivery_helpers import purge_until
from fixture import KIB, LOCAL, MIB, core_list, wait_for
from harness import case, numbered, texts
from node import BACKENDS, PERSISTENT, Node
from publishers import BODY_BYTES, publish_until_blocked
from seccomp import forbidding_io_uring


def empty_directory(t, kind):
    """A ramfs has neither O_DIRECT nor fallocate, and does not know its size."""
    if kind == "overlay":
        return mounts.overlay(t)
    if kind == "remote":
        return mounts.Remote(t).root
    if kind != "native":
        return t.file_system(kind)
    directory = t.scratch_path("data")
    directory.mkdir()
    return directory


@case(kind=["native", "tmpfs", "ramfs", "overlay"], backend=BACKENDS)
def driver_keeps_its_contract(t, kind, backend):
    LOCAL.run(t.build / "tests/system/disk-contract", empty_directory(t, kind), backend,
              preexec_fn=forbidding_io_uring("kill") if backend == "threads" else None)


@case(kind=["ramfs", "overlay", "remote"], backend=BACKENDS)
def any_file_system_will_do(t, kind, backend):
    node = Node(t, "--memory", "32M", directory=empty_directory(t, kind), backend=backend)
    node.channel().declare("work", durable=True)
    node.store("work", numbered(100))
    equal(node.restart("sigkill").contents("work"), numbered(100))
    node.stop("sigterm")


@case(backend=BACKENDS)
def file_server_that_hangs_holds_up_only_what_needs_it(t, backend):
    remote = mounts.Remote(t)
    node = Node(t, "--memory", "32M", directory=remote.root, backend=backend)
    t.callback(remote.resume)
    publisher = node.channel()
    publisher.declare("work", durable=True)
    publisher.call("confirm.select")
    remote.hang()
    publisher.publish("work", "late", **PERSISTENT)
    # The free space is measured several times before this expires.
    channel = node.channel()
    channel.declare("brief", {"x-expires": 300})
    wait_for("the expiry", lambda: node.names("list_queues"), ["work"])
    publisher.quiet()
    remote.resume()
    equal(publisher.confirms(1), ["ack"])
    node.stop("sigterm")


@case(backend=BACKENDS)
def disk_threads_keep_off_the_polling_cpu(t, backend):
    node = Node(t, "--cores", core_list((0,)), backend=backend)
    node.channel().declare("work", durable=True)
    tasks = {}
    # The oldest thread with a name counts, since a new thread has its parent's name for a moment.
    for thread, name in node.broker.process.threads().items():
        tasks.setdefault(name, thread)
    polling = os.sched_getaffinity(tasks["wh-data-0"])
    disk_thread = "wh-disk" if backend == "threads" else f"iou-wrk-{tasks['wh-data-0']}"
    equal(os.sched_getaffinity(tasks[disk_thread]), os.sched_getaffinity(0) - polling or polling)


def publisher_on_small_disk(t, *options):
    root = t.file_system("tmpfs", "size=64m")
    node = Node(t, *options, directory=root / "data")
    channel = node.channel()
    channel.declare("work", durable=True)
    channel.call("confirm.select")
    return root, node, channel


def await_confirm(channel, tag):
    while channel.expect("basic.ack").delivery_tag < tag:
        pass


def consume_all(node, count):
    channel = node.channel()
    channel.consume("work", no_ack=True)
    equal([text.rstrip() for text in texts(channel.deliveries(count))], numbered(count))


def fill(root, leaving):
    status = os.statvfs(root)
    with (root / "filler").open("wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, status.f_bavail * status.f_frsize - leaving)


@case
def nearly_full_disk_blocks_publishers_until_consumers_have_drained_it(t):
    _, node, channel = publisher_on_small_disk(t)
    sent, blocked = publish_until_blocked(channel, "work", **PERSISTENT)
    has(blocked, reason="low on disk")
    holds(sent * BODY_BYTES > 24 * MIB, "much of the disk in use", f"{sent} messages")
    includes(node.broker.status(), {"disk_free_alarm": True, "disk_free_limit": 16 * MIB})
    consume_all(node, sent)
    channel.connection.expect("connection.unblocked")
    await_confirm(channel, sent)


@case
def disk_that_others_fill_blocks_publishers_until_they_make_room(t):
    root, node, channel = publisher_on_small_disk(t, "--disk-free-limit", "30M")
    fill(root, leaving=25 * MIB)
    wait_for("the alarm", lambda: node.broker.status()["disk_free_alarm"])
    sent, blocked = publish_until_blocked(channel, "work", **PERSISTENT)
    equal((sent, blocked.reason), (1, "low on disk"))
    (root / "filler").unlink()
    channel.connection.expect("connection.unblocked")
    await_confirm(channel, sent)
    includes(node.broker.status(), {"disk_free_alarm": False, "disk_free_limit": 30 * MIB})


@case
def broker_starts_and_drains_on_a_disk_with_no_space_at_all(t):
    root, node, _ = publisher_on_small_disk(t)
    node.store("work", [str(number).ljust(BODY_BYTES) for number in range(500)])

    def has_a_spare_segment():
        last = node.segments()[-1].read_bytes()
        return len(last) == MIB and not any(last)

    wait_for("the preallocated segment that the next start needs", has_a_spare_segment)
    node.stop("sigkill")
    fill(root, leaving=0)
    node.start()
    consume_all(node, 500)
    node.store("work", ["after"])


@case(backend=BACKENDS)
def failed_write_is_confirmed_only_once_it_has_been_rewritten(t, backend):
    """RLIMIT_FSIZE makes every write to the WAL fail."""
    node = Node(t, backend=backend)
    channel, pid = node.channel(), node.broker.process.popen.pid
    channel.declare("work", durable=True)
    node.store("work", ["x" * 20 * KIB])
    channel.call("confirm.select")
    usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    # The broker's text log is a file too, and has to stay within the limit.
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (16 * KIB, usual[1]))
    channel.publish("work", "y" * 20 * KIB, **PERSISTENT)
    wait_for("the failure", lambda: bool(node.broker.status()["disk_failing"]))
    channel.quiet()

    resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
    equal(channel.confirms(1), ["ack"])
    wait_for("the recovery", lambda: bool(node.broker.status()["disk_failing"]), False)
    equal(node.restart("sigkill").contents("work"), ["x" * 20 * KIB, "y" * 20 * KIB])


@case
def expiry_waits_rather_than_fill_the_disk_with_dead_letters(t):
    """Each dead letter is some twenty times the size of its message."""
    _, node, channel = publisher_on_small_disk(t)
    count = 300_000
    channel.declare("delay", {"x-message-ttl": 1000, "x-dead-letter-exchange": "",
                              "x-dead-letter-routing-key": "work"}, durable=True)
    with channel.connection.capture() as message:
        channel.publish("delay", **PERSISTENT)
    channel.connection.write(bytes(message) * count)
    # What is on its way to the disk counts as used, so expiry stops a little short of 8 MiB.
    wait_for("about half the limit", lambda: node.broker.status()["disk_free"] < 9 * MIB)
    time.sleep(1)
    free = node.broker.status()["disk_free"]
    holds(free > 7 * MIB, "most of that half still free", free)
    purge_until(node.channel().purge, ["work"], count)
