"""Policies, as they are applied to, changed on and removed from live queues and exchanges."""

import json

from admin import (add_vhost, export_definitions, fails, import_definitions, log_in,
                   publish_confirmed, set_operator_policy, set_policy)
from checks import equal, holds, includes
from fixture import BOTH_TRANSPORTS, KIB, MULTICORE, wait_for
from harness import case, numbered
from node import PERSISTENT, STOP_SIGNALS, Node

DEAD = {"dead-letter-exchange": "", "dead-letter-routing-key": "dead"}


def serve_queues(t, *queues, setup=MULTICORE):
    broker = t.serve(setup)
    channel = t.channel(broker)
    for queue in queues:
        channel.declare(queue)
    return broker, channel


def policies(broker, listing="list_queues"):
    return {row["name"]: row["policy"] for row in broker.rows(listing, "name", "policy")}


def first_deaths(channel, count):
    channel.await_ready("dead", count)
    return [(dead_letter.text, dead_letter.properties["headers"]["x-first-death-reason"])
            for dead_letter in channel.drain("dead")]


@case(setup=BOTH_TRANSPORTS)
def length_limit_comes_changes_and_goes(t, setup):
    broker, channel = serve_queues(t, "q", "dead", setup=setup)
    bodies = numbered(10)
    publish_confirmed(channel, "q", bodies[:6])
    set_policy(broker, "p", "^q$", {"max-length": 4, **DEAD})
    equal(first_deaths(channel, 2), [(body, "maxlen") for body in bodies[:2]])
    set_policy(broker, "p", "^q$", {"max-length": 2})
    channel.await_ready("q", 2)
    publish_confirmed(channel, "q", bodies[6:7])
    equal((channel.ready("q"), channel.ready("dead")), (2, 0))
    broker.ctl("clear_policy", "p")
    publish_confirmed(channel, "q", bodies[7:])
    equal(channel.contents("q"), bodies[5:])


@case
def byte_limit_counts_what_was_there_before(t):
    broker, channel = serve_queues(t, "q")
    bodies = [char * size for char, size in zip("abcde", (10, 20_000, 100, 100, 100))]
    publish_confirmed(channel, "q", bodies[:4])
    set_policy(broker, "p", "q", {"max-length-bytes": 250})
    channel.await_ready("q", 2)
    publish_confirmed(channel, "q", bodies[4:])
    equal(channel.contents("q"), bodies[3:])


@case
def byte_limit_counts_what_is_requeued(t):
    broker, channel = serve_queues(t, "q")
    worker = channel.connection.channel()
    publish_confirmed(channel, "q", ["aa", "bb", "cc", "dd"])
    worker.hold("q", 3)
    set_policy(broker, "p", "q", {"max-length-bytes": 4})
    worker.ack(2)
    worker.close()
    channel.await_ready("q", 2)
    publish_confirmed(channel, "q", ["e"])
    equal(channel.contents("q"), ["dd", "e"])


@case
def consumer_timeout_applies_to_new_consumers(t):
    broker, channel = serve_queues(t, "q")
    set_policy(broker, "p", "q", {"consumer-timeout": 50})
    publish_confirmed(channel, "q", ["slow"])
    with channel.fails("PRECONDITION_FAILED"):
        channel.consume("q")
        channel.delivery()
    channel.await_ready("q", 1)


@case
def overflow_refuses_publishes_while_it_lasts(t):
    broker, channel = serve_queues(t, "q", "dead")
    publish_confirmed(channel, "q", numbered(3))
    set_policy(broker, "p", "^q", {"max-length": 2, "overflow": "reject-publish", **DEAD})
    equal(publish_confirmed(channel, "q", ["refused"]), ["nack"])
    set_policy(broker, "p", "^q", {"max-length": 4, "overflow": "reject-publish-dlx", **DEAD})
    equal(publish_confirmed(channel, "q", ["fits", "too many"]), ["ack", "nack"])
    equal(first_deaths(channel, 1), [("too many", "maxlen")])
    broker.ctl("clear_policy", "p")
    equal(publish_confirmed(channel, "q", ["free"]), ["ack"])
    equal(channel.contents("q"), [*numbered(3), "fits", "free"])


@case
def ttl_is_fixed_when_a_message_is_published(t):
    broker, channel = serve_queues(t, "q", "dead", "clock")
    publish_confirmed(channel, "q", ["older"])
    set_policy(broker, "p", "^(q|clock)$", {"message-ttl": 1, **DEAD})
    publish_confirmed(channel, "q", ["expiring"])
    equal(first_deaths(channel, 1), [("expiring", "expired")])
    equal(channel.get("q").text, "older")
    set_policy(broker, "p", "^clock$", {"message-ttl": 1, **DEAD})
    publish_confirmed(channel, "q", ["spared"])
    publish_confirmed(channel, "clock", ["tock"])
    equal(first_deaths(channel, 1), [("tock", "expired")])
    equal(channel.contents("q"), ["spared"])


@case
def dead_lettering_follows_the_current_policy(t):
    broker, channel = serve_queues(t, "q", "dead")
    publish_confirmed(channel, "q", ["first", "second", "third", "fourth"])
    channel.consume("q")
    tags = [delivery.delivery_tag for delivery in channel.deliveries(4)]
    set_policy(broker, "p", "^q$", DEAD)
    channel.reject(tags[0], requeue=False)
    equal(first_deaths(channel, 1), [("first", "rejected")])
    channel.bind("dead", "amq.direct", "q")
    set_policy(broker, "p", "^q$", {"dead-letter-exchange": "amq.direct"})
    channel.reject(tags[1], requeue=False)
    equal(first_deaths(channel, 1), [("second", "rejected")])
    broker.ctl("clear_policy", "p")
    channel.reject(tags[2], requeue=False)
    channel.ready("q")
    set_policy(broker, "p", "^q$", DEAD)
    channel.reject(tags[3], requeue=False)
    equal(first_deaths(channel, 1), [("fourth", "rejected")])


@case
def expiry_takes_only_unused_queues(t):
    broker, channel = serve_queues(t, "idle", "used", "exempt")
    tag = channel.consume("used")
    set_policy(broker, "p", "idle|used", {"expires": 50})
    wait_for("the queues", lambda: sorted(policies(broker)), ["exempt", "used"])
    channel.cancel(tag)
    wait_for("the queues", lambda: sorted(policies(broker)), ["exempt"])
    tag = channel.consume("exempt")
    set_policy(broker, "p", ".", {"expires": 50})
    set_policy(broker, "p", "later", {"expires": 100})
    channel.cancel(tag)
    channel.declare("later")
    wait_for("the queues", lambda: policies(broker), {"exempt": ""})


@case
def alternate_exchange_comes_and_goes(t):
    broker, channel = serve_queues(t, "first", "second")
    for name in ("first", "second"):
        channel.call("exchange.declare", exchange=name, type="fanout")
        channel.bind(name, name)
    channel.call("exchange.declare", exchange="x", type="direct")
    channel.call("exchange.declare", exchange="x.own", type="direct",
                 arguments={"alternate-exchange": "second"})
    # One channel repeats the same publish throughout, so its cached route has to be invalidated.
    for alternate in (None, "first", "second", None):
        if alternate:
            set_policy(broker, "p", "^x", {"alternate-exchange": alternate})
        channel.publish("k", "stray", exchange="x", mandatory=True)
        if alternate:
            channel.await_ready(alternate, 1)
            equal(channel.contents(alternate), ["stray"])
        else:
            channel.receive("basic.return")
        if alternate == "second":
            broker.ctl("clear_policy", "p")
    set_policy(broker, "p", "^x|^amq.direct$", {"alternate-exchange": "first"})
    for exchange in ("x.own", "amq.direct"):
        publish_confirmed(channel, "k", [exchange], exchange=exchange)
    equal((channel.contents("first"), channel.contents("second")), (["amq.direct"], ["x.own"]))


@case
def one_policy_applies_by_priority_kind_and_vhost(t):
    broker, channel = serve_queues(t, "a.classic", "b")
    channel.declare("a.quorum", {"x-queue-type": "quorum"}, durable=True)
    channel.call("exchange.declare", exchange="a.x", type="direct")
    add_vhost(broker, "other")
    log_in(t, broker, vhost="other").channel().declare("a.classic")
    steps = [("low", -1, "all", ["low", "low", "low"]),
             ("queues", 1, "queues", ["queues", "queues", "low"]),
             ("weak", 0, "classic_queues", ["queues", "queues", "low"]),
             ("quorum", 2, "quorum_queues", ["queues", "quorum", "low"]),
             ("exchanges", 9, "exchanges", ["queues", "quorum", "exchanges"]),
             ("queues", -2, "queues", ["weak", "quorum", "exchanges"])]
    for name, priority, kind, expected in steps:
        set_policy(broker, name, r"^a\.", {"max-length": priority + 5}, f"--priority={priority}",
                   "--apply-to", kind)
        chosen = {**policies(broker), **policies(broker, "list_exchanges")}
        equal([chosen[name] for name in ("a.classic", "a.quorum", "a.x", "b")], [*expected, ""])
    publish_confirmed(channel, "a.classic", numbered(9))
    equal(channel.ready("a.classic"), 5)
    broker.ctl("clear_policy", "weak")
    channel.await_ready("a.classic", 4)
    channel.declare("a.later")
    includes(policies(broker), {"a.classic": "low", "a.later": "low"})
    equal(broker.rows("list_queues", "-p", "other", "policy"), [{"policy": ""}])


@case
def lower_limit_prevails_and_otherwise_the_argument(t):
    broker, channel = serve_queues(t, "dead", "own")
    channel.declare("q.lower", {"x-max-length": 1})
    channel.declare("q.higher", {"x-max-length": 3})
    own = {"x-overflow": "drop-head", "x-dead-letter-exchange": "",
           "x-dead-letter-routing-key": "own"}
    channel.declare("q.own", own)
    set_policy(broker, "p", "^q", {"max-length": 2, "overflow": "reject-publish", **DEAD})
    equal([publish_confirmed(channel, queue, numbered(4)).count("ack")
           for queue in ("q.lower", "q.higher", "q.own")], [1, 2, 4])
    channel.await_ready("own", 2)
    channel.declare("q.own", own)
    broker.ctl("clear_policy", "p")
    publish_confirmed(channel, "q.higher", numbered(4))
    equal((channel.ready("q.higher"), channel.ready("dead")), (3, 0))


@case
def priority_queue_keeps_its_order_under_a_policy(t):
    broker, channel = serve_queues(t)
    channel.declare("q", {"x-max-priority": 5})
    for priority in (1, 5):
        publish_confirmed(channel, "q", [str(priority)], priority=priority)
    set_policy(broker, "p", "q", {"max-length": 9})
    publish_confirmed(channel, "q", ["3"], priority=3)
    broker.ctl("clear_policy", "p")
    publish_confirmed(channel, "q", ["4"], priority=4)
    equal(channel.contents("q"), ["5", "4", "3", "1"])


@case
def policies_that_come_and_go_lose_nothing_under_load(t):
    broker, _ = serve_queues(t, "flow")
    load = t.spawn(broker.client, t.build / "wirehare-perf", "--sleep", "-u", "flow", "-z", 1,
                   "-c", 500, "-q", 100, "--uri", broker.uri())
    while load.popen.poll() is None:
        set_policy(broker, "p", "flow", {"message-ttl": 3_600_000, "max-length": 10**9})
        broker.ctl("clear_policy", "p")
    holds(load.popen.returncode == 0, "every message, in order", load.log())


@case(flag=["persistent", "transient"])
def limit_trims_a_queue_that_is_paged_out(t, flag):
    node, count = Node(t, "--memory", "32M", setup=MULTICORE), 48 * KIB
    args = ["-u", "deep", "-s", KIB, "-C", count, "-c", 2000, "--only", "publish"]
    node.perf(*args, *(["-f", flag] if flag == "persistent" else []))
    channel = node.channel()
    channel.declare("dead", durable=True)
    publish_confirmed(channel, "deep", ["last"], **PERSISTENT)
    set_policy(node.broker, "p", "deep", {"max-length": count - 99, **DEAD})
    node.broker.await_counts("dead", 0, 100)
    node.broker.await_counts("deep", 0, count - 99)
    set_policy(node.broker, "p", "deep", {"max-length-bytes": 2 * KIB + 4})
    node.broker.await_counts("deep", 0, 3)
    if flag == "persistent":
        channel = node.restart("sigterm")
    equal([len(message.body) for message in channel.drain("deep")], [KIB, KIB, 4])


@case(how=STOP_SIGNALS)
def policies_hold_across_a_restart(t, how):
    node = Node(t, "--memory", "64M", setup=MULTICORE)
    channel = node.channel()
    for queue in ("full", "ttl", "dead", "freed"):
        channel.declare(queue, durable=True)
    channel.bind("dead", "amq.fanout")
    node.store("full", numbered(2))
    set_policy(node.broker, "full", "full", {"max-length": 2, "overflow": "reject-publish"})
    set_policy(node.broker, "stray", "amq.direct", {"alternate-exchange": "amq.fanout"})
    set_policy(node.broker, "freed", "freed", {"max-length": 0})
    node.broker.ctl("clear_policy", "freed")
    node.store("ttl", ["older"])
    set_policy(node.broker, "ttl", "ttl", {"message-ttl": 1, **DEAD})
    channel = node.restart(how)
    node.store("ttl", ["expiring"])
    equal(publish_confirmed(channel, "full", ["refused"]), ["nack"])
    publish_confirmed(channel, "freed", ["kept"])
    equal(channel.contents("freed"), ["kept"])
    equal(channel.get("ttl").text, "older")
    equal(first_deaths(channel, 1), [("expiring", "expired")])
    publish_confirmed(channel, "k", ["stray"], exchange="amq.direct")
    equal(channel.contents("dead"), ["stray"])


def effective(broker, queue):
    rows = broker.rows("list_queues", "name", "policy", "operator_policy",
                       "effective_policy_definition")
    return next(tuple(row.values())[1:] for row in rows if row["name"] == queue)


@case(setup=BOTH_TRANSPORTS)
def operator_policy_caps_the_policy_and_the_arguments(t, setup):
    broker, channel = serve_queues(t, "q", "dead", setup=setup)
    channel.declare("q.own", {"x-max-length": 9})
    own = {"max-length": 5, "message-ttl": 60_000, "overflow": "drop-head", "delivery-limit": -1}
    set_policy(broker, "p", "^q$", {**own, **DEAD}, "--priority", 9)
    cap = {"max-length": 2, "message-ttl": 90_000, "overflow": "reject-publish",
           "delivery-limit": 7}
    set_operator_policy(broker, "p", "^q", cap)
    set_operator_policy(broker, "weak", "^q", {"max-length": 3}, "--priority=-1")
    equal(effective(broker, "q"), ("p", "p", {**cap, "message-ttl": 60_000, **DEAD}))
    equal(effective(broker, "q.own"), ("", "p", cap))
    for queue in ("q", "q.own"):
        equal(publish_confirmed(channel, queue, numbered(3)), ["ack", "ack", "nack"])
    broker.ctl("clear_operator_policy", "p")
    publish_confirmed(channel, "q", ["third", "fourth"])
    equal(first_deaths(channel, 1), [("0", "maxlen")])
    equal([[row["name"] for row in broker.rows(listing)]
           for listing in ("list_policies", "list_operator_policies")], [["p"], ["weak"]])
    fails(broker, 69, "dead-letter-exchange", "set_operator_policy", "x", "", json.dumps(DEAD))
    fails(broker, 69, "for queues", "set_operator_policy", "x", "", '{"expires": 1}',
          "--apply-to", "exchanges")
    fails(broker, 69, "no policy", "clear_operator_policy", "p")


# A key of a policy, and whether RabbitMQ 4.2 applies that policy to a classic and a quorum queue.
KEYS_BY_TYPE = [
    ({"delivery-limit": 20}, False, True),
    ({"dead-letter-strategy": "at-least-once"}, False, True),
    ({"max-in-memory-length": 5}, False, True),
    ({"target-group-size": 3}, False, True),
    ({"queue-mode": "lazy"}, True, False),
    ({"ha-mode": "all"}, True, False),
    ({"max-age": "1D"}, False, False),
    ({"stream-filter-size-bytes": 32}, True, True),
    ({"queue-version": 2}, True, True),
]


@case(apply_to=["all", "queues"])
def imported_policy_matches_what_it_matched_in_rabbitmq(t, apply_to):
    broker, channel = serve_queues(t)
    document = {"policies": [{"name": "low", "pattern": r"^\d", "priority": -1,
                              "definition": {"max-length": 50}}]}
    expected = {}
    for number, (keys, *applies) in enumerate(KEYS_BY_TYPE):
        document["policies"].append({"name": f"p{number}", "pattern": f"^{number}",
                                     "apply-to": apply_to,
                                     "definition": {**keys, "max-length": 10}})
        for kind, does in zip(("classic", "quorum"), applies):
            channel.declare(f"{number}.{kind}", {"x-queue-type": kind}, durable=True)
            expected[f"{number}.{kind}"] = f"p{number}" if does else "low"
        channel.call("exchange.declare", exchange=f"{number}.x", type="direct")
        expected[f"{number}.x"] = f"p{number}" if apply_to == "all" else "low"
    publish_confirmed(channel, "0.classic", numbered(20))
    import_definitions(broker, document, "-p", "/")
    equal(channel.ready("0.classic"), 20)
    second = t.serve("sockets")
    import_definitions(second, export_definitions(broker))
    for each in (broker, second):
        includes({**policies(each), **policies(each, "list_exchanges")}, expected)


@case
def imported_policy_without_keys_left_still_keeps_lower_ones_away(t):
    broker, _ = serve_queues(t, "q")
    import_definitions(broker, {
        "policies": [{"name": "ha", "pattern": "", "definition": {"ha-mode": "all"}, "priority": 1},
                     {"name": "low", "pattern": "", "definition": {"max-length": 1}}],
        "parameters": [{"component": "operator_policy", "name": "cap", "value": {
            "pattern": "", "definition": {"max-length": 1, "delivery-limit": 5}}}],
    }, "-p", "/")
    second = t.serve("sockets")
    import_definitions(second, export_definitions(broker))
    for each in (broker, second):
        equal(effective(each, "q"), ("ha", "", {"queue-version": 2}))


@case
def delivery_limit_that_was_set_for_classic_queues_survives_an_export(t):
    broker, _ = serve_queues(t, "q")
    set_policy(broker, "p", "q", {"delivery-limit": 5})
    set_operator_policy(broker, "o", "q", {"delivery-limit": 3})
    ours = export_definitions(broker)
    without_headings = {name: part for name, part in ours.items() if isinstance(part, list)}
    without_passes_over = json.loads(json.dumps(ours).replace('"passes-over": []',
                                                              '"passes-over": null'))
    for document in (without_headings, without_passes_over):
        second = t.serve("sockets")
        equal(import_definitions(second, document), [])
        equal(effective(second, "q"), ("p", "o", {"delivery-limit": 3}))


@case(setter=["set_policy", "set_operator_policy"])
def pattern_that_runs_out_of_steps_lifts_no_limit_and_drops_nothing(t, setter):
    node, name, slow = Node(t, setup=MULTICORE), "a" * 40 + "!", "^(a+)+$|!"
    channel, limit = node.channel(), '{"max-length": 1}'
    node.broker.ctl(setter, "slow", slow, limit)
    with channel.fails("PRECONDITION_FAILED", "queue.declare"):
        channel.declare(name)
    if setter == "set_policy":
        with channel.fails("PRECONDITION_FAILED", "exchange.declare"):
            channel.call("exchange.declare", exchange=name, type="direct")
    node.broker.ctl(setter, "top", "", '{"max-length": 9}', "--priority", 1)
    channel.declare(name, {"x-overflow": "drop-head"}, durable=True)
    node.store(name, numbered(3))
    before = export_definitions(node.broker)
    fails(node.broker, 69, "too many steps", setter, "top", slow, limit)
    equal(export_definitions(node.broker), before)

    node.broker.ctl(setter.replace("set", "clear"), "top")
    equal(publish_confirmed(channel, name, ["refused"]), ["nack"])
    node.broker.process.await_text("refuses publishes")
    channel = node.restart("sigkill")
    equal(publish_confirmed(channel, name, ["refused"]), ["nack"])
    node.broker.ctl(setter, "slow", "^b", limit)
    equal(publish_confirmed(channel, name, ["taken"]), ["ack"])
    equal(channel.contents(name), [*numbered(3), "taken"])
