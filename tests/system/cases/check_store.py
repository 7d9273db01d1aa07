"""wirehare-ctl check_store, on stores that a real broker wrote and then serves."""

import json
import os
import resource
import shutil
import time

from checks import equal, holds, includes
from fixture import KIB, LOCAL, MIB, require_root
from harness import case, numbered, redelivered, texts
from node import STOP_SIGNALS, Node, set_format_version, write_member

SOUND, DAMAGED = 0, 65


def run(t, *args, **options):
    return LOCAL.attempt(t.build / "wirehare-ctl", "check_store", *args, **options)


def snapshot(directory):
    return {path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in directory.iterdir()}


def check(t, directory, status, *args):
    """Runs check_store, which must change nothing in the directory, and returns its report."""
    before = snapshot(directory)
    result = run(t, directory, "--formatter", "json", *args)
    equal((result.returncode, result.stderr), (status, ""))
    holds(snapshot(directory) == before, "the same files", sorted(directory.iterdir()))
    return json.loads(result.stdout)


def salvage(t, node, status):
    """Returns the report, and a Node on the salvaged store."""
    target = t.scratch_path("salvaged")
    report = check(t, node.directory, status, "--salvage", target)
    includes(check(t, target, SOUND), {"messages": report["messages"], "lost": 0})
    return report, Node(t, directory=target)


def refuses(t, status, mention, *args, **options):
    result = run(t, *args, **options)
    holds(result.returncode == status and mention in result.stderr and not result.stdout,
          f"status {status} and a mention of {mention!r}", result)


def small_node(t, *queues):
    """A Node whose WAL segments are 4 MiB each, with these durable queues."""
    node = Node(t, "--memory", "64M")
    for queue in queues:
        node.channel().declare(queue, durable=True)
    return node


def corrupt(path, marker):
    """Flips a bit of the marker, and returns its offset, or -1."""
    data = bytearray(path.read_bytes())
    if (offset := data.find(marker)) >= 0:
        data[offset] ^= 1
        path.write_bytes(data)
    return offset


def corrupt_segment(node, marker):
    (location,) = [(path.name, at) for path in node.segments()
                   if (at := corrupt(path, marker)) >= 0]
    return location


@case(how=STOP_SIGNALS)
def sound_store_is_summarized_and_copied_whole(t, how):
    node = small_node(t, "work", "expiring")
    channel = node.channel()
    channel.declare("ranked", {"x-max-priority": 9}, durable=True)
    channel.declare("transient")
    channel.call("exchange.declare", exchange="events", type="topic", durable=True)
    channel.bind("work", "events", "a.*")
    node.store("work", numbered(10), headers={"k": 1})
    node.store("work", ["transient"], delivery_mode=1)
    node.store("transient", ["in a transient queue"])
    channel.ack(channel.hold("work", 3)[1].delivery_tag)
    node.broker.await_counts("work", unacknowledged=2, ready=8)
    # The ack above is written lazily. The confirms below are behind it in the WAL.
    for priority in (1, 9, 5):
        node.store("ranked", [str(priority)], priority=priority)
    node.store("expiring", ["expires"], expiration="400")
    expiry = time.monotonic() + 0.4
    node.store("expiring", ["lasts"], expiration="600000")
    node.stop(how)

    report, new = salvage(t, node, SOUND)
    includes(report, {"sound": True, "torn_tail": False, "exchanges": 1, "bindings": 1, "lost": 0,
                      "damage": [], "dropped": []})
    flagged = 2 if how == "sigterm" else 9
    equal([row["name"] for row in report["queues"]], ["work", "expiring", "ranked"])
    includes(report["queues"][0], {"messages": 9, "message_bytes": 9, "redelivered": flagged})
    channel = new.channel()
    channel.publish("a.b", "routed", "events")
    work = channel.drain("work")
    equal(texts(work), ["0", *numbered(2, 10), "routed"])
    equal(redelivered(work), [True] * flagged + [False] * (10 - flagged))
    equal(work[0].properties, {"headers": {"k": 1}, "delivery_mode": 2})
    equal(channel.contents("ranked"), ["9", "5", "1"])
    time.sleep(max(0, expiry - time.monotonic()))
    equal(channel.contents("expiring"), ["lasts"])


@case
def names_stay_text(t):
    node = small_node(t, "a\tb\x1b[2J\x9b")
    node.store("a\tb\x1b[2J\x9b", ["<corrupt>"])
    node.stop("sigterm")
    file, _ = corrupt_segment(node, b"<corrupt>")
    result = run(t, node.directory)
    lines = result.stdout.splitlines()
    equal(result.returncode, DAMAGED)
    equal(lines[:2], ["name\tmessages\tmessage_bytes\tredelivered\tlost",
                      "a\\tb\\u001b[2J\\u009b\t0\t0\t0\t1"])
    holds(lines[2].startswith(f"damage: {file} at offset ") and "--salvage" in lines[-1]
          and "'a\\tb\\u001b[2J\\u009b' up to 1 " in lines[3], "the damage and its cost", lines)


@case
def torn_tail_is_mentioned_and_is_no_damage(t):
    node = small_node(t, "work")
    early = (node.directory / "checkpoint").read_bytes()
    for body in ("kept", "<torn>"):
        node.store("work", [body])
    node.stop("sigkill")
    (node.directory / "checkpoint").write_bytes(early)
    corrupt_segment(node, b"<torn>")
    includes(check(t, node.directory, SOUND), {"sound": True, "torn_tail": True, "messages": 1})
    text = run(t, node.directory).stdout
    holds("torn" in text, "a mention", text)


@case(where=["before_checkpoint", "after_checkpoint"])
def damaged_record_costs_only_its_messages(t, where):
    node = small_node(t, "work", "other")
    early = (node.directory / "checkpoint").read_bytes()
    for queue, body in (("work", "first"), ("work", "<corrupt>"), ("other", "1"), ("work", "last")):
        node.store(queue, [body])
    node.stop("sigterm")
    if where == "after_checkpoint":
        (node.directory / "checkpoint").write_bytes(early)
    file, offset = corrupt_segment(node, b"<corrupt>")

    report, new = salvage(t, node, DAMAGED)
    (damage,) = report["damage"]
    includes(damage, {"file": file, "costs": [{"queue": "work", "messages_max": 1}]})
    holds(offset - 100 < damage["offset"] < offset, f"the record at {offset}", damage)
    includes(report, {"sound": False, "rebuilt": where == "after_checkpoint", "messages": 3,
                      "lost": 1})
    new.store("work", ["new"])
    channel = new.restart("sigkill")
    equal([channel.contents("work"), channel.contents("other")], [["first", "last", "new"], ["1"]])


@case(checkpoint=["missing", "damaged"])
def wal_stands_in_for_the_checkpoint(t, checkpoint):
    node = small_node(t, "work", "deleted")
    channel = node.channel()
    channel.bind("work", "amq.fanout")
    node.store("work", numbered(5))
    node.store("deleted", numbered(5))
    channel.delete("deleted")
    channel.get("work")
    node.stop("sigterm")
    if checkpoint == "missing":
        (node.directory / "checkpoint").unlink()
    else:
        corrupt(node.directory / "checkpoint", b"wirehare")

    report, new = salvage(t, node, DAMAGED)
    equal([(damage["file"], damage["offset"]) for damage in report["damage"]], [("checkpoint", 0)])
    equal(new.names("list_queues"), ["work"])
    channel = new.channel()
    channel.publish("", "routed", "amq.fanout")
    equal(channel.contents("work"), [*numbered(1, 5), "routed"])


@case
def messages_of_a_lost_queue_are_salvaged_into_a_new_one(t):
    node = small_node(t)
    channel = node.channel()
    channel.declare("ranked", {"x-max-priority": 9, "marker": "<corrupt>"}, durable=True)
    channel.bind("ranked", "amq.fanout")
    for priority in (1, 7):
        node.store("ranked", [str(priority)], priority=priority)
    node.stop("sigterm")
    corrupt_segment(node, b"<corrupt>")
    (node.directory / "checkpoint").unlink()

    report, new = salvage(t, node, DAMAGED)
    (queue,), (binding,) = report["queues"], report["dropped"]
    holds(queue["name"].startswith("salvaged-") and queue["definition_lost"], "a stand-in", queue)
    includes(binding, {"kind": "binding", "source": "amq.fanout", "destination": "ranked"})
    equal(new.restart("sigterm").contents(queue["name"]), ["7", "1"])


@case
def salvage_needs_less_memory_than_the_store_has_bytes(t):
    node = small_node(t, "large")
    large = os.urandom(3 * MIB)
    node.store("large", [b"before", large, b"after"])
    node.perf("-u", "many", "-f", "persistent", "-s", KIB, "-C", 60_000, "-c", 2000,
              "--only", "publish")
    node.stop("sigterm")
    target = t.scratch_path("salvaged")
    process = t.spawn(LOCAL, t.build / "wirehare-ctl", "check_store", node.directory,
                      "--salvage", target)
    peak = 0
    while process.popen.poll() is None:
        with open(f"/proc/{process.popen.pid}/statm") as statm:
            peak = max(peak, int(statm.read().split()[1]) * resource.getpagesize())
        time.sleep(0.002)
    equal(process.popen.returncode, SOUND)
    holds(0 < peak < 40 * MIB, "less than 40 MiB", peak)

    new = Node(t, directory=target)
    equal([message.body for message in new.channel().drain("large")], [b"before", large, b"after"])
    new.perf("-u", "many", "-f", "persistent", "-s", KIB, "-C", 60_000, "--only", "consume")
    new.broker.await_counts("many", 0, 0)


@case
def salvage_that_runs_out_of_space_leaves_no_usable_store(t):
    target = t.file_system("tmpfs", "size=256k")
    node = small_node(t, "work")
    node.store("work", [bytes(MIB)])
    node.stop("sigterm")
    refuses(t, 74, "incomplete", node.directory, "--salvage", target)
    equal(check(t, target, DAMAGED)["damage"][0]["file"], "checkpoint")


@case
def refusals_say_why(t):
    node = small_node(t, "work")
    refuses(t, 75, "in use by a broker", node.directory)
    node.stop("sigterm")
    before, other = snapshot(node.directory), t.scratch_path("other")
    refuses(t, 64, "one directory")
    refuses(t, 66, "No such file", other)
    other.mkdir()
    refuses(t, 66, "no store", other)
    (other / "precious").touch()
    refuses(t, 73, "not empty", node.directory, "--salvage", other)
    refuses(t, 73, "cannot create", node.directory, "--salvage", other / "a" / "b")
    for target in (node.directory, node.directory / "below"):
        refuses(t, 73, "within", node.directory, "--salvage", target)
    holds(snapshot(node.directory) == before, "the same files", node.segments())
    equal([path.name for path in other.iterdir()], ["precious"])


@case
def newer_format_is_refused(t):
    node = small_node(t)
    node.stop("sigterm")
    set_format_version(node.directory, 1000)
    target = t.scratch_path("salvaged")
    refuses(t, 69, "version 1000", node.directory, "--salvage", target)
    equal(target.exists(), False)


@case
def file_that_may_not_be_read_is_not_called_damaged(t):
    require_root("to be another user")
    node = small_node(t)
    node.stop("sigterm")
    program = shutil.copy(t.build / "wirehare-ctl", t.scratch)
    for directory in (t.scratch, node.directory):
        directory.chmod(0o755)
    result = LOCAL.attempt(program, "check_store", node.directory, user=65534)
    holds(result.returncode == 77 and "no permission" in result.stderr, "status 77", result)


@case
def directory_of_a_clusters_node_is_named(t):
    node = small_node(t, "q")
    node.stop("sigkill")
    directory = node.directory
    equal("member" in check(t, directory, SOUND), False)
    (directory / "checkpoint.new").unlink(missing_ok=True)
    (directory / "member.new").write_bytes(b"half")
    for is_joining in (False, True):
        write_member(directory, "b", 7, is_joining)
        equal(check(t, directory, SOUND)["member"],
              {"node": "b", "epoch": 7, "joining": is_joining})
        text = run(t, directory).stdout
        equal(("node 'b'" in text, "partial" in text), (True, is_joining))

    corrupt(directory / "member", b"whmember")
    report, salvaged = salvage(t, node, DAMAGED)
    equal((report["sound"], [row["file"] for row in report["damage"]]), (False, ["member"]))
    equal(salvaged.broker.rows("list_queues", "name"), [{"name": "q"}])

    empty = t.scratch_path("empty")
    empty.mkdir()
    write_member(empty, "c", 0, True)
    refuses(t, 66, "node 'c', which has not copied", empty)
