"""Frames, however TCP splits them, and the data they carry. Only the default exchange is used."""

import random
import time

import wire
from checks import equal, has
from harness import case, numbered, texts
from wire import Typed

SMALL_FRAME = 8192

EVERY_PROPERTY = {
    "content_type": "application/json", "content_encoding": "gzip", "headers": {"k": "v"},
    "delivery_mode": 2, "priority": 7, "correlation_id": "c-1", "reply_to": "answers",
    "expiration": "600000", "message_id": "m-1", "timestamp": 1700000000, "type": "order.created",
    "user_id": "guest", "app_id": "shop", "cluster_id": "reserved",
}
EVERY_FIELD_TYPE = {
    "boolean": Typed("t", True), "int8": Typed("b", -128), "uint8": Typed("B", 255),
    "int16": Typed("s", -32768), "uint16": Typed("u", 65535), "int32": Typed("I", -2**31),
    "uint32": Typed("i", 2**32 - 1), "int64": Typed("l", -2**63), "float": Typed("f", 1.5),
    "double": Typed("d", -2.25e100), "decimal": Typed("D", (2, 12345)),
    "string": Typed("S", "grüß"), "bytes": Typed("x", b"\x00\xce\xff"),
    "timestamp": Typed("T", 1700000000), "void": Typed("V", None),
    "array": Typed("A", [1, "two", [3.0], {"four": None}]),
    "table": Typed("F", {"in": {"deep": True}}),
}


def random_bytes(size):
    return random.Random(size).randbytes(size)


def publish_frame(ch, queue):
    return wire.method_frame(ch.number, "basic.publish", routing_key=queue)


def body_frame(ch, data):
    return wire.frame(wire.BODY, ch.number, data)


# Segmentation

@case
def a_whole_conversation_may_arrive_one_byte_at_a_time(t):
    conn, q = t.dial(), t.queue_name()
    write = conn.write

    def trickle(data):
        for byte in data:
            write(bytes([byte]))
            time.sleep(0.0005)

    conn.write = trickle
    ch = conn.handshake().channel()
    ch.declare(q)
    ch.publish(q, "slowly", headers={"k": "v"})
    has(ch.get(q), text="slowly", headers={"k": "v"})


@case
def many_frames_may_arrive_in_one_write(t):
    ch = t.channel()
    q = t.queue(ch)
    with ch.connection.batch():
        ch.publish_all(q, numbered(2000))
    ch.consume(q, no_ack=True)
    equal(texts(ch.deliveries(2000)), numbered(2000))


@case
def writes_need_not_end_where_frames_end(t):
    ch = t.channel()
    q = t.queue(ch)
    bodies = [random_bytes(size) for size in range(1, 4000, 97)]
    with ch.connection.capture() as frames:
        ch.publish_all(q, bodies)
    for at in range(0, len(frames), 1021):
        ch.connection.write(frames[at:at + 1021])
        time.sleep(0.001)
    equal([message.body for message in ch.drain(q)], bodies)


@case
def content_frames_of_different_channels_may_interleave(t):
    conn = t.connect()
    a, b = conn.channel(), conn.channel()
    qa, qb = t.queue(a), t.queue(b)
    conn.write(publish_frame(a, qa) + publish_frame(b, qb)
               + wire.header_frame(b.number, 4, type="b") + wire.header_frame(a.number, 4, type="a")
               + body_frame(a, b"aa") + body_frame(b, b"bb")
               + body_frame(b, b"BB") + body_frame(a, b"AA"))
    has(a.get(qa), body=b"aaAA", properties={"type": "a"})
    has(b.get(qb), body=b"bbBB", properties={"type": "b"})


@case
def heartbeats_may_come_between_content_frames(t):
    ch = t.channel()
    q = t.queue(ch)
    frames = [publish_frame(ch, q), wire.header_frame(ch.number, 2), body_frame(ch, b"a"),
              body_frame(ch, b"b")]
    ch.connection.write(wire.frame(wire.HEARTBEAT, 0).join(frames))
    has(ch.get(q), body=b"ab")


@case
def message_cut_off_by_a_disconnect_is_not_enqueued(t):
    ch, sender = t.channel(), t.channel()
    q = t.queue(ch)
    sender.connection.write(publish_frame(sender, q) + wire.header_frame(sender.number, 10)
                            + body_frame(sender, b"half"))
    sender.connection.end("fin")
    sender.connection.await_disconnect()
    equal(ch.contents(q), [])


# Bodies

@case
def empty_body_has_no_body_frame(t):
    ch = t.channel()
    q = t.queue(ch, holding=["", "", "after"])
    has(ch.get(q), body=b"")
    ch.consume(q)
    equal(texts(ch.deliveries(2)), ["", "after"])


@case
def bodies_around_the_frame_size_arrive_intact(t):
    ch = t.channel(frame_max=SMALL_FRAME)
    q = t.queue(ch)
    room = SMALL_FRAME - wire.FRAME_OVERHEAD
    bodies = [random_bytes(frames * room + extra) for frames in (1, 2, 5) for extra in (-1, 0, 1)]
    ch.publish_all(q, bodies)
    for body in bodies:
        equal(ch.get(q).body, body)


@case
def body_of_eight_megabytes_arrives_intact(t):
    ch, worker = t.channel(), t.channel()
    q, body = t.queue(ch), random_bytes(8 << 20)
    worker.consume(q)
    ch.publish_all(q, [body, "after"])
    equal(worker.delivery().body, body)
    has(worker.delivery(), body=b"after")


@case(smaller=["publisher", "consumer"])
def body_is_cut_for_the_frame_max_of_its_consumer(t, smaller):
    small, large = t.channel(frame_max=SMALL_FRAME), t.channel()
    ch, worker = (small, large) if smaller == "publisher" else (large, small)
    q, body = t.queue(ch), random_bytes(300_000)
    worker.consume(q)
    ch.publish(q, body)
    equal(worker.delivery().body, body)


# Properties and field tables

@case
def all_properties_arrive_unchanged(t):
    ch = t.channel()
    q = t.queue(ch)
    ch.publish(q, "body", **EVERY_PROPERTY)
    equal(ch.get(q).properties, EVERY_PROPERTY)


@case
def absent_properties_stay_absent_and_empty_ones_stay_present(t):
    ch = t.channel()
    q = t.queue(ch)
    sent = [{}, {"content_type": "", "headers": {}, "priority": 0, "timestamp": 0}]
    sent += [{name: value} for name, value in EVERY_PROPERTY.items()]
    for properties in sent:
        ch.publish(q, **properties)
    equal([message.properties for message in ch.drain(q)], sent)


@case
def header_values_keep_their_types(t):
    ch = t.channel()
    q = t.queue(ch)
    ch.publish(q, headers=EVERY_FIELD_TYPE)
    equal(ch.get(q).headers.typed(), EVERY_FIELD_TYPE)


@case
def every_field_type_is_understood_in_method_arguments(t):
    ch = t.channel(client_properties=EVERY_FIELD_TYPE)
    ch.consume(t.queue(ch, EVERY_FIELD_TYPE, holding=["fine"]), arguments=EVERY_FIELD_TYPE)
    has(ch.delivery(), body=b"fine")


@case
def short_strings_hold_255_arbitrary_bytes(t):
    ch = t.channel()
    q, value = t.queue(ch), bytes(range(255))
    ch.publish(q, correlation_id=value, headers={"k" * 255: "v" * 50_000})
    message = ch.get(q)
    equal(wire.to_bytes(message.properties.get("correlation_id")), value)
    equal(message.headers, {"k" * 255: "v" * 50_000})


# Protocol errors

@case
def bad_frame_end_is_a_frame_error(t):
    ch = t.channel()
    with ch.connection.fails("FRAME_ERROR"):
        ch.connection.write(wire.frame(wire.METHOD, ch.number, wire.method_payload("basic.qos"),
                                       end=0))


@case
def frame_larger_than_frame_max_is_a_frame_error(t):
    ch = t.channel(frame_max=SMALL_FRAME)
    q, size = t.queue(ch), SMALL_FRAME + 100
    with ch.connection.fails("FRAME_ERROR"):
        ch.connection.write(publish_frame(ch, q) + wire.header_frame(ch.number, size)
                            + body_frame(ch, bytes(size)))
    equal(t.channel().contents(q), [])


@case
def unknown_frame_type_is_a_frame_error(t):
    ch = t.channel()
    with ch.connection.fails("FRAME_ERROR"):
        ch.connection.write(wire.frame(9, ch.number, b"what"))


@case
def truncated_method_is_a_frame_error(t):
    ch = t.channel()
    payload = wire.method_payload("queue.declare", queue=t.queue_name())
    with ch.connection.fails("FRAME_ERROR"):
        ch.connection.write(wire.frame(wire.METHOD, ch.number, payload[:12]))


@case(sequence=["header", "body", "publish+body", "publish+publish", "publish+header+header",
                "publish+header+publish"])
def content_frame_out_of_sequence_is_an_unexpected_frame(t, sequence):
    ch = t.channel()
    frames = {"publish": publish_frame(ch, t.unique()), "header": wire.header_frame(ch.number, 4),
              "body": body_frame(ch, b"body")}
    with ch.connection.fails("UNEXPECTED_FRAME"):
        ch.connection.write(b"".join(frames[name] for name in sequence.split("+")))


@case
def content_header_of_another_class_is_an_unexpected_frame(t):
    ch = t.channel()
    with ch.connection.fails("UNEXPECTED_FRAME"):
        ch.connection.write(publish_frame(ch, t.unique())
                            + wire.header_frame(ch.number, 0, class_id=50))


@case
def channel_method_on_channel_zero_closes_the_connection(t):
    conn = t.connect()
    with conn.fails("CHANNEL_ERROR", "queue.declare"):
        conn.send("queue.declare", exclusive=True)
