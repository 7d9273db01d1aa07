"""wirehare-ctl backup, of a broker that keeps running."""

import fcntl
import json
import os
import resource
import signal
import socket
import subprocess

from admin import attempt, export_definitions, fails
from checks import equal, holds
from fixture import KIB, LOCAL, wait_for
from harness import case, texts
from node import Node, start_fails, take_all, unpack_frozen_store

SMALL_SEGMENTS, SEGMENT_BYTES = ("--memory", "16M"), 1024 * KIB
BODIES = [str(number).ljust(2 * KIB) for number in range(3000)]


def node_with_backlog(t, **options):
    node = Node(t, *SMALL_SEGMENTS, **options)
    node.channel().declare("work", durable=True)
    node.store("work", BODIES)
    return node


def step(broker, **members):
    """One request of a backup, so that a case can stop between two."""
    with socket.socket(socket.AF_UNIX) as sock:
        sock.connect(str(broker.ctl_command[-1]))
        sock.sendall(json.dumps({"command": "backup", **members}).encode() + b"\n")
        with sock.makefile() as reader:
            answer = json.load(reader)
    return answer.get("fields", answer)


def take_snapshot(broker):
    """Returns its id, once the checkpoint counts as copied. On a low disk, a checkpoint that falls
    due before then drops the snapshot."""
    while True:
        snapshot = step(broker)["id"]
        wait_for("the snapshot", lambda: step(broker, id=snapshot).get("files") != 0)
        if "error" not in step(broker, id=snapshot, copied=1):
            return snapshot


def holds_snapshot(broker, snapshot):
    return "error" not in step(broker, id=snapshot)


@case
def copies_a_segment_that_a_power_cut_left_without_its_last_padding(t):
    node = Node(t)
    node.channel().declare("work", durable=True)
    node.store("work", ["last"])
    node.stop("sigkill")
    segment = node.segments()[0]
    os.truncate(segment, len(segment.read_bytes().rstrip(b"\0")) + 64)
    node.start()
    node.broker.ctl("backup", copy := t.scratch_path("backup"))
    equal(Node(t, directory=copy).channel().contents("work"), ["last"])


@case(setup=["sockets", "af_packet"])
def has_all_that_was_confirmed_and_a_broker_starts_on_it(t, setup):
    node = node_with_backlog(t, setup=setup)
    node.broker.ctl("add_user", "ann", "secret")
    node.broker.ctl("set_policy", "short", "^none$", '{"max-length": 5}')
    channel = node.channel()
    channel.declare("large", durable=True)
    channel.bind("large", "amq.topic", "#")
    large = bytes(range(256)) * 12 * KIB
    node.store("large", [large])
    # This load makes and frees segments and checkpoints all through the backups.
    load = t.spawn(node.broker.client, t.build / "wirehare-perf", "--uri", node.broker.uri(),
                   "--queue", "busy", "-f", "persistent", "-s", 4000, "-c", 100, "--time", 600,
                   "--sleep")
    spare = node.segments()[-1]
    wait_for("the load to fill and free a segment", spare.exists, False)
    definitions = export_definitions(node.broker)

    copies = [t.scratch_path("backup") for _ in range(3)]
    for copy in copies:
        result = attempt(node.broker, "backup", copy)
        holds(result.returncode == 0 and result.stdout.startswith("Backed up ")
              and result.stderr.startswith("Copied 0.0 of "), "a backup, with progress", result)
    equal(load.popen.poll(), None)
    load.kill()
    equal(node.channel().ready("work"), len(BODIES))

    for copy in copies:
        equal({path.stat().st_mode & 0o077 for path in [copy, *copy.iterdir()]}, {0})
        equal({path.stat().st_size >= SEGMENT_BYTES for path in copy.glob("log-*")}, {True})
        node.broker.ctl("check_store", copy)
        restored = Node(t, directory=copy)
        equal(export_definitions(restored.broker), definitions)
        equal(texts(take_all(restored.channel(), "work")), BODIES)
        holds(restored.channel().get("large").body == large, "the large body", "another")
        restored.stop("sigterm")


@case
def store_of_the_first_format_is_backed_up_whole(t):
    node = Node(t, directory=unpack_frozen_store(t, 1))
    copy = t.scratch_path("backup")
    equal(attempt(node.broker, "--quiet", "backup", copy).stderr, "")
    restored = Node(t, directory=copy)
    equal(export_definitions(restored.broker), export_definitions(node.broker))
    equal(*(broker.rows("list_queues", "name", "messages")
            for broker in (restored.broker, node.broker)))


@case
def relative_data_directory_with_an_odd_name_is_found(t):
    home, copy = t.scratch_path("home") / os.fsdecode(b"caf\xe9"), t.scratch_path("backup")
    home.mkdir(parents=True)
    broker = t.serve("sockets", "--data-dir", "data", cwd=home)
    broker.ctl("add_vhost", "kept")
    broker.ctl("backup", copy)
    equal(Node(t, directory=copy).names("list_vhosts"), ["/", "kept"])


@case
def copy_of_the_store_at_the_same_path_is_not_taken_for_it(t):
    node, copy, link = Node(t), t.scratch_path("backup"), t.scratch_path("link")
    node.broker.ctl("backup", copy)
    node.stop("sigterm")
    link.symlink_to(copy)
    clone = Node(t, directory=link)
    link.unlink()
    link.symlink_to(node.directory)
    fails(clone.broker, 66, "another directory", "backup", t.scratch_path("backup"))


@case
def slow_backup_keeps_its_files_and_delays_no_confirm(t):
    node = node_with_backlog(t)
    oldest = node.segments()[:2]
    contents = [path.read_bytes() for path in oldest]
    snapshot = take_snapshot(node.broker)
    node.broker.purge("work")
    node.store("work", BODIES)
    later = node.segments()[-1]
    node.store("work", BODIES * 2)
    node.broker.purge("work")
    wait_for("a later segment to go", later.exists, False)
    holds([path.read_bytes() for path in oldest] == contents, "unchanged segments", "others")

    step(node.broker, id=snapshot, copied=2)
    wait_for("the copied segment to go", oldest[0].exists, False)
    equal(oldest[1].exists(), True)
    step(node.broker, id=snapshot, cancel=True)
    wait_for("the other one to go", oldest[1].exists, False)


@case
def backup_gives_way_when_the_disk_is_low(t):
    node = node_with_backlog(t)
    node.restart("sigterm", "--disk-free-limit", "1000T")
    copy = t.scratch_path("backup")
    fails(node.broker, 73, "less than its disk_free_limit", "backup", copy)
    equal(copy.exists(), False)

    oldest = node.segments()[0]
    snapshot = take_snapshot(node.broker)
    node.broker.purge("work")
    wait_for("the space to come back", oldest.exists, False)
    equal(holds_snapshot(node.broker, snapshot), False)
    wait_for("the log line", lambda: "because the disk is low" in node.broker.process.log())


@case
def restart_ends_a_backup(t):
    node = node_with_backlog(t)
    snapshot = take_snapshot(node.broker)
    node.restart("sigterm")
    take_snapshot(node.broker)
    equal(holds_snapshot(node.broker, snapshot), False)


@case(how=["error", "kill"])
def no_broker_starts_on_an_unfinished_backup(t, how):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN if how == "error" else signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4 * KIB, 4 * KIB))

    node, copy = node_with_backlog(t), t.scratch_path("backup")
    result = LOCAL.attempt(*node.broker.ctl_command, "backup", copy, preexec_fn=limit_files)
    if how == "error":
        holds(result.returncode == 74 and "cannot write" in result.stderr, "status 74", result)
        equal(copy.exists(), False)
        wait_for("the log line", lambda: "has given it up" in node.broker.process.log())
    else:
        equal(result.returncode, -signal.SIGXFSZ)
        start_fails(t, copy, "checkpoint", "missing")


@case
def interrupted_backup_releases_its_snapshot_and_leaves_nothing(t):
    node, copy = node_with_backlog(t), t.scratch_path("backup")
    # The first progress line waits on a full pipe, so the signal comes in the middle of the copy.
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    with subprocess.Popen([*node.broker.ctl_command, "backup", copy], stderr=writer) as process:
        os.close(writer)
        with open(reader, "rb") as progress:
            wait_for("the first file", lambda: any(copy.glob("log-*")))
            process.terminate()
            progress.read()
    equal((process.returncode, copy.exists()), (-signal.SIGTERM, False))
    wait_for("the log line", lambda: "has given it up" in node.broker.process.log())


@case
def mistakes_are_explained_and_change_nothing(t):
    fails(t.serve("sockets"), 69, "--in-memory", "backup", t.scratch_path("backup"))
    node, used = Node(t), t.scratch_path("used")
    node.channel().declare("work", durable=True)
    used.mkdir()
    (used / "notes").write_text("mine")
    fails(node.broker, 64, "one directory", "backup")
    fails(node.broker, 73, "is not empty", "backup", used)
    equal([path.name for path in used.iterdir()], ["notes"])
    fails(node.broker, 73, "is within", "backup", node.directory / "copy")
    fails(node.broker, 73, "cannot create", "backup", used / "no" / "parent")
    holds("integer" in step(node.broker, id="x")["error"], "a refusal", "none")

    # None of those has kept its place.
    snapshots = [take_snapshot(node.broker) for _ in range(4)]
    fails(node.broker, 69, "4 backups are under way", "backup", t.scratch_path("backup"))
    step(node.broker, id=snapshots[0], copied=-1)
    node.broker.ctl("backup", t.scratch_path("backup"))
