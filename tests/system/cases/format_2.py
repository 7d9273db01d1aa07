"""The data directory in tests/fixtures that has all that format 2 adds."""

import json

from checks import equal, includes
from delivering import column, count_of, header
from harness import case, texts
from rig import LOCAL
from stored import Site, format_versions, unpack_fixture


@case(way=["at_once", "after_a_salvage"])
def is_served_whole(t, way):
    directory = unpack_fixture(t, 2)
    equal(format_versions(directory), {2})
    if way == "after_a_salvage":
        source, directory = directory, t.scratch_path("salvaged")
        LOCAL.run(t.build / "wirehare-ctl", "check_store", source, "--salvage", directory)
    site = Site(t, directory=directory)
    broker, channel = site.broker, site.channel()
    includes(broker.rows("list_topic_permissions")[0], {"user": "ann", "write": "^ann\\."})
    equal(column(broker, "ranked", "effective_policy_definition"), {"max-length": 100})
    limits = broker.ctl("list_user_limits", "--user", "ann", "--formatter", "json")
    equal(json.loads(limits), {"max-channels": 3})

    equal([(each.text, count_of(each)) for each in channel.drain("ranked")],
          [("high", None), ("normal", None), ("requeued", 1)])
    equal(column(broker, "careful", "messages_dlx"), 2)
    channel.declare("dead")
    channel.bind("dead", "amq.direct", "hidden")
    channel.await_ready("dead", 2)
    letters = channel.drain("dead")
    equal((texts(letters), header(letters[0], "BCC")), (["0", "1"], None))
