"""Opening, keeping and closing connections and channels. Only the default exchange is used."""

import time

import wire
from checks import equal, eventually, has, holds, includes
from harness import case, numbered

FOREIGN_HEADERS = {"future_version": b"AMQP\x00\x00\x0a\x07", "http": b"GET / HTTP/1.1\r\n\r\n"}


# The handshake

@case
def start_offers_version_mechanisms_and_locale(t):
    start = t.dial().greet()
    has(start, version_major=0, version_minor=9)
    holds({"PLAIN", "AMQPLAIN"} <= set(start.mechanisms.split(" ")), "PLAIN and AMQPLAIN",
          start.mechanisms)
    holds("en_US" in start.locales.split(" "), "en_US", start.locales)
    includes(start.server_properties.kinds, {"product": "S", "version": "S", "capabilities": "F"})


@case
def start_announces_the_capabilities_that_clients_look_for(t):
    wanted = ["publisher_confirms", "exchange_exchange_bindings", "basic.nack",
              "consumer_cancel_notify",
              "connection.blocked", "consumer_priorities", "authentication_failure_close",
              "per_consumer_qos", "direct_reply_to"]
    properties = t.dial().greet().server_properties
    includes(properties.kinds, {"capabilities": "F"})
    includes(properties["capabilities"].typed(), dict.fromkeys(wanted, wire.Typed("t", True)))


@case
def client_properties_may_be_empty(t):
    t.channel(client_properties={})


@case(mechanism=["PLAIN", "AMQPLAIN"])
def login_succeeds(t, mechanism):
    responses = {"PLAIN": "\0guest\0guest",
                 "AMQPLAIN": wire.table_entries({"LOGIN": "guest", "PASSWORD": "guest"})}
    conn = t.dial()
    conn.greet()
    conn.login(mechanism, responses[mechanism])
    conn.tune()
    conn.open()
    conn.channel()


@case(wrong=["password", "user"])
def bad_login_is_refused(t, wrong):
    conn = t.dial()
    conn.greet()
    with conn.fails("ACCESS_REFUSED"):
        conn.login(response="\0guest\0guest2" if wrong == "password" else f"\0{t.unique()}\0guest")


@case
def bad_login_just_drops_a_client_without_authentication_failure_close(t):
    conn = t.dial()
    conn.greet()
    conn.send("connection.start-ok", mechanism="PLAIN", response="\0guest\0wrong", locale="en_US")
    conn.await_disconnect()
    equal((conn.inbox, conn.closed_by), ([], None))


@case(header=FOREIGN_HEADERS)
def foreign_protocol_header_is_answered_with_an_amqp_header(t, header):
    conn = t.dial()
    conn.write(FOREIGN_HEADERS[header])
    conn.await_disconnect(parse=False)
    holds(len(conn.unparsed) == 8 and conn.unparsed.startswith(b"AMQP"), "an AMQP header",
          conn.unparsed)


@case
def unknown_virtual_host_is_refused(t):
    conn = t.dial()
    conn.greet()
    conn.login()
    conn.tune()
    with conn.fails("NOT_ALLOWED", "connection.open"):
        conn.open(t.unique())


@case
def skipping_the_login_does_not_open_a_connection(t):
    conn = t.dial()
    conn.greet()
    conn.send("connection.open", virtual_host="/")
    conn.await_disconnect(or_close=True)
    equal(conn.inbox, [])


@case
def tune_offers_workable_limits(t):
    offer = t.connect().offer
    holds(offer.frame_max == 0 or offer.frame_max >= 8192, "a frame_max of 8192 or more", offer)
    holds(offer.channel_max == 0 or offer.channel_max >= 256, "a channel_max of 256 or more", offer)


@case(bound=["below_minimum", "above_offer"])
def frame_max_out_of_bounds_does_not_open_a_connection(t, bound):
    conn = t.dial()
    conn.greet()
    offered = conn.login().frame_max
    if bound == "above_offer" and offered == 0:
        return  # Nothing is above an offer of no limit.
    conn.tune(frame_max=512 if bound == "below_minimum" else offered + 1)
    conn.send("connection.open", virtual_host="/")
    conn.await_disconnect(or_close=True)
    equal(conn.inbox, [])


# Heartbeats

@case
def heartbeats_flow_both_ways_and_keep_an_idle_connection_open(t):
    conn = t.connect(heartbeat=1)
    for _ in range(14):
        conn.write(wire.frame(wire.HEARTBEAT, 0))
        conn.listen(0.25)
    holds(conn.heartbeats >= 2, "two or more heartbeats in 3.5 s", conn.heartbeats)
    conn.channel()


@case
def silent_client_is_dropped_and_its_messages_are_requeued(t):
    ch = t.channel()
    q = t.queue(ch, holding=["held"])
    worker = t.channel(heartbeat=1)
    last_sent = time.monotonic()
    worker.hold(q)
    worker.connection.await_disconnect(or_close=True)
    silence = time.monotonic() - last_sent
    holds(silence >= 1, "at least one heartbeat interval of grace", silence)
    ch.await_ready(q, 1)


@case
def heartbeat_zero_turns_heartbeats_off(t):
    conn = t.connect(heartbeat=0)
    conn.write(wire.frame(wire.HEARTBEAT, 0))
    conn.quiet(1.5)
    equal(conn.heartbeats, 0)
    conn.channel()


# Closing

@case
def close_is_confirmed_with_channels_and_consumers_still_open(t):
    ch, worker = t.channel(), t.channel()
    q = t.queue(ch)
    worker.consume(q)
    worker.connection.channel().consume(q)
    worker.connection.close()
    eventually(lambda: ch.consumers(q), 0)


@case
def broker_closes_the_socket_after_close_ok(t):
    conn = t.connect()
    with conn.fails("CHANNEL_ERROR"):
        conn.endpoint(1).send("basic.qos")
    conn.await_disconnect()


@case
def crossing_channel_closes_are_both_confirmed(t):
    ch = t.channel()
    ch.send("queue.declare", queue=t.unique(), passive=True)
    has(ch.await_close(), reply_code=404)
    ch.send("channel.close", reply_code=200)  # As if it had been sent before the broker's arrived.
    ch.expect("channel.close-ok")
    ch.accept_close()
    t.queue(ch)


@case
def failed_channel_ignores_everything_until_close_ok(t):
    ch = t.channel()
    q = t.queue(ch)
    with ch.fails("NOT_FOUND", "queue.declare"), ch.connection.batch():
        ch.send("queue.declare", queue=t.unique(), passive=True)
        ch.publish(q, "ignored")
        ch.ack(99)
        ch.send("queue.delete", queue=q)
    equal(ch.contents(q), [])


@case
def channel_error_leaves_other_channels_alone(t):
    ch = t.channel()
    q = t.queue(ch)
    ch.consume(q)
    other = ch.connection.channel()
    with other.fails("NOT_FOUND", "basic.get"):
        other.get(t.unique())
    other.publish(q, "still here")
    has(ch.delivery(), body=b"still here")


# Channels

@case
def channels_beyond_the_negotiated_channel_max_close_the_connection(t):
    conn = t.connect(channel_max=10)
    for number in range(10, 0, -1):
        conn.channel(number)
    with conn.fails("NOT_ALLOWED"):
        conn.channel(11)


@case
def two_hundred_channels_work_on_one_connection(t):
    conn = t.connect()
    channels = [conn.channel() for _ in range(200)]
    q = t.queue(channels[0])
    for ch in channels:
        ch.publish(q, str(ch.number))
    channels[0].await_ready(q, 200)
    equal(sorted(channels[0].contents(q), key=int), numbered(1, 201))


@case
def opening_an_open_channel_closes_the_connection(t):
    ch = t.channel()
    with ch.connection.fails("CHANNEL_ERROR", "channel.open"):
        ch.send("channel.open")


@case(state=["never_opened", "closed"])
def method_on_a_channel_that_is_not_open_closes_the_connection(t, state):
    conn = t.connect()
    if state == "closed":
        conn.channel(5).close()
    with conn.fails("CHANNEL_ERROR", "queue.declare"):
        conn.endpoint(5).send("queue.declare", exclusive=True)


@case
def reopened_channel_starts_afresh(t):
    ch = t.channel()
    q = t.queue(ch, holding=numbered(3))
    ch.qos(1)
    ch.consume(q, consumer_tag="same")
    ch.delivery()
    ch.close()
    ch.open()
    ch.await_ready(q, 3)
    ch.consume(q, consumer_tag="same")
    equal([(m.delivery_tag, m.text) for m in ch.deliveries(3)], [(1, "0"), (2, "1"), (3, "2")])


@case
def channel_flow_on_is_confirmed(t):
    has(t.channel().call("channel.flow", active=True), active=True)
