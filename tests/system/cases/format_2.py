"""The frozen store tests/data/format-2.tar.xz, which has everything that format 2 adds."""

import json

from checks import equal, includes
from delivery_helpers import delivery_count, header, queue_stat
from fixture import LOCAL
from harness import case, texts
from node import Node, format_versions, unpack_frozen_store


@case(way=["at_once", "after_a_salvage", "rebuilt_by_a_salvage"])
def is_served_whole(t, way):
    directory = unpack_frozen_store(t, 2)
    equal(format_versions(directory), {2})
    if way != "at_once":
        source, directory = directory, t.scratch_path("salvaged")
        salvage = t.build / "wirehare-ctl", "check_store", source, "--salvage", directory
    if way == "after_a_salvage":
        LOCAL.run(*salvage)
    elif way == "rebuilt_by_a_salvage":
        (source / "checkpoint").unlink()
        LOCAL.attempt(*salvage)
    node = Node(t, directory=directory)
    broker, channel = node.broker, node.channel()
    includes(broker.rows("list_topic_permissions")[0], {"user": "ann", "write": "^ann\\."})
    equal(queue_stat(broker, "ranked", "effective_policy_definition"), {"max-length": 100})
    limits = broker.ctl("list_user_limits", "--user", "ann", "--formatter", "json")
    equal(json.loads(limits), {"max-channels": 3})

    equal([(each.text, delivery_count(each)) for each in channel.drain("ranked")],
          [("high", None), ("normal", None), ("requeued", 1)])
    equal(queue_stat(broker, "careful", "messages_dlx"), 2)
    channel.declare("dead")
    channel.bind("dead", "amq.direct", "hidden")
    channel.await_ready("dead", 2)
    dead_letters = channel.drain("dead")
    equal((texts(dead_letters), header(dead_letters[0], "BCC")), (["0", "1"], None))
