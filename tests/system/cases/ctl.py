"""Each wirehare-ctl command, against a real broker."""

import json
import re

from admin import fails
from checks import equal, has, holds, includes
from fixture import BOTH_TRANSPORTS, MULTICORE, wait_for
from harness import case, numbered

DEFAULT_COLUMNS = {
    "list_queues": "name messages",
    "list_connections": "user peer_host peer_port state",
    "list_channels": "pid user consumer_count messages_unacknowledged",
    "list_consumers": "queue_name channel_pid consumer_tag ack_required prefetch_count active"
                      " arguments",
}
# A name, and its cell in a table.
HOSTILE_NAMES = {
    "tab\there": r"tab\there",
    "back\\tslash": r"back\\tslash",
    "\x1b[2Jescape": r"\u001b[2Jescape",
    "c1\x9b2J\x85": r"c1\u009b2J\u0085",
    "nul\0del\x7f": r"nul\u0000del\u007f",
    'quote" %s%n': 'quote" %s%n',
    "grüß £ 🐇": "grüß £ 🐇",
    "--silent": "--silent",
    "x" * 255: "x" * 255,
}


def busy_broker(t):
    """The queue "work" has 7 ready messages, and the returned channel holds 3 more."""
    broker = t.serve(MULTICORE)
    channel = t.connect(broker, client_properties={"product": "tester", "nested": {"n": 1}},
                        heartbeat=600, frame_max=8192, channel_max=9).channel(5)
    channel.declare("work", {"note": "hello"}, durable=True)
    channel.call("confirm.select")
    channel.publish_all("work", numbered(10))
    channel.confirms(10)
    channel.qos(3)
    channel.consume("work", consumer_tag="worker")
    channel.deliveries(3)
    broker.await_counts("work", 3, 7)
    return broker, channel


def whole_row(broker, command):
    """The only row of a listing, with every column that --help names."""
    columns = re.search(rf"{command} .*\n((?: {{6}}.*\n)+)", broker.ctl("--help"))[1].split()
    [row] = broker.rows(command, *columns)
    equal(list(row), columns)
    return row


@case
def status_gives_the_version(t):
    broker = t.serve(MULTICORE)
    version = broker.ctl("--version").split()[-1]
    includes(broker.status(), {"version": version})
    table = broker.ctl("status")
    holds(f"version\t{version}" in table.splitlines(), "a row with the version", table)


@case
def empty_listings_have_their_default_columns(t):
    broker = t.serve(MULTICORE)
    for command, columns in DEFAULT_COLUMNS.items():
        equal(broker.ctl(command), columns.replace(" ", "\t") + "\n")
        equal(broker.rows(command), [])


@case
def list_queues(t):
    broker, channel = busy_broker(t)
    includes(whole_row(broker, "list_queues"), {
        "name": "work", "durable": True, "auto_delete": False, "exclusive": False,
        "arguments": {"note": "hello"}, "messages_ready": 7, "messages_unacknowledged": 3,
        "messages": 10, "consumers": 1})
    equal(broker.ctl("list_queues", "name", "messages_unacknowledged", "messages_ready"),
          "name\tmessages_unacknowledged\tmessages_ready\nwork\t3\t7\n")
    channel.declare("mine", exclusive=True, auto_delete=True)
    equal(sorted(broker.ctl("list_queues", "-s", "name", "exclusive", "auto_delete").splitlines()),
          ["mine\ttrue\ttrue", "work\tfalse\tfalse"])


@case
def list_connections(t):
    broker, channel = busy_broker(t)
    peer_port = channel.connection.socket.getsockname()[1]
    includes(whole_row(broker, "list_connections"), {
        "name": f"127.0.0.1:{peer_port} -> 127.0.0.1:{broker.address[1]}", "user": "guest",
        "vhost": "/", "peer_host": "127.0.0.1", "peer_port": peer_port, "host": "127.0.0.1",
        "port": broker.address[1], "state": "running", "channels": 1, "timeout": 600,
        "frame_max": 8192, "channel_max": 9,
        "client_properties": {"product": "tester", "nested": {"n": 1}}})
    equal(broker.ctl("-s", "list_connections"), f"guest\t127.0.0.1\t{peer_port}\trunning\n")


@case
def list_channels(t):
    broker, channel = busy_broker(t)
    connection = whole_row(broker, "list_connections")
    row = whole_row(broker, "list_channels")
    includes(row, {
        "name": f"{connection['name']} (5)", "connection": connection["pid"], "number": 5,
        "user": "guest", "vhost": "/", "confirm": True, "consumer_count": 1,
        "messages_unacknowledged": 3, "prefetch_count": 3, "global_prefetch_count": 0})
    equal(broker.ctl("-s", "list_channels"), f"{row['pid']}\tguest\t1\t3\n")
    channel.qos(20, is_global=True)
    includes(whole_row(broker, "list_channels"), {"global_prefetch_count": 20})


@case
def list_consumers(t):
    broker, _ = busy_broker(t)
    pid = whole_row(broker, "list_channels")["pid"]
    includes(whole_row(broker, "list_consumers"), {
        "queue_name": "work", "channel_pid": pid, "consumer_tag": "worker", "ack_required": True,
        "prefetch_count": 3, "active": True, "arguments": {}})
    equal(broker.ctl("-s", "list_consumers"), f"work\t{pid}\tworker\ttrue\t3\ttrue\t{{}}\n")


@case
def list_exchanges_and_bindings(t):
    broker = t.serve(MULTICORE)
    channel = t.channel(broker)
    channel.call("exchange.declare", exchange="logs", type="topic", internal=True,
                 arguments={"alternate-exchange": "rest"})
    channel.declare("errors")
    channel.bind("errors", "logs", "*.error", {"note": 1})
    channel.bind_exchange("amq.fanout", "logs")
    exchanges = broker.rows("list_exchanges", "name", "type", "durable", "internal", "arguments")
    equal(exchanges[-1], {"name": "logs", "type": "topic", "durable": False, "internal": True,
                          "arguments": {"alternate-exchange": "rest"}})
    equal(broker.ctl("list_exchanges").splitlines()[:3],
          ["name\ttype", "\tdirect", "amq.direct\tdirect"])
    equal(broker.ctl("list_bindings").splitlines(), [
        "source_name\tsource_kind\tdestination_name\tdestination_kind\trouting_key\targuments",
        "\texchange\terrors\tqueue\terrors\t{}",
        "amq.fanout\texchange\tlogs\texchange\t\t{}",
        'logs\texchange\terrors\tqueue\t*.error\t{"note":1}'])


@case
def delete_queue_heeds_its_conditions_and_cancels_consumers(t):
    broker, channel = busy_broker(t)
    listener = t.channel(broker)
    listener.qos(1)
    listener.consume("work", consumer_tag="told")
    listener.delivery()
    fails(broker, 69, "in use", "delete_queue", "work", "--if-unused")
    fails(broker, 69, "not empty", "delete_queue", "work", "--if-empty")
    fails(broker, 64, "delete_queue", "purge_queue", "work", "--if-empty")
    equal(broker.ctl("delete_queue", "work"), "Deleted queue 'work' with 6 ready messages\n")
    has(listener.expect("basic.cancel"), consumer_tag="told")
    fails(broker, 69, "work", "delete_queue", "work")


@case
def counts_are_exact_as_soon_as_publishes_are_confirmed(t):
    broker = t.serve(MULTICORE)
    channel = t.channel(broker)
    channel.declare("exact")
    channel.call("confirm.select")
    for before in range(0, 1000, 50):
        channel.publish_all("exact", numbered(50))
        channel.confirms(50, first=before + 1)
        equal(broker.counts("exact"), (0, before + 50))


@case
def long_listing_is_whole(t):
    broker, names = t.serve(MULTICORE), [f"queue-{number:0100}" for number in range(5000)]
    channel = t.channel(broker)
    for name in names:
        channel.send("queue.declare", queue=name, no_wait=True)
    channel.declare(names[-1])
    equal(sorted(broker.ctl("-s", "list_queues", "name").splitlines()), names)


@case
def purge_queue_spares_what_is_unacknowledged(t):
    broker, _ = busy_broker(t)
    confirmation = broker.ctl("purge_queue", "work")
    holds("work" in confirmation, "a confirmation that names the queue", confirmation)
    equal(broker.counts("work"), (3, 0))
    equal(list(json.loads(broker.ctl("purge_queue", "work", "--formatter=json"))), ["message"])


@case(by=["name", "pid"])
def close_connection_sends_320_and_requeues(t, by):
    broker, channel = busy_broker(t)
    target = whole_row(broker, "list_connections")[by]
    bystander = t.channel(broker)
    equal(broker.ctl("-q", "close_connection", target, "for maintenance"), "")
    has(channel.connection.await_close(), reply_code=320,
        reply_text="CONNECTION_FORCED - for maintenance")
    channel.connection.accept_close()
    broker.await_counts("work", 0, 10)
    wait_for("connections", lambda: len(broker.rows("list_connections")), 1)
    equal(bystander.ready("work"), 10)


@case
def mistakes_are_explained(t):
    broker = t.serve(MULTICORE)
    fails(broker, 64, "list_rabbits", "list_rabbits")
    fails(broker, 64, "colour", "list_queues", "name", "colour")
    fails(broker, 64, "purge_queue", "purge_queue")
    fails(broker, 64, "close_connection", "close_connection")
    fails(broker, 69, "missing", "purge_queue", "missing")
    fails(broker, 69, "nobody", "close_connection", "nobody")


@case
def hostile_queue_names_stay_text(t):
    broker = t.serve(MULTICORE)
    channel = t.channel(broker)
    for name in HOSTILE_NAMES:
        channel.declare(name)
        channel.publish(name)
        channel.await_ready(name, 1)
    equal(sorted(broker.ctl("-s", "list_queues").split("\n")[:-1]),
          sorted(f"{cell}\t1" for cell in HOSTILE_NAMES.values()))
    equal({row["name"] for row in broker.rows("list_queues")}, set(HOSTILE_NAMES))
    for name in HOSTILE_NAMES:
        if "\0" not in name:
            broker.ctl("purge_queue", "--", name)
            equal(channel.ready(name), 0)


@case
def values_that_json_lacks_do_not_break_listings(t):
    broker = t.serve(MULTICORE)
    odd = {"nul\0key": 1, "\udcffkey": "\udcffvalue", "bytes": b"\xff\x00", "nan": float("nan")}
    channel = t.channel(broker, client_properties={"product": "odd", **odd})
    channel.declare("odd", odd)
    channel.consume("odd", consumer_tag="forged\nrow", arguments=odd)
    includes(whole_row(broker, "list_connections")["client_properties"], {"product": "odd"})
    includes(whole_row(broker, "list_queues"), {"name": "odd"})
    includes(whole_row(broker, "list_consumers"), {"queue_name": "odd"})
    equal(broker.ctl("-s", "list_consumers").count("\n"), 1)


@case(setup=BOTH_TRANSPORTS)
def list_connections_shows_tcp_stats(t, setup):
    broker = t.serve(setup)
    channel = t.channel(broker)
    channel.declare("work")
    [row] = broker.rows("list_connections", "rtt_us", "peer_window", "congestion_window",
                        "retransmissions", "peer_port")
    holds(0 < row["rtt_us"] < 10_000_000 and row["peer_window"] > 10_000
          and row["congestion_window"] > 1000 and row["retransmissions"] < 10
          and row["peer_port"] == channel.connection.socket.getsockname()[1], "live stats", row)
