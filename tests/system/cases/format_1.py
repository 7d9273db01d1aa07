"""The frozen store tests/data/format-1.tar.xz, which every version must open, and its contents."""

import json
import time

from checks import equal, has, includes
from fixture import LOCAL
from harness import case, numbered, redelivered, texts
from node import Node, format_versions, unpack_frozen_store

# The longest TTL that the broker accepts. The message that has it expires on 22 December 2036.
DECADE_MS = 315_360_000_000
DECADE_ENDS = 2_113_516_800

EXCHANGES = [  # name, type, auto_delete, internal, arguments
    ("dead", "direct", False, False, {}),
    ("events", "topic", False, False, {"alternate-exchange": "unrouted"}),
    ("matched", "headers", True, True, {}),
    ("unrouted", "fanout", False, False, {}),
]
QUEUES = {  # auto_delete, arguments
    "expired": (False, {}),
    "expiring": (False, {}),
    "large": (False, {}),
    "limited": (False, {"x-max-length": 3, "x-dead-letter-exchange": "dead",
                        "x-dead-letter-routing-key": "over"}),
    "overflow": (False, {"x-queue-type": "quorum"}),
    "partly": (False, {}),
    "properties": (False, {}),
    "ranked": (False, {"x-max-priority": 5}),
    "routed": (True, {"x-message-ttl": 60_000}),
    "taken": (False, {}),
    "work": (False, {}),
}
BINDINGS = [  # source, destination, its kind, key, arguments
    ("amq.direct", "routed", "queue", "direct", {}),
    ("dead", "overflow", "queue", "over", {}),
    ("events", "matched", "exchange", "match.*", {}),
    ("events", "work", "queue", "work.#", {}),
    ("matched", "routed", "queue", "", {"x-match": "all", "colour": "red"}),
    ("unrouted", "routed", "queue", "", {}),
]
PROPERTIES = {
    "content_type": "text/plain", "content_encoding": "utf-8",
    "headers": {"text": "é", "number": -7, "table": {"list": [True, "x"]}},
    "delivery_mode": 2, "priority": 4, "correlation_id": "c", "reply_to": "r", "message_id": "m",
    "timestamp": 1_700_000_000, "type": "t", "user_id": "guest", "app_id": "a",
}
LARGE = bytes(range(251)) * 3600


def listed(node, listing, *columns):
    """A listing without the default exchange's bindings, and without the predeclared exchanges."""
    rows = [tuple(row[column] for column in columns) for row in node.broker.rows(listing, *columns)]
    return sorted((row for row in rows if row[0] and not (listing == "list_exchanges"
                                                          and row[0].startswith("amq."))), key=str)


def check_topology(node):
    equal(listed(node, "list_exchanges", "name", "type", "auto_delete", "internal", "arguments"),
          EXCHANGES)
    equal(listed(node, "list_queues", "name", "durable", "auto_delete", "arguments"),
          sorted((name, True, *rest) for name, rest in {**QUEUES, "late": (False, {})}.items()))
    equal(listed(node, "list_bindings", "source_name", "destination_name", "destination_kind",
                 "routing_key", "arguments"), BINDINGS)
    channel = node.channel()
    channel.publish("direct", "direct", "amq.direct")
    channel.publish("match.x", "matched", "events", headers={"colour": "red"})
    channel.publish("other", "unrouted", "events")
    equal(channel.contents("routed"), ["direct", "matched", "unrouted"])


def check_queue(channel, queue, again, fresh):
    """The queue must hold the bodies in `again`, flagged as redelivered, then those in `fresh`."""
    messages = channel.drain(queue)
    equal(texts(messages), again + fresh)
    equal(redelivered(messages), [True] * len(again) + [False] * len(fresh))
    return messages


def check_messages(channel):
    work = check_queue(channel, "work", [f"old {number}" for number in range(0, 70, 10)],
                       [*(f"old {number}" for number in range(70, 100)), "new 0", "new 1"])
    has(work[0], exchange="events", routing_key="work.old")
    has(work[-1], exchange="events", routing_key="work.new")
    check_queue(channel, "partly", ["3", "64", "79"], numbered(80, 100))
    check_queue(channel, "taken", numbered(1, 4), [])
    check_queue(channel, "ranked", [], ["1 at 5", "3 at 5", "4 at 3", "0 at 1", "2 at 0"])
    check_queue(channel, "late", [], ["after the checkpoint"])
    check_queue(channel, "limited", [], numbered(2, 5))
    for dead_letter in check_queue(channel, "overflow", [], numbered(2)):
        (death,) = dead_letter.properties["headers"]["x-death"]
        includes(death, {"queue": "limited", "reason": "maxlen"})
    full, bare = check_queue(channel, "properties", [], ["all", ""])
    equal([full.properties, bare.properties], [PROPERTIES, {"delivery_mode": 2}])
    equal([message.body for message in channel.drain("large")], [LARGE])
    check_queue(channel, "expired", [], ["no deadline"])
    if time.time() < DECADE_ENDS:
        (message,) = check_queue(channel, "expiring", [], ["decade"])
        equal(message.properties["expiration"], str(DECADE_MS))


def check_store(t, directory, *args):
    return json.loads(LOCAL.run(t.build / "wirehare-ctl", "check_store", directory,
                                "--formatter", "json", *args))


@case(way=["at_once", "after_a_restart", "after_a_salvage"])
def is_served_whole(t, way):
    directory = unpack_frozen_store(t, 1)
    if way == "after_a_salvage":
        source, directory = directory, t.scratch_path("salvaged")
        check_store(t, source, "--salvage", directory)
    node = Node(t, directory=directory)
    if way == "after_a_restart":
        node.restart("sigterm")
    check_topology(node)
    check_messages(node.channel())


@case
def is_found_sound(t):
    includes(check_store(t, unpack_frozen_store(t, 1)),
             {"sound": True, "torn_tail": False, "exchanges": 4, "bindings": 6, "messages": 82,
              "lost": 0})


@case
def says_format_3_once_it_has_been_used(t):
    """Release 0.1 would misread this store now. A block with a newer version makes it refuse."""
    directory = unpack_frozen_store(t, 1)
    equal(format_versions(directory), {1})
    node = Node(t, directory=directory)
    node.channel().declare("new", durable=True)
    node.stop("sigkill")
    equal(max(format_versions(directory)), 3)
