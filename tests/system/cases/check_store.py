"""wirehare-ctl check_store, on stores that a real broker wrote and then serves."""

import json
import os
import resource
import shutil
import time

from checks import equal, holds, includes
from harness import case, numbered, redelivered, texts
from rig import LOCAL, require_root
from stored import ENDINGS, KIB, MIB, Site, set_format_version

SOUND, DAMAGED = 0, 65


def run(t, *words, **options):
    return LOCAL.attempt(t.build / "wirehare-ctl", "check_store", *words, **options)


def snapshot(directory):
    return {path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in directory.iterdir()}


def check(t, directory, status, *words):
    """Returns the report. Nothing in the directory may change."""
    before = snapshot(directory)
    result = run(t, directory, "--formatter", "json", *words)
    equal((result.returncode, result.stderr), (status, ""))
    holds(snapshot(directory) == before, "the same files", sorted(directory.iterdir()))
    return json.loads(result.stdout)


def salvage(t, site, status):
    """Returns the report, and a broker on the new store."""
    target = t.scratch_path("salvaged")
    report = check(t, site.directory, status, "--salvage", target)
    includes(check(t, target, SOUND), {"messages": report["messages"], "lost": 0})
    return report, Site(t, directory=target)


def refuses(t, status, mention, *words, **options):
    result = run(t, *words, **options)
    holds(result.returncode == status and mention in result.stderr and not result.stdout,
          f"status {status} and a mention of {mention!r}", result)


def small_site(t, *queues):
    """Its log files are of 4 MiB."""
    site = Site(t, "--memory", "64M")
    for queue in queues:
        site.channel().declare(queue, durable=True)
    return site


def spoil(path, marker):
    """Flips a bit of the marker, and returns its offset, or -1."""
    data = bytearray(path.read_bytes())
    if (offset := data.find(marker)) >= 0:
        data[offset] ^= 1
        path.write_bytes(data)
    return offset


def spoil_log(site, marker):
    (place,) = [(path.name, at) for path in site.logs() if (at := spoil(path, marker)) >= 0]
    return place


@case(how=ENDINGS)
def sound_store_is_summed_up_and_copied_whole(t, how):
    site = small_site(t, "work", "brief")
    channel = site.channel()
    channel.declare("ranked", {"x-max-priority": 9}, durable=True)
    channel.declare("passing")
    channel.call("exchange.declare", exchange="events", type="topic", durable=True)
    channel.bind("work", "events", "a.*")
    site.store("work", numbered(10), headers={"k": 1})
    site.store("work", ["transient"], delivery_mode=1)
    site.store("passing", ["in a transient queue"])
    channel.ack(channel.hold("work", 3)[1].delivery_tag)
    site.broker.await_counts("work", unacknowledged=2, ready=8)
    for priority in (1, 9, 5):
        site.store("ranked", [str(priority)], priority=priority)
    site.store("brief", ["expires"], expiration="400")
    expiry = time.monotonic() + 0.4
    site.store("brief", ["lasts"], expiration="600000")
    site.end(how)

    report, new = salvage(t, site, SOUND)
    includes(report, {"sound": True, "torn_tail": False, "exchanges": 1, "bindings": 1, "lost": 0,
                      "damage": [], "dropped": []})
    marked = 2 if how == "sigterm" else 9
    equal([row["name"] for row in report["queues"]], ["work", "brief", "ranked"])
    includes(report["queues"][0], {"messages": 9, "message_bytes": 9, "redelivered": marked})
    channel = new.channel()
    channel.publish("a.b", "routed", "events")
    work = channel.drain("work")
    equal(texts(work), ["0", *numbered(2, 10), "routed"])
    equal(redelivered(work), [True] * marked + [False] * (10 - marked))
    equal(work[0].properties, {"headers": {"k": 1}, "delivery_mode": 2})
    equal(channel.contents("ranked"), ["9", "5", "1"])
    time.sleep(max(0, expiry - time.monotonic()))
    equal(channel.contents("brief"), ["lasts"])


@case
def names_stay_text(t):
    site = small_site(t, "a\tb\x1b[2J\x9b")
    site.store("a\tb\x1b[2J\x9b", ["<spoiled>"])
    site.end("sigterm")
    file, _ = spoil_log(site, b"<spoiled>")
    result = run(t, site.directory)
    lines = result.stdout.splitlines()
    equal(result.returncode, DAMAGED)
    equal(lines[:2], ["name\tmessages\tmessage_bytes\tredelivered\tlost",
                      "a\\tb\\u001b[2J\\u009b\t0\t0\t0\t1"])
    holds(lines[2].startswith(f"damage: {file} at offset ") and "--salvage" in lines[-1]
          and "'a\\tb\\u001b[2J\\u009b' up to 1 " in lines[3], "the damage and its cost", lines)


@case
def torn_tail_is_mentioned_and_is_no_damage(t):
    site = small_site(t, "work")
    early = (site.directory / "checkpoint").read_bytes()
    for body in ("kept", "<torn>"):
        site.store("work", [body])
    site.end("sigkill")
    (site.directory / "checkpoint").write_bytes(early)
    spoil_log(site, b"<torn>")
    includes(check(t, site.directory, SOUND), {"sound": True, "torn_tail": True, "messages": 1})
    text = run(t, site.directory).stdout
    holds("torn" in text, "a mention", text)


@case(where=["before_checkpoint", "after_checkpoint"])
def damaged_record_costs_only_its_messages(t, where):
    site = small_site(t, "work", "other")
    early = (site.directory / "checkpoint").read_bytes()
    for queue, body in (("work", "first"), ("work", "<spoiled>"), ("other", "1"), ("work", "last")):
        site.store(queue, [body])
    site.end("sigterm")
    if where == "after_checkpoint":
        (site.directory / "checkpoint").write_bytes(early)
    file, offset = spoil_log(site, b"<spoiled>")

    report, new = salvage(t, site, DAMAGED)
    (damage,) = report["damage"]
    includes(damage, {"file": file, "costs": [{"queue": "work", "messages_max": 1}]})
    holds(offset - 100 < damage["offset"] < offset, f"the record at {offset}", damage)
    includes(report, {"sound": False, "rebuilt": where == "after_checkpoint", "messages": 3,
                      "lost": 1})
    new.store("work", ["new"])
    channel = new.restart("sigkill")
    equal([channel.contents("work"), channel.contents("other")], [["first", "last", "new"], ["1"]])


@case(checkpoint=["missing", "damaged"])
def log_stands_in_for_the_checkpoint(t, checkpoint):
    site = small_site(t, "work", "deleted")
    channel = site.channel()
    channel.bind("work", "amq.fanout")
    site.store("work", numbered(5))
    site.store("deleted", numbered(5))
    channel.delete("deleted")
    channel.get("work")
    site.end("sigterm")
    if checkpoint == "missing":
        (site.directory / "checkpoint").unlink()
    else:
        spoil(site.directory / "checkpoint", b"wirehare")

    report, new = salvage(t, site, DAMAGED)
    equal([(damage["file"], damage["offset"]) for damage in report["damage"]], [("checkpoint", 0)])
    equal(new.names("list_queues"), ["work"])
    channel = new.channel()
    channel.publish("", "routed", "amq.fanout")
    equal(channel.contents("work"), [*numbered(1, 5), "routed"])


@case
def messages_of_a_lost_queue_get_another(t):
    site = small_site(t)
    channel = site.channel()
    channel.declare("ranked", {"x-max-priority": 9, "marker": "<spoiled>"}, durable=True)
    channel.bind("ranked", "amq.fanout")
    for priority in (1, 7):
        site.store("ranked", [str(priority)], priority=priority)
    site.end("sigterm")
    spoil_log(site, b"<spoiled>")
    (site.directory / "checkpoint").unlink()

    report, new = salvage(t, site, DAMAGED)
    (queue,), (binding,) = report["queues"], report["dropped"]
    holds(queue["name"].startswith("salvaged-") and queue["definition_lost"], "a stand-in", queue)
    includes(binding, {"kind": "binding", "source": "amq.fanout", "destination": "ranked"})
    equal(new.restart("sigterm").contents(queue["name"]), ["7", "1"])


@case
def salvage_needs_less_memory_than_the_store_has_bytes(t):
    site = small_site(t, "large")
    large = os.urandom(3 * MIB)
    site.store("large", [b"before", large, b"after"])
    site.perf("-u", "many", "-f", "persistent", "-s", KIB, "-C", 60_000, "-c", 2000,
              "--only", "publish")
    site.end("sigterm")
    target = t.scratch_path("salvaged")
    process = t.spawn(LOCAL, t.build / "wirehare-ctl", "check_store", site.directory,
                      "--salvage", target)
    peak = 0
    while process.popen.poll() is None:
        with open(f"/proc/{process.popen.pid}/statm") as statm:
            peak = max(peak, int(statm.read().split()[1]) * resource.getpagesize())
        time.sleep(0.002)
    equal(process.popen.returncode, SOUND)
    holds(0 < peak < 40 * MIB, "less than 40 MiB", peak)

    new = Site(t, directory=target)
    equal([message.body for message in new.channel().drain("large")], [b"before", large, b"after"])
    new.perf("-u", "many", "-f", "persistent", "-s", KIB, "-C", 60_000, "--only", "consume")
    new.broker.await_counts("many", 0, 0)


@case
def salvage_that_runs_out_of_space_leaves_no_usable_store(t):
    target = t.file_system("tmpfs", "size=256k")
    site = small_site(t, "work")
    site.store("work", [bytes(MIB)])
    site.end("sigterm")
    refuses(t, 74, "incomplete", site.directory, "--salvage", target)
    equal(check(t, target, DAMAGED)["damage"][0]["file"], "checkpoint")


@case
def refusals_say_why(t):
    site = small_site(t, "work")
    refuses(t, 75, "in use by a broker", site.directory)
    site.end("sigterm")
    before, other = snapshot(site.directory), t.scratch_path("other")
    refuses(t, 64, "one directory")
    refuses(t, 66, "No such file", other)
    other.mkdir()
    refuses(t, 66, "no store", other)
    (other / "precious").touch()
    refuses(t, 73, "not empty", site.directory, "--salvage", other)
    refuses(t, 73, "cannot create", site.directory, "--salvage", other / "a" / "b")
    for target in (site.directory, site.directory / "below"):
        refuses(t, 73, "within", site.directory, "--salvage", target)
    holds(snapshot(site.directory) == before, "the same files", site.logs())
    equal([path.name for path in other.iterdir()], ["precious"])


@case
def newer_format_is_refused(t):
    site = small_site(t)
    site.end("sigterm")
    set_format_version(site.directory, 1000)
    target = t.scratch_path("salvaged")
    refuses(t, 69, "version 1000", site.directory, "--salvage", target)
    equal(target.exists(), False)


@case
def file_that_may_not_be_read_is_not_called_damaged(t):
    require_root("to be another user")
    site = small_site(t)
    site.end("sigterm")
    program = shutil.copy(t.build / "wirehare-ctl", t.scratch)
    for directory in (t.scratch, site.directory):
        directory.chmod(0o755)
    result = LOCAL.attempt(program, "check_store", site.directory, user=65534)
    holds(result.returncode == 77 and "no permission" in result.stderr, "status 77", result)
