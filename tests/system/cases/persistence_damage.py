"""Files that a power cut has torn, or that the disk has damaged."""

import re

from checks import equal, holds
from fixture import KIB, MIB, wait_for
from harness import case, numbered
from node import Node, start_fails

BLOCK_ALIGNMENT = 4 * KIB


def find(node, marker):
    """The only WAL segment that has these bytes, and their offset."""
    locations = [(path, offset) for path in node.segments()
                 if (offset := path.read_bytes().find(marker)) >= 0]
    equal(len(locations), 1)
    return locations[0]


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def flip(path, offset):
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ 1]))


def crash_after_storing(node, *batches):
    """Restores the earlier checkpoint afterwards, so that all batches are in the WAL's tail."""
    path = node.directory / "checkpoint"
    node.channel().declare("work", durable=True)
    checkpoint = path.read_bytes()
    for bodies in batches:
        node.store("work", bodies)
    node.stop("sigkill")
    path.write_bytes(checkpoint)


def check_location(text, path, offset, slack):
    """The text may name the start of the record or block, up to `slack` bytes before `offset`."""
    found = re.search(rf"{path.name}\b.*?offset (\d+)", text)
    holds(found and offset - slack <= int(found[1]) <= offset, f"{path.name} and offset {offset}",
          text)


@case(tear=["end", "middle", "head", "truncated"])
def torn_tail_is_dropped(t, tear):
    node = Node(t)
    crash_after_storing(node, numbered(100), [b"<torn>" + b"x" * 20_000])
    path, offset = find(node, b"<torn>")
    block = offset - offset % BLOCK_ALIGNMENT
    if tear == "truncated":
        path.write_bytes(path.read_bytes()[:offset + 5000])
    else:
        start, size = {"end": (2, 8), "middle": (2, 1), "head": (0, 1)}[tear]
        overwrite(path, block + start * BLOCK_ALIGNMENT, bytes(size * BLOCK_ALIGNMENT))

    node.start()
    node.store("work", ["next"])
    equal(node.restart("sigkill").contents("work"), [*numbered(100), "next"])


@case
def damage_before_the_end_of_the_wal_refuses_the_start(t):
    node = Node(t)
    crash_after_storing(node, ["first"], ["<damaged>"], ["later"], ["last"])
    path, offset = find(node, b"<damaged>")
    flip(path, offset)
    check_location(start_fails(t, node.directory, "check_store"), path, offset, BLOCK_ALIGNMENT)

    flip(path, offset)
    node.start()
    equal(node.channel().contents("work"), ["first", "<damaged>", "later", "last"])


@case
def damaged_checkpoint_refuses_the_start(t):
    node = Node(t)
    node.channel().declare("work", durable=True)
    node.stop("sigterm")
    path = node.directory / "checkpoint"
    flip(path, 80)
    check_location(start_fails(t, node.directory, "check_store"), path, 80, 80)


@case
def wal_that_is_cut_short_after_a_clean_stop_is_reported(t):
    node = Node(t)
    node.channel().declare("work", durable=True)
    first = (node.directory / "checkpoint").read_bytes()
    wait_for("a checkpoint", lambda: (node.directory / "checkpoint").read_bytes() != first)
    node.store("work", ["<cut>"])
    node.stop("sigterm")
    path, offset = find(node, b"<cut>")
    path.write_bytes(path.read_bytes()[:offset - offset % BLOCK_ALIGNMENT])
    node.start()
    equal(node.channel().ready("work"), 1)
    node.channel().consume("work")
    node.broker.process.await_word("damaged")


@case
def missing_segment_refuses_the_start(t):
    node = Node(t)
    node.channel().declare("work", durable=True)
    node.store("work", ["<lost>"])
    node.stop("sigterm")
    path, _ = find(node, b"<lost>")
    path.unlink()
    start_fails(t, node.directory, path.name)


@case
def damage_in_an_old_segment_stops_its_queue_there(t):
    node = Node(t)
    channel = node.channel()
    for queue in ("work", "other"):
        channel.declare(queue, durable=True)
    bodies = [f"<{number}>".ljust(KIB) for number in range(2000)]
    for at in range(0, len(bodies), 500):
        node.store("work", bodies[at:at + 500])
    node.store("other", numbered(10))
    node.perf("-u", "later", "-f", "persistent", "-s", 64 * KIB, "-C", 2500, "-c", 100,
              "--only", "publish")
    node.stop("sigterm")
    path, offset = find(node, b"<1200>")
    flip(path, offset + 100)

    node.start()
    channel = node.channel()
    channel.consume("work")
    node.broker.process.await_text(path.name)
    check_location(node.broker.process.log(), path, offset + 100, MIB)
    holds(node.broker.status()["disk_damage"], "damage in the status", node.broker.status())
    delivered = [message.text for message in channel.deliveries(1000)]
    equal(channel.contents("other"), numbered(10))

    def in_flight():
        channel.connection.listen(0.2)
        return node.broker.counts("work")[0] - len(delivered) - len(channel.inbox)

    wait_for("deliveries in flight", in_flight, 0)
    delivered += [message.text for message in channel.inbox]
    holds(len(delivered) <= 1200, "nothing from the damage on", len(delivered))
    equal(delivered, bodies[:len(delivered)])
    equal(node.broker.counts("work"), (len(delivered), len(bodies) - len(delivered)))
