"""Imports, exports and listings stay within the memory budget, and give back what they took."""

import json
import socket

from accounts import exported, fails, imported
from checks import equal, holds
from harness import case
from managed import message, serve_api
from rig import PATIENCE_SECONDS, free_port, wait_for

MIB = 1 << 20
NO_ROOM = "budget has no room"


def repeated(start, item, end, size):
    return start + item * (size // len(item)) + end


# Each would be tens of times its size as one tree. With what the refusal says.
def hostile(size):
    return [(repeated('{"queues":[', "{},", "{}]}", size), "queues[0]"),
            (repeated('{"queues":[', "0,", "0]}", size), "must be an object"),
            (repeated('{"queues":[{"name":"q","arguments":{"a":[', "{},", "{}]}}]}", size),
             "an entry may have at most"),
            (repeated('{"users":[],"metadata":{"a":"', "x", '"}}', size),
             "an entry may have at most"),
            (repeated('{"queues":[', "[", "", size), "an entry may have at most")]


def topology(queues, keys=1):
    return {"queues": [{"name": f"q{number}", "vhost": "/", "durable": False}
                       for number in range(queues)],
            "bindings": [{"source": "amq.direct", "vhost": "/", "destination": f"q{number}",
                          "destination_type": "queue", "routing_key": f"k{key}"}
                         for number in range(queues) for key in range(keys)]}


class Gauge:
    """The broker's memory, from now on. A sanitizer's own memory hides the resident size."""

    def __init__(self, broker):
        self.broker, process = broker, broker.process
        self.used = broker.status()["memory_used"]
        with open(f"/proc/{process.popen.pid}/maps") as maps:
            self.is_sanitized = any("san.so" in line for line in maps)
        with open(f"/proc/{process.popen.pid}/clear_refs", "w") as file:
            file.write("5")
        self.resident = self.bytes_of("VmRSS")

    def bytes_of(self, name):
        return self.broker.process.figure("status", name) * 1024

    def check(self, peak):
        wait_for("the budget to have it back",
                 lambda: self.broker.status()["memory_used"] < self.used + MIB)
        if not self.is_sanitized:
            grown = [self.bytes_of(name) - self.resident for name in ("VmHWM", "VmRSS")]
            holds(grown[0] < peak and grown[1] < 4 * MIB, f"under {peak}, and then little", grown)


@case
def hostile_definitions_cost_no_more_than_their_text(t):
    broker, api = serve_api(t, "--memory", "64M")
    before, gauge = exported(broker), Gauge(broker)
    for text, mention in hostile(8 * MIB):
        api.expect(400, "POST", "definitions", text, mention)
    gauge.check(12 * MIB)
    equal(exported(broker), before)


@case
def hostile_files_are_refused_at_the_start_and_by_ctl(t):
    broker, path = t.serve("sockets", "--memory", "64M"), t.scratch_path("json")
    for text, mention in hostile(2 * MIB)[2:]:
        path.write_text(text)
        fails(broker, 65, mention, "import_definitions", path)
        result = t.attempt_start("--listen", f"127.0.0.1:{free_port()}", "--load-definitions", path)
        holds(result.returncode == 1 and mention in result.stderr, mention, result)
    for size, mention in ((65 * MIB, "larger than 64 MiB"), (9 * MIB, NO_ROOM)):
        with path.open("w") as file:
            file.truncate(size)
        result = t.attempt_start("--listen", f"127.0.0.1:{free_port()}", "--memory", "16M",
                                 "--load-definitions", path)
        holds(result.returncode == 1 and mention in result.stderr, mention, result)


@case
def a_mistake_in_the_syntax_is_placed_and_changes_nothing(t):
    broker, api = serve_api(t)
    start, before = '{"users": [{"name": "ann"}],\n"queues": [\n', exported(broker)
    for rest, mention in [('{"name": "a},\n{"name": "b"}]}', "line 3"), ("", "line 3"),
                          ('{"name": "a", "vhost": "/"}\n{}]}', "line 4, column 1"),
                          ('{"name": "a", "vhost": "/"},]}', "a value expected"),
                          ('{"name": "a", "vhost": "/", "durable": tru}]}', "line 3, column 42"),
                          ('], "other": [1, 2x]}', "line 3"), ("]} {}", "the end expected"),
                          ("],}", "a key expected"), ('], "a" 1}', "':' expected")]:
        api.expect(400, "POST", "definitions", start + rest, mention)
        fails(broker, 65, mention, "import_definitions", input=start + rest)
    api.expect(400, "POST", "definitions/%2F", '{"users": [{"name": nul}]}', "line 1")
    equal(exported(broker), before)


@case
def warnings_of_one_kind_are_summed_up_and_hide_no_other(t):
    queues = [{"name": f"q{number}", "colour": "red"} for number in range(250)]
    warnings = imported(t.serve("sockets"), {"queues": [*queues, {"name": "amq.q"}]}, "-p", "/")
    equal(len(warnings), 102)
    holds("reserved" in warnings[100] and warnings[101].startswith("150 more like this: queues["),
          "the other warning, and the sum", warnings[100:])


@case
def topology_that_cannot_fit_changes_nothing(t):
    broker, api = serve_api(t, "--memory", "16M")
    document = {"queues": [{"name": str(number)} for number in range(40_000)]}
    api.expect(400, "POST", "definitions/%2F", document, "that topology may take")
    equal(broker.status()["queues"], 0)


@case
def long_exports_and_listings_take_less_than_their_text(t):
    broker, api = serve_api(t, "--memory", "256M")
    document = topology(4000, keys=3)
    api.expect(204, "POST", "definitions", document)
    gauge = Gauge(broker)
    export = api.get("definitions")
    equal([len(export[section]) for section in ("queues", "bindings")], [4000, 12_000])
    equal(api.names("queues"), sorted(queue["name"] for queue in document["queues"]))
    equal(len(api.get("bindings")), 16_000)
    text = api.expect(200, "GET", "/metrics/detailed?family=queue_timing_metrics").body
    equal(text.count(b"wirehare_queue_ack_seconds_count"), 4000)
    gauge.check(len(text))
    gauge = Gauge(broker)
    api.expect(204, "POST", "definitions", export)
    gauge.check(12 * MIB)

    equal(exported(broker), export)
    equal(broker.ctl("export_definitions", "-"), json.dumps(export, indent=2) + "\n")
    equal(broker.ctl("-s", "list_queues", "name").split(), [f"q{at}" for at in range(4000)])


@case
def full_memory_refuses_large_requests_and_serves_small_ones(t):
    broker, api = serve_api(t, "--memory", "32M")
    api.expect(204, "POST", "definitions", topology(4000))
    channel, publisher = t.channel(broker), t.channel(broker)
    for queue in ("ballast", "purged", "deleted"):
        channel.declare(queue)
    while not broker.status()["memory_alarm"]:
        publisher.publish("ballast", bytes(MIB // 8))

    # Only the head is sent, so an answer shows that the body was not waited for.
    large = {"Content-Length": str(15 * MIB)}
    api.expect(503, "POST", "definitions", saying=NO_ROOM, headers=large)
    api.expect(503, "POST", "exchanges/%2F/amq.default/publish", saying=NO_ROOM, headers=large)

    def has_taken_more():
        """Announces a body that never comes."""
        before = broker.status()["memory_used"]
        link = t.enter_context(socket.create_connection((api.ip, api.port), PATIENCE_SECONDS))
        link.sendall(f"POST /api/definitions HTTP/1.1\r\nAuthorization: {api.login}\r\n"
                     f"Content-Length: {MIB}\r\nExpect: 100-continue\r\n\r\n".encode())
        holds(before <= 32 * MIB, "no more than the budget", before)
        return b" 100 " in link.recv(100)

    while has_taken_more():
        pass
    api.expect(503, "GET", "queues", saying=NO_ROOM)
    api.expect(503, "GET", "health/checks/alarms", saying="There are alarms")
    for path in ("/metrics", "overview", "health/checks/is-in-service", "queues/%2F/ballast"):
        api.expect(200, "GET", path)
    api.expect(503, "POST", "exchanges/%2F/amq.default/publish", message("purged"), "low on memory")
    api.expect(204, "DELETE", "queues/%2F/purged/contents")
    api.expect(204, "DELETE", "queues/%2F/deleted")
    broker.ctl("purge_queue", "ballast")
    wait_for("room", lambda: api.send("GET", "queues").status, 200)


@case
def the_admin_socket_takes_as_little_as_http(t):
    broker = t.serve("sockets", "--memory", "64M")
    imported(broker, topology(2000, keys=6))
    gauge = Gauge(broker)
    fails(broker, 65, "queues[0]", "import_definitions", input=hostile(MIB)[0][0])
    equal(len(exported(broker)["bindings"]), 12_000)
    equal(len(broker.rows("list_bindings")), 14_000)
    gauge.check(4 * MIB)
    fails(broker, 69, NO_ROOM, "import_definitions", input='{"queues": []}' + " " * (33 * MIB))
    gauge.check(36 * MIB)
