"""Exchanges, bindings, and where a published message ends up."""

from checks import equal, has, holds
from harness import case
from wire import Typed

REPLY_TO = "amq.rabbitmq.reply-to"

# name: {pattern: (keys that match, keys that do not)}
TOPICS = {
    "literal": {"a.b": (["a.b"], ["a", "a.b.c", "a.B", "a.bb", "a.b.", ""]),
                "": ([""], ["a", "."])},
    "star": {"*": (["a", "*"], ["", "a.b"]),
             "a.*": (["a.b"], ["a", "a.b.c", "b.a"]),
             "*.b.*": (["a.b.c"], ["b.c", "a.b", "a.b.c.d"])},
    "hash": {"#": (["", "a", "a.b.c", "."], []),
             "a.#": (["a", "a.b", "a.b.c"], ["", "ab", "b.a"]),
             "#.z": (["z", "a.z", "z.z.z"], ["z.a", "az"]),
             "a.#.z": (["a.z", "a.b.z", "a.z.b.z"], ["a", "a.z.b"])},
    "mixed": {"#.#": (["", "a", "a.b"], []),
              "#.*": (["a", "a.b.c"], [""]),
              "*.#.*": (["a.b", "a.b.c.d"], ["a"]),
              "#.a.b.#": (["a.b", "a.a.b", "x.a.b.y"], ["a.x.b", "b.a"])},
    "empty_words": {"a.*.b": (["a..b"], ["a.b", "a...b"]),
                    "a.*": (["a."], ["a.."]),
                    "a..b": (["a..b"], ["a.b", "a.x.b"])},
    "wildcards_inside_words_are_literal": {"a*": (["a*"], ["a", "ab"]),
                                           "a.#b": (["a.#b"], ["a.b", "a.x.b"]),
                                           "a.b": ([], ["a.*", "#"])},
}
HEADER_SETS = {"none": {}, "a": {"a": 1}, "both": {"a": 1, "b": "x"},
               "more": {"a": 1, "b": "x", "c": 0},
               "wrong_a": {"a": 2, "b": "x"}, "wrong_both": {"a": "1", "b": "y"}}


def routed_by_headers(t, match, header_sets):
    """The names of the header sets that reach a queue bound with these arguments."""
    ch = t.channel()
    x = t.exchange(ch, "headers")
    q = t.bound_queue(ch, x, "ignored", match)
    for name, headers in header_sets.items():
        ch.publish("any", name, x, **({"headers": headers} if headers else {}))
    return ch.contents(q)


# Declaring and deleting exchanges

@case
def standard_exchanges_exist(t):
    ch = t.channel()
    for name, kind in {"amq.direct": "direct", "amq.fanout": "fanout", "amq.topic": "topic",
                       "amq.headers": "headers", "amq.match": "headers"}.items():
        ch.call("exchange.declare", exchange=name, passive=True)
        ch.call("exchange.declare", exchange=name, type=kind, durable=True)


@case
def amq_names_and_the_default_exchange_are_protected(t):
    ch = t.channel()
    q = t.queue(ch)
    attempts = [("exchange.declare", {"exchange": f"amq.{t.unique()}", "type": "direct"}),
                ("exchange.delete", {"exchange": f"amq.{t.unique()}"}),
                ("exchange.declare", {"exchange": "", "type": "direct", "durable": True}),
                ("queue.bind", {"queue": q, "exchange": "", "routing_key": "k"}),
                ("queue.unbind", {"queue": q, "exchange": "", "routing_key": q}),
                ("exchange.bind", {"source": t.exchange(ch, "direct"), "destination": ""})]
    for method, fields in attempts:
        with ch.fails("ACCESS_REFUSED", method):
            ch.send(method, **fields)


@case
def exchange_redeclare_must_be_equivalent(t):
    ch = t.channel()
    same = {"exchange": t.exchange(ch, "direct"), "type": "direct"}
    ch.call("exchange.declare", **same)
    for difference in ({"type": "topic"}, {"durable": True}, {"auto_delete": True},
                       {"internal": True},
                       {"arguments": {"alternate-exchange": "other"}}):
        with ch.fails("PRECONDITION_FAILED", "exchange.declare"):
            ch.send("exchange.declare", **same | difference)


@case
def unknown_exchange_type_is_refused(t):
    ch = t.channel()
    with ch.fails("PRECONDITION_FAILED", "exchange.declare"):
        t.exchange(ch, "no-such-type")


@case
def missing_exchange_or_queue_is_not_found(t):
    ch = t.channel()
    q, x, missing = t.queue(ch), t.exchange(ch, "direct"), t.unique()
    attempts = [("exchange.declare", {"exchange": missing, "passive": True}),
                ("queue.bind", {"queue": q, "exchange": missing}),
                ("queue.bind", {"queue": missing, "exchange": x}),
                ("exchange.bind", {"source": x, "destination": missing}),
                ("exchange.bind", {"source": missing, "destination": x})]
    for method, fields in attempts:
        with ch.fails("NOT_FOUND", method):
            ch.send(method, **fields)


@case
def publishing_to_a_missing_exchange_closes_the_channel(t):
    ch = t.channel()
    with ch.fails("NOT_FOUND", "basic.publish"):
        ch.publish("k", "lost", t.unique())


@case
def removing_what_does_not_exist_succeeds(t):
    ch = t.channel()
    q, x, missing = t.queue(ch), t.exchange(ch, "direct"), t.unique()
    ch.call("exchange.delete", exchange=missing)
    ch.unbind(q, x, "never bound")
    ch.unbind(missing, missing)
    ch.call("exchange.unbind", source=x, destination=missing)


@case
def delete_if_unused_spares_an_exchange_with_a_binding(t):
    ch = t.channel()
    x = t.exchange(ch, "direct")
    q = t.bound_queue(ch, x)
    with ch.fails("PRECONDITION_FAILED", "exchange.delete"):
        ch.call("exchange.delete", exchange=x, if_unused=True)
    ch.unbind(q, x)
    ch.call("exchange.delete", exchange=x, if_unused=True)
    t.await_gone("exchange", x)


@case(deleted=["queue", "exchange"])
def bindings_do_not_survive_either_end(t, deleted):
    ch = t.channel()
    x = t.exchange(ch, "fanout")
    q = t.bound_queue(ch, x)
    ch.call(f"{deleted}.delete", **{deleted: q if deleted == "queue" else x})
    ch.declare(q)
    ch.call("exchange.declare", exchange=x, type="fanout")
    ch.publish("", "unrouted", x)
    equal(ch.contents(q), [])


@case
def auto_delete_exchange_goes_with_its_last_binding(t):
    ch = t.channel()
    x = t.exchange(ch, "direct", auto_delete=True)
    first, last = t.bound_queue(ch, x), t.bound_queue(ch, x)
    ch.unbind(first, x)
    ch.call("exchange.declare", exchange=x, passive=True)
    ch.delete(last)
    t.await_gone("exchange", x)


# The exchange types

@case
def direct_exchange_copies_to_every_queue_bound_with_the_exact_key(t):
    ch = t.channel()
    x = t.exchange(ch, "direct")
    a, also_a, star, empty = (t.bound_queue(ch, x, key) for key in ("a", "a", "*", ""))
    for key in ("a", "A", "", "a.b"):
        ch.publish(key, f"<{key}>", x)
    has(ch.get(a), body=b"<a>", exchange=x, routing_key="a", message_count=0)
    equal([ch.contents(q) for q in (also_a, star, empty)], [["<a>"], [], ["<>"]])


@case
def binding_twice_makes_one_binding(t):
    ch = t.channel()
    x = t.exchange(ch, "direct")
    q = t.bound_queue(ch, x, "k")
    ch.bind(q, x, "k")
    ch.publish("k", "once", x)
    equal(ch.contents(q), ["once"])
    ch.unbind(q, x, "k")
    ch.publish("k", "unrouted", x)
    equal(ch.contents(q), [])


@case
def fanout_exchange_ignores_keys_and_its_copies_are_independent(t):
    ch = t.channel()
    x = t.exchange(ch, "fanout")
    queues = [t.bound_queue(ch, x, key) for key in ("", "a", "b")]
    ch.publish("z", "to all", x)
    ch.hold(queues[0])
    ch.reject(1, requeue=True)
    for q in queues[1:]:
        has(ch.get(q), body=b"to all", routing_key="z", redelivered=False)


@case(patterns=TOPICS)
def topic_exchange_matches(t, patterns):
    ch = t.channel()
    for pattern, (matching, others) in TOPICS[patterns].items():
        x = t.exchange(ch, "topic")
        q = t.bound_queue(ch, x, pattern)
        for key in others + matching:
            ch.publish(key, key, x)
        equal((pattern, ch.contents(q)), (pattern, matching))


@case
def several_matching_bindings_make_one_copy(t):
    ch = t.channel()
    x = t.exchange(ch, "topic")
    q = t.bound_queue(ch, x, "a.b")
    for pattern in ("a.*", "#", "#.b"):
        ch.bind(q, x, pattern)
    ch.publish("a.b", "once", x)
    equal(ch.contents(q), ["once"])


@case
def headers_exchange_matches_all_by_default(t):
    equal(routed_by_headers(t, {"a": 1, "b": "x"}, HEADER_SETS), ["both", "more"])
    equal(routed_by_headers(t, {"x-match": "all"}, HEADER_SETS), list(HEADER_SETS))


@case
def headers_exchange_matches_any(t):
    equal(routed_by_headers(t, {"x-match": "any", "a": 1, "b": "x"}, HEADER_SETS),
          ["a", "both", "more", "wrong_a"])
    equal(routed_by_headers(t, {"x-match": "any"}, HEADER_SETS), [])


@case
def headers_exchange_compares_x_headers_only_when_asked(t):
    sets = {"same": {"a": 1, "x-k": 1}, "other_x": {"a": 1, "x-k": 2}, "only_x": {"x-k": 1}}
    for mode, expected in {"all": ["same", "other_x"], "any": ["same", "other_x"],
                           "all-with-x": ["same"], "any-with-x": list(sets)}.items():
        equal((mode, routed_by_headers(t, {"x-match": mode, "a": 1, "x-k": 1}, sets)),
              (mode, expected))


@case
def headers_exchange_compares_integers_by_value(t):
    sets = {kind: {"n": Typed(kind, 7)} for kind in "bsIl"}
    equal(routed_by_headers(t, {"n": Typed("l", 7)}, sets), list(sets))


@case
def unknown_x_match_is_refused(t):
    ch = t.channel()
    x = t.exchange(ch, "headers")
    with ch.fails("PRECONDITION_FAILED", "queue.bind"):
        t.bound_queue(ch, x, match={"x-match": "most"})


# Exchange to exchange

@case
def exchange_binding_routes_on_with_the_original_exchange_and_key(t):
    ch = t.channel()
    source, destination = t.exchange(ch, "topic"), t.exchange(ch, "direct")
    q = t.bound_queue(ch, destination, "a.b")
    ch.bind_exchange(source, destination, "a.*")
    ch.publish("a.c", "stops at the second", source)
    ch.publish("a.b", "passes both", source)
    has(ch.get(q), body=b"passes both", exchange=source, routing_key="a.b")
    ch.call("exchange.unbind", source=source, destination=destination, routing_key="a.*")
    ch.publish("a.b", "unrouted", source)
    equal(ch.contents(q), [])


@case
def exchange_cycles_deliver_one_copy_per_queue(t):
    ch = t.channel()
    a, b, c = (t.exchange(ch, "fanout") for _ in range(3))
    for source, destination in ((a, a), (a, b), (b, c), (c, a), (a, c)):
        ch.bind_exchange(source, destination)
    queues = [t.bound_queue(ch, x) for x in (a, b, c)]
    ch.bind(queues[0], c)
    ch.publish("", "once", a)
    equal([ch.contents(q) for q in queues], [["once"]] * 3)


@case
def internal_exchange_takes_messages_from_exchanges_only(t):
    ch = t.channel()
    outer, inner = t.exchange(ch, "fanout"), t.exchange(ch, "fanout", internal=True)
    q = t.bound_queue(ch, inner)
    ch.bind_exchange(outer, inner)
    with ch.fails("ACCESS_REFUSED", "basic.publish"):
        ch.publish("", "direct", inner)
    ch.publish("", "indirect", outer)
    equal(ch.contents(q), ["indirect"])


@case
def alternate_exchange_gets_only_what_is_unroutable(t):
    ch = t.channel()
    alternate = t.exchange(ch, "fanout")
    x = t.exchange(ch, "direct", {"alternate-exchange": alternate})
    q, fallback = t.bound_queue(ch, x, "known"), t.bound_queue(ch, alternate)
    ch.publish("known", "routed", x, mandatory=True)
    ch.publish("unknown", "caught", x, mandatory=True)
    equal(ch.contents(q), ["routed"])
    has(ch.get(fallback), body=b"caught", exchange=x, routing_key="unknown", message_count=0)
    ch.quiet()


@case
def missing_or_circular_alternate_exchange_leaves_a_message_unroutable(t):
    ch, alternate = t.channel(), t.exchange_name()
    x = t.exchange(ch, "direct", {"alternate-exchange": alternate})
    ch.publish("k", "missing", x, mandatory=True)
    has(ch.expect("basic.return"), body=b"missing")
    ch.call("exchange.declare", exchange=alternate, type="direct",
            arguments={"alternate-exchange": x})
    ch.publish("k", "circular", x, mandatory=True)
    has(ch.expect("basic.return"), body=b"circular")


# What the publisher asks for

@case
def unroutable_mandatory_message_is_returned_whole(t):
    ch = t.channel()
    x, properties = t.exchange(ch, "direct"), {"message_id": "m", "headers": {"k": "v"}}
    ch.publish("nowhere", "dropped", x)
    ch.publish("nowhere", "returned", x, mandatory=True, **properties)
    has(ch.expect("basic.return"), reply_code=312, reply_text="NO_ROUTE", exchange=x,
        routing_key="nowhere",
        body=b"returned", properties=properties)


@case
def immediate_flag_is_not_implemented(t):
    ch = t.channel()
    with ch.connection.fails("NOT_IMPLEMENTED", "basic.publish"):
        ch.publish(t.unique(), immediate=True)


@case
def cc_and_bcc_add_routing_keys_and_bcc_is_hidden(t):
    ch = t.channel()
    to, cc, bcc = (t.queue(ch) for _ in range(3))
    copied = [cc, to, t.unique()]
    ch.publish(to, "copy", headers={"CC": copied, "BCC": [bcc, cc]})
    for q in (to, cc, bcc):
        message = ch.get(q)
        has(message, body=b"copy", routing_key=to, message_count=0)
        equal([message.headers.get("CC"), message.headers.get("BCC")], [copied, None])


@case
def cc_must_be_an_array(t):
    ch = t.channel()
    q = t.queue(ch)
    with ch.fails("PRECONDITION_FAILED", "basic.publish"):
        ch.publish(q, headers={"CC": q})


@case
def user_id_must_be_the_publishers_own(t):
    ch = t.channel()
    q = t.queue(ch)
    with ch.fails("PRECONDITION_FAILED", "basic.publish"):
        ch.publish(q, "forged", user_id="admin")
    ch.publish(q, "honest", user_id="guest")
    equal(ch.contents(q), ["honest"])


@case
def direct_reply_to_carries_an_answer_back_without_a_queue(t):
    requester, responder = t.channel(), t.channel()
    q = t.queue(responder)
    responder.consume(q, no_ack=True)
    tag = requester.consume(REPLY_TO, no_ack=True)
    requester.publish(q, "question", reply_to=REPLY_TO)
    address = responder.delivery().properties.get("reply_to", "")
    holds(address.startswith(f"{REPLY_TO}."), f"an address under {REPLY_TO}", address)
    responder.publish(address, "answer", correlation_id="1")
    has(requester.delivery(), consumer_tag=tag, body=b"answer", exchange="", routing_key=address,
        properties={"correlation_id": "1"})


@case
def direct_reply_to_needs_an_auto_ack_consumer_on_the_channel(t):
    ch = t.channel()
    with ch.fails("PRECONDITION_FAILED", "basic.publish"):
        ch.publish(t.unique(), reply_to=REPLY_TO)
    with ch.fails("PRECONDITION_FAILED", "basic.consume"):
        ch.consume(REPLY_TO)
