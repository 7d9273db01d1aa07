"""The frozen stores of format 3 in tests/data."""

from checks import equal, holds
from fixture import LOCAL
from harness import case
from node import Node, format_versions, unpack_frozen_store
from stream_helpers import entries, in_order, read, take


@case(way=["at_once", "after_a_salvage"])
def is_served_whole(t, way):
    directory = unpack_frozen_store(t, 3)
    equal(format_versions(directory), {3})
    if way == "after_a_salvage":
        source, directory = directory, t.scratch_path("salvaged")
        LOCAL.run(t.build / "wirehare-ctl", "check_store", source, "--salvage", directory)
    channel = Node(t, directory=directory).channel()
    equal(channel.contents("work"), ["before the checkpoint", "after the checkpoint"])
    equal(channel.ready("junk"), 0)


@case
def streams_positions_and_ids_open(t):
    node = Node(t, "--memory", "16M", directory=unpack_frozen_store(t, "3-streams"))
    channel = node.channel()
    equal(channel.contents("odd"), ["kept"])
    for body in ("before", "after", "new"):
        node.store("once", [body], message_id=body)
    equal(channel.contents("once"), ["after", "new"])
    node.store("log", ["2010"])
    equal(entries(take(read(node.channel(), name="worker"), 511)), in_order(1500, 2011))
    first = read(channel).delivery()
    holds(500 < first.headers["x-stream-offset"] < 1000, "what retention has left", first)
