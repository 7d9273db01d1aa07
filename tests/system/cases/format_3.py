"""The frozen store tests/data/format-3.tar.xz, whose files have the blocks of earlier segments."""

from checks import equal
from fixture import LOCAL
from harness import case
from node import Node, format_versions, unpack_frozen_store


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
