"""Files that a power cut has torn, or that the disk has damaged."""

import re

from checks import equal, holds
from harness import case, numbered
from rig import wait_for
from stored import KIB, MIB, Site, refusal

BLOCK_ALIGNMENT = 4 * KIB


def find(site, marker):
    """The one log file that has these bytes, and where."""
    places = [(path, offset) for path in site.logs()
              if (offset := path.read_bytes().find(marker)) >= 0]
    equal(len(places), 1)
    return places[0]


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def flip(path, offset):
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ 1]))


def crash_after_storing(site, *batches):
    """All of them are in the log's tail: a checkpoint that it found time for is taken back."""
    path = site.directory / "checkpoint"
    site.channel().declare("work", durable=True)
    checkpoint = path.read_bytes()
    for bodies in batches:
        site.store("work", bodies)
    site.end("sigkill")
    path.write_bytes(checkpoint)


def names_the_place(text, path, offset, slack):
    """It may name the start of the record or block, which is up to `slack` bytes earlier."""
    found = re.search(rf"{path.name}\b.*?offset (\d+)", text)
    holds(found and offset - slack <= int(found[1]) <= offset, f"{path.name} and offset {offset}",
          text)


@case(tear=["end", "middle", "head", "truncated"])
def torn_tail_is_dropped(t, tear):
    site = Site(t)
    crash_after_storing(site, numbered(100), [b"<torn>" + b"x" * 20_000])
    path, offset = find(site, b"<torn>")
    block = offset - offset % BLOCK_ALIGNMENT
    if tear == "truncated":
        path.write_bytes(path.read_bytes()[:offset + 5000])
    else:
        start, size = {"end": (2, 8), "middle": (2, 1), "head": (0, 1)}[tear]
        overwrite(path, block + start * BLOCK_ALIGNMENT, bytes(size * BLOCK_ALIGNMENT))

    site.start()
    site.store("work", ["next"])
    equal(site.restart("sigkill").contents("work"), [*numbered(100), "next"])


@case
def damage_before_the_end_of_the_log_refuses_the_start(t):
    site = Site(t)
    crash_after_storing(site, ["first"], ["<damaged>"], ["later"], ["last"])
    path, offset = find(site, b"<damaged>")
    flip(path, offset)
    names_the_place(refusal(t, site.directory, "check_store"), path, offset, BLOCK_ALIGNMENT)

    flip(path, offset)
    site.start()
    equal(site.channel().contents("work"), ["first", "<damaged>", "later", "last"])


@case
def damaged_checkpoint_refuses_the_start(t):
    site = Site(t)
    site.channel().declare("work", durable=True)
    site.end("sigterm")
    path = site.directory / "checkpoint"
    flip(path, 80)
    names_the_place(refusal(t, site.directory, "check_store"), path, 80, 80)


@case
def log_that_is_cut_short_after_a_clean_stop_is_reported(t):
    site = Site(t)
    site.channel().declare("work", durable=True)
    first = (site.directory / "checkpoint").read_bytes()
    wait_for("a checkpoint", lambda: (site.directory / "checkpoint").read_bytes() != first)
    site.store("work", ["<cut>"])
    site.end("sigterm")
    path, offset = find(site, b"<cut>")
    path.write_bytes(path.read_bytes()[:offset - offset % BLOCK_ALIGNMENT])
    site.start()
    equal(site.channel().ready("work"), 1)
    site.channel().consume("work")
    site.broker.process.await_word("damaged")


@case
def missing_log_file_refuses_the_start(t):
    site = Site(t)
    site.channel().declare("work", durable=True)
    site.store("work", ["<lost>"])
    site.end("sigterm")
    path, _ = find(site, b"<lost>")
    path.unlink()
    refusal(t, site.directory, path.name)


@case
def damage_in_an_old_file_stops_its_queue_there(t):
    site = Site(t)
    channel = site.channel()
    for queue in ("work", "other"):
        channel.declare(queue, durable=True)
    bodies = [f"<{number}>".ljust(KIB) for number in range(2000)]
    for at in range(0, len(bodies), 500):
        site.store("work", bodies[at:at + 500])
    site.store("other", numbered(10))
    site.perf("-u", "later", "-f", "persistent", "-s", 64 * KIB, "-C", 2500, "-c", 100,
              "--only", "publish")
    site.end("sigterm")
    path, offset = find(site, b"<1200>")
    flip(path, offset + 100)

    site.start()
    channel = site.channel()
    channel.consume("work")
    site.broker.process.await_text(path.name)
    names_the_place(site.broker.process.log(), path, offset + 100, MIB)
    holds(site.broker.status()["disk_damage"], "damage in the status", site.broker.status())
    delivered = [message.text for message in channel.deliveries(1000)]
    equal(channel.contents("other"), numbered(10))

    def on_their_way():
        channel.connection.listen(0.2)
        return site.broker.counts("work")[0] - len(delivered) - len(channel.inbox)

    wait_for("deliveries on their way", on_their_way, 0)
    delivered += [message.text for message in channel.inbox]
    holds(len(delivered) <= 1200, "nothing from the damage on", len(delivered))
    equal(delivered, bodies[:len(delivered)])
    equal(site.broker.counts("work"), (len(delivered), len(bodies) - len(delivered)))
