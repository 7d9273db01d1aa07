"""/metrics: its values after known traffic, its format, and who may see the names of queues."""

import shutil
import ssl
import time
from pathlib import Path

from api_client import Api, serve_api
from certificates import Authority
from checks import equal, eventually, holds, includes
from fixture import BOTH_TRANSPORTS, free_port
from harness import case
from monitored_broker import ODD_NAMES, MonitoredBroker

DETAILED = "/metrics/detailed?family=queue_coarse_metrics"
FAMILIES = "&family=queue_consumer_count&family=queue_metrics&family=queue_delivery_metrics"
PER_OBJECT = "/metrics/per-object"
RABBITMQ_FAMILIES = """connection_churn_metrics node_coarse_metrics node_metrics
    auth_attempt_metrics queue_coarse_metrics queue_consumer_count queue_metrics
    queue_delivery_metrics queue_exchange_metrics exchange_metrics channel_metrics
    channel_exchange_metrics channel_queue_metrics channel_queue_exchange_metrics
    connection_coarse_metrics connection_metrics vhost_status exchange_names""".split()
SIZES = [0, 100, 101, 1000, 1001, 20_000, 200_000]
BUCKETS = {"100": 2, "1000": 4, "10000": 5, "100000": 6, "1000000": 7, "100000000": 7, "+Inf": 7}


def messages(**counts):
    return {f'rabbitmq_global_messages_{name}_total{{protocol="amqp091"}}': count
            for name, count in counts.items()}


def family(values, name):
    return {series[len(name):]: value for series, value in values.items()
            if series.startswith(name + "{")}


def await_metrics(monitored, expected, *route):
    def probe():
        values = monitored.metrics(*route)
        return [(series, values.get(series), value) for series, value in expected.items()
                if values.get(series) != value]

    eventually(probe, [])


def publish_sizes(monitored, publisher):
    publisher.call("confirm.select")
    for queue in ("left", "right"):
        publisher.declare(queue, durable=True)
        publisher.bind(queue, "amq.fanout")
    for size in SIZES:
        publisher.publish("", bytes(size), "amq.fanout", delivery_mode=2)
    equal(publisher.confirms(len(SIZES)), ["ack"] * len(SIZES))
    await_metrics(monitored, {
        **messages(received=7, received_confirm=7, confirmed=7, routed=14, delivered=0),
        **{f'rabbitmq_message_size_bytes_bucket{{protocol="amqp091",le="{bound}"}}': count
           for bound, count in BUCKETS.items()},
        'rabbitmq_message_size_bytes_sum{protocol="amqp091"}': sum(SIZES),
        'rabbitmq_message_size_bytes_count{protocol="amqp091"}': 7,
        'rabbitmq_global_publishers{protocol="amqp091"}': 1,
        "rabbitmq_queue_messages_ready": 14,
    })


def consume_in_every_way(t, monitored):
    """Each count differs from similar ones, so that no two can be mixed up."""
    channel = t.channel(monitored.broker)
    channel.publish_all("nowhere", ["dropped"] * 3)
    channel.publish_all("nowhere", ["returned"] * 2, mandatory=True)
    channel.get("left")
    channel.hold("left", 2)
    channel.ack(3, multiple=True)
    channel.qos(4)
    channel.consume("left")
    channel.reject(channel.deliveries(4)[0].delivery_tag, requeue=True)
    channel.delivery()
    tag = channel.consume("right", no_ack=True)
    channel.deliveries(len(SIZES))
    channel.cancel(tag)
    for _ in range(6):
        equal(channel.drain("right"), [])
    await_metrics(monitored, {
        **messages(received=12, received_confirm=7, confirmed=7, routed=14, unroutable_dropped=3,
                   unroutable_returned=2, delivered_get_auto_ack=1, delivered_get_manual_ack=2,
                   delivered_consume_manual_ack=5, delivered_consume_auto_ack=7, delivered=15,
                   get_empty=6, redelivered=1, acknowledged=2),
        "rabbitmq_channel_messages_unroutable_dropped_total": 3,
        "rabbitmq_channel_messages_unroutable_returned_total": 2,
        "rabbitmq_queue_messages_ready": 0,
        "rabbitmq_queue_messages_unacked": 4,
        "rabbitmq_queue_messages": 4,
        'rabbitmq_global_consumers{protocol="amqp091"}': 1,
    })


def check_queue_series(monitored):
    left = '{vhost="/",queue="left"}'
    await_metrics(monitored, {
        **{f"rabbitmq_detailed_queue_{name}{left}": value for name, value in {
            "messages_ready": 0, "messages_unacked": 4, "messages": 4, "consumers": 1,
            "messages_ready_bytes": 0, "messages_acked_total": 2, "messages_redelivered_total": 1,
        }.items()},
        f"wirehare_queue_messages_published_total{left}": 7,
        f"wirehare_queue_messages_delivered_total{left}": 8,
    }, DETAILED + FAMILIES, "guest")


def churn(monitored, publisher):
    """Counters keep their values when a queue or a connection goes."""
    publisher.declare("left", durable=True)
    publisher.delete("right")
    publisher.connection.channel().close()
    publisher.connection.close()
    await_metrics(monitored, {
        **messages(received=12, confirmed=7, delivered=15),
        'rabbitmq_global_publishers{protocol="amqp091"}': 1,
        "rabbitmq_connections": 1, "rabbitmq_channels": 1, "rabbitmq_queues": 1,
        "rabbitmq_connections_opened_total": 2, "rabbitmq_connections_closed_total": 1,
        "rabbitmq_channels_opened_total": 3, "rabbitmq_channels_closed_total": 2,
        "rabbitmq_queues_declared_total": 3, "rabbitmq_queues_created_total": 2,
        "rabbitmq_queues_deleted_total": 1,
    })


def check_process(monitored, started):
    values, process = monitored.metrics(), monitored.broker.process
    uptime = values["rabbitmq_erlang_uptime_seconds"]
    holds(0 < uptime <= time.monotonic() - started, "an uptime within the test's", uptime)
    busy = family(values, "wirehare_core_busy_seconds_total")
    holds(len(busy) == 4 and 0 < max(busy.values()) <= uptime, "four threads' work", busy)
    for name in ("wirehare_core_queues", "wirehare_core_connections"):
        equal(sorted(family(values, name).values()), [0, 0, 1])
    share = values["rabbitmq_process_resident_memory_bytes"] / process.resident_bytes()
    holds(0.5 < share < 2, "about the kernel's value for resident memory", share)
    descriptors = len(list(Path(f"/proc/{process.popen.pid}/fd").iterdir()))
    holds(abs(values["rabbitmq_process_open_fds"] - descriptors) <= 3, descriptors, values)
    includes(values, {"rabbitmq_resident_memory_limit_bytes": 64 << 20,
                      "rabbitmq_disk_space_available_limit_bytes": 2 << 20,
                      "rabbitmq_alarms_memory_used_watermark": 0,
                      "rabbitmq_alarms_free_disk_space_watermark": 0})
    for name in ("wirehare_disk_syncs_total", "wirehare_disk_used_bytes",
                 "rabbitmq_disk_space_available_bytes", "wirehare_memory_used_bytes"):
        holds(values[name] > 0, f"some {name}", values[name])


def check_nic(values):
    includes(values, {"wirehare_nic_link_up": 1, 'wirehare_tcp_events_total{event="accepted"}': 2,
                      'wirehare_nic_drops_total{reason="checksum"}': 0,
                      'wirehare_nic_events_total{event="link_downs"}': 0})
    for way in ("receive", "transmit"):
        carried = values[f"wirehare_nic_{way}_bytes_total"]
        holds(carried > sum(SIZES), "more bytes than the bodies have", carried)
    events = family(values, "wirehare_nic_events_total")
    equal([event for event in events if any(word in event for word in ("x_", "tcp", "drop"))], [])


@case(setup=BOTH_TRANSPORTS)
def values_are_right_after_known_traffic(t, setup):
    started = time.monotonic()
    monitored = MonitoredBroker(t, setup, "--memory", "64M", "--data-dir", t.scratch_path("data"),
                                "--disk-free-limit", "2M")
    publisher = t.channel(monitored.broker)
    publish_sizes(monitored, publisher)
    consume_in_every_way(t, monitored)
    check_queue_series(monitored)
    churn(monitored, publisher)
    check_process(monitored, started)
    if setup == "af_packet":
        check_nic(monitored.metrics())
    monitored.check_with_promtool()


@case
def names_stay_text_and_need_a_login(t):
    own_port = free_port()
    monitored = MonitoredBroker(t, "sockets", "--cluster-name", 'east"1',
                                "--metrics", f"127.0.0.1:{own_port}")
    channel = t.channel(monitored.broker)
    for count, (name, _, _) in enumerate(ODD_NAMES):
        channel.declare(name)
        channel.publish_all(name, ["x"] * count)
    monitored.add_tenant("ann").declare("hers")
    ours = {f'{{vhost="/",queue="{label}"}}': count
            for count, (_, label, _) in enumerate(ODD_NAMES)}
    hers = {'{vhost="ann",queue="hers"}': 0}

    def depths(route, user):
        return family(monitored.metrics(route, user), "rabbitmq_detailed_queue_messages")

    eventually(lambda: depths(DETAILED, "guest"), ours | hers)
    equal(depths(DETAILED + "&vhost=ann&vhost=none", "guest"), hers)
    equal(depths(DETAILED, "ann"), hers)
    equal(depths(DETAILED + "&vhost=%2F", "ann"), {})
    equal(depths(DETAILED.replace("coarse_metrics", "consumer_count"), "guest"), {})
    monitored.check_with_promtool(DETAILED + FAMILIES, "guest")

    for port in (monitored.port, own_port):
        monitored.port = port
        equal([monitored.get(DETAILED, user)[0] for user in (None, "nobody")], [401, 401])
        equal(depths(DETAILED, "ann"), hers)
        values = monitored.metrics()
        [identity] = family(values, "rabbitmq_identity_info")
        holds('rabbitmq_cluster="east\\"1",rabbitmq_endpoint="aggregated"' in identity,
              "the cluster's name", identity)
        # /metrics names no queue, and has no series for a disk, a NIC or a cluster that is absent.
        equal([series for series in values
               if any(word in series for word in ("queue=", "disk", "_nic_", "_tcp_", "_cluster_"))
               or "vhost=" in series and not series.startswith("wirehare_vhost_")], [])


@case(setup=BOTH_TRANSPORTS)
def what_is_not_delivered_is_counted_by_reason(t, setup):
    """Each count differs from the others, so that no two can be mixed up."""
    monitored = MonitoredBroker(t, setup)
    channel = t.channel(monitored.broker)
    full = {"x-max-length": 0, "x-overflow": "reject-publish"}

    def to(queue):
        return {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}

    for queue, arguments, count in (
            ("short", {"x-max-length": 1}, 3), ("expiring", {"x-message-ttl": 0}, 3),
            ("limited", {"x-delivery-limit": 0}, 1), ("rejecting", {}, 4), ("full", full, 5),
            ("unroutable", {"x-message-ttl": 0, **to("nowhere")}, 6),
            ("overflowing", {"x-max-length": 0, **to("full")}, 7), ("dead", {}, 0),
            ("quorum", {"x-queue-type": "quorum", "x-dead-letter-strategy": "at-least-once",
                        "x-message-ttl": 0, **to("dead")}, 8)):
        channel.declare(queue, arguments, durable=True)
        channel.publish_all(queue, ["m"] * count)
    channel.reject(channel.hold("limited")[0].delivery_tag, requeue=True)
    channel.nack(channel.hold("rejecting", 4)[-1].delivery_tag, requeue=False, multiple=True)

    await_metrics(monitored, {
        **messages(unroutable_dropped=6), "wirehare_messages_refused_total": 5,
        **{f"rabbitmq_global_messages_dead_lettered_{reason}_total"
           f'{{queue_type="rabbit_{kind}_queue",dead_letter_strategy="{strategy}"}}': count
           for reason, kind, strategy, count in (
               ("maxlen", "classic", "disabled", 2 + 7), ("expired", "classic", "disabled", 3),
               ("delivery_limit", "classic", "disabled", 1), ("rejected", "classic", "disabled", 4),
               ("expired", "classic", "at_most_once", 6), ("maxlen", "classic", "at_most_once", 7),
               ("expired", "quorum", "at_least_once", 8), ("expired", "quorum", "disabled", 0),
               ("confirmed", "quorum", "at_least_once", 8))}})
    await_metrics(monitored, {
        f'wirehare_queue_messages_{what}_total{{vhost="/",queue="{queue}",reason="{reason}"}}':
        count
        for what, queue, reason, count in (
            ("dropped", "short", "maxlen", 2), ("dropped", "unroutable", "unroutable", 6),
            ("dropped", "full", "refused", 5), ("dropped", "full", "maxlen", 7),
            ("dropped", "quorum", "expired", 0), ("dead_lettered", "quorum", "expired", 8))
    }, DETAILED + FAMILIES, "guest")


@case(setup=BOTH_TRANSPORTS)
def per_object_series_replace_their_sums(t, setup):
    monitored = MonitoredBroker(t, setup)
    publish_sizes(monitored, t.channel(monitored.broker))
    consume_in_every_way(t, monitored)
    monitored.add_tenant("ann").declare("hers")
    values = monitored.metrics(PER_OBJECT, "guest")
    left, right = '{vhost="/",queue="left"}', '{vhost="/",queue="right"}'
    includes(values, {
        f"rabbitmq_queue_messages{left}": 4, f"rabbitmq_queue_get_total{left}": 1,
        f"rabbitmq_queue_get_ack_total{left}": 2, f"rabbitmq_queue_get_empty_total{right}": 6,
        f"rabbitmq_queue_messages_delivered_ack_total{left}": 5,
        f"rabbitmq_channel_messages_delivered_total{right}": 7,
        f"rabbitmq_queue_consumer_utilisation{right}": 0,
        'rabbitmq_exchange_messages_published_total{vhost="/",exchange="amq.fanout"}': 7,
        'rabbitmq_queue_info{vhost="/",queue="left",queue_type="rabbit_classic_queue",'
        'membership="leader"}': 1, "rabbitmq_queues": 3, **messages(received=12)})
    equal(sorted(family(values, "rabbitmq_consumer_prefetch").values()), [0, 0, 4])
    holds(max(family(values, "rabbitmq_connection_incoming_bytes_total").values()) > sum(SIZES),
          "the publisher's bytes", values)
    summed = {name: value for name, value in monitored.metrics().items()
              if family(values, name)}
    holds(len(summed) > 20, "many sums", summed)
    equal({name: sum(family(values, name).values()) for name in summed}, summed)
    equal([name for name in summed if name in values], [])
    monitored.check_with_promtool(PER_OBJECT, "guest")

    hers = monitored.metrics(PER_OBJECT, "ann")
    equal(list(family(hers, "rabbitmq_queue_messages")), ['{vhost="ann",queue="hers"}'])
    for name in ("rabbitmq_connection_channels", "rabbitmq_channel_consumers"):
        equal(len(family(hers, name)), 1)
    equal(monitored.get(PER_OBJECT)[0], 401)

    route = "/metrics/detailed?family="
    for name in RABBITMQ_FAMILIES:
        holds(len(monitored.metrics(route + name, "guest")) > 2, "more than the identity", name)
    monitored.check_with_promtool(route + "&family=".join(RABBITMQ_FAMILIES), "guest")


def configured(t, *lines):
    path = t.scratch_path("conf")
    path.write_text("".join(f"prometheus.{line}\n" for line in lines))
    return "--config", path


def names_queue(api, route):
    return b'queue="q"' in api.expect(200, "GET", route).body


@case
def per_object_setting_alone_names_no_queue_to_strangers(t):
    broker, api = serve_api(t, *configured(t, "return_per_object_metrics = true"))
    api.create("queues/%2F/q")
    equal([names_queue(client, "/metrics") for client in (api, api._replace(login=None))],
          [True, False])
    api.logged_in("guest", "wrong").expect(401, "GET", "/metrics")
    broker.process.await_text("set prometheus.queue_names_without_login")


@case
def metrics_listeners_may_have_tls_and_name_queues_to_anyone(t):
    authority = Authority(t)
    first = authority.issue_to_broker("first").locked("key-secret")
    second = authority.issue_to_broker("second").locked("key-secret")
    plain = Api(free_port(), login=None)
    secure = Api(free_port(), login=None,
                 tls=ssl.create_default_context(cafile=authority.certificate))
    broker, api = serve_api(t, "--metrics", f"127.0.0.1:{plain.port}", *configured(
        t, "return_per_object_metrics = true", "queue_names_without_login = true",
        "ssl.ip = 127.0.0.1", f"ssl.port = {secure.port}", f"ssl.certfile = {first.certificate}",
        f"ssl.keyfile = {first.key}", "ssl.password = key-secret"))
    api.create("queues/%2F/q")
    for client in (plain, secure):
        equal([names_queue(client, route) for route in ("/metrics", PER_OBJECT, DETAILED)],
              [True] * 3)
        client.expect(404, "GET", "queues")
    stranger = api._replace(login=None)
    equal(names_queue(stranger, "/metrics"), False)
    for route in (PER_OBJECT, DETAILED):
        stranger.expect(401, "GET", route)
    api.expect(503, "GET", "health/checks/certificate-expiration/1/weeks",
               mention="https/prometheus")

    shutil.copy(second.certificate, first.certificate)
    shutil.copy(second.key, first.key)
    broker.process.reload("reloaded the certificate")
    connection = secure.dial()
    t.callback(connection.close)
    equal(connection.sock.getpeercert()["subject"][0][0][1], "second")
