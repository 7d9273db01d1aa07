"""wirehare-perf and the benchmarks work, and their checks can fail. Speed is never asserted."""

import json
import re
import select
import socket
import struct
import sys
import tempfile
import threading
from pathlib import Path
from xml.etree import ElementTree

import wire
from checks import equal, holds
from fixture import (BROKER_IP, CLIENT_LINK, LOCAL, MULTICORE, NEIGHBOUR_IP, SOURCE, core_list,
                     require_root, wait_for)
from harness import case

BENCH = SOURCE / "perf/bench/run"

# Options, and how many messages they make in all.
LOADS = [
    ("-C 20000", 20000),
    ("-C 2000 -c 100 -q 10 -s 1024", 2000),
    ("-C 20 -c 2 -s 300000 --in-flight 4", 20),
    ("-C 1000 -x 3 -y 7 --queues 2 -q 20 -c 50", 3000),
    ("-C 3000 -x 2 -y 3 --queues 40 --vary -s 200 -f persistent", 6000),
    ("-C 1000 -y 2 --queues 4 --type topic --idle-bindings 500", 1000),
    ("-C 1000 --type direct", 1000),
    ("-C 500 --type fanout --queues 3 -x 2 -y 7 -q 20 -c 50 --vary -s 1024", 3000),
    ("-C 500 --type fanout --queues 4 -y 4 --backlog 100 --in-flight 8", 2400),
    ("-C 1001 -q 100 -A 30", 1001),
    ("-C 1001 -q 100 --shuffle-acks", 1001),
    ("-C 5000 --autoack --backlog 700 -x 2", 11400),
    ("-C 200 --rate 2000 -qa x-queue-type=classic,note=7", 200),
    ("-C 200 --rate 2000 -c 10 --sleep", 200),
    ("-C 2000 --stream -q 100 -c 50 -x 2 -y 6 --queues 2 --backlog 100", 12600),
    ("-C 2000 --stream -q 100 -A 30 --queues 3 --vary -s 2000", 2000),
    ("-C 3000 --keys 7 --ordered -x 2 -y 5 -q 3 --vary", 6000),
    ("-C 3000 --resend-every 3 -c 20 -y 2 --queues 2 --vary", 2000),
    ("-C 900 --resend-every 9 --keys 500 --ordered --type fanout --queues 2 -y 4", 1600),
]


def perf(t, host, *args):
    return host.attempt(t.build / "wirehare-perf", *args, timeout=300)


def uri_of(broker):
    return "amqp://guest:guest@{}:{}/%2f".format(*broker.address)


def checked(result):
    holds(result.returncode == 0, "status 0", result)
    summary = json.loads(result.stdout)
    latency = summary["latency_us"]
    holds(0 < latency["p50"] <= latency["p99"] <= latency["p99.9"] <= latency["max"],
          "rising percentiles", latency)
    return summary["checked"]


@case(setup=[MULTICORE, "af_xdp"])
def every_kind_of_load_arrives_whole_and_leaves_nothing(t, setup):
    broker = t.serve(setup)
    for options, messages in LOADS:
        result = perf(t, broker.client, "--uri", uri_of(broker), "--json", *options.split())
        equal((options, checked(result)), (options, messages))
    equal(broker.rows("list_queues"), [])


@case
def dpdk_client_loads_a_broker_over_memif(t):
    host, device = t.host(), "net_memif0,socket=test,role="
    t.start(host, "--nic", f"{device}server", "--address", f"{BROKER_IP}/24",
            "--allow-remote-guest", address=(BROKER_IP, 5672), client=host)
    for size in (16, 5000):
        result = perf(t, host, "--nic", f"{device}client", "--address", f"{NEIGHBOUR_IP}/24",
                      "--uri", f"amqp://{BROKER_IP}", "--json", "-C", 20000, "-c", 500, "-s", size)
        equal(checked(result), 20000)
        counts = json.loads(result.stdout)["device"]
        for way in ("rx", "tx"):
            holds(20000 * size < counts[f"{way}_bytes"]
                  <= 1514 * counts[f"{way}_packets"], "every body in a packet", counts)


@case
def broker_outlives_memif_peers_that_leave_while_it_polls(t):
    # With the broker on one CPU, about one disconnect in 40 preempts its data core during a burst.
    host, device, cpu = t.host(), "net_memif0,socket=test,role=", core_list((1,))
    broker = t.spawn_broker(host, "taskset", "-c", cpu, t.build / "wirehare", "--cores", cpu,
                            "--spin", "--nic", f"{device}server", "--address", f"{BROKER_IP}/24",
                            "--allow-remote-guest", "--admin-socket", t.scratch_path("sock"),
                            "--in-memory")
    for _ in range(30):
        result = host.attempt("taskset", "-c", core_list((0,)), t.build / "wirehare-perf", "--json",
                              "--nic", f"{device}client", "--address", f"{NEIGHBOUR_IP}/24",
                              "--uri", f"amqp://{BROKER_IP}", "-C", 1000, "-c", 20, "-q", 20)
        equal(checked(result), 1000)
        equal(broker.popen.poll(), None)


@case
def dpdk_client_runs_on_several_cores(t):
    broker = t.serve("af_packet")
    broker.client.run("ip", "address", "flush", "dev", CLIENT_LINK)
    result = perf(t, broker.client, "--nic", f"net_af_packet0,iface={CLIENT_LINK}", "--address",
                  f"{NEIGHBOUR_IP}/24", "--uri", uri_of(broker), "--cores", core_list((0, 1)),
                  "--json", "-C", 2000, "-x", 5, "-y", 4, "--queues", 3, "-q", 50)
    equal(checked(result), 10000)


@case
def each_core_of_the_client_has_its_own_fanout(t):
    result = perf(t, LOCAL, "--uri", uri_of(t.serve("sockets")), "--cores", core_list((0, 1)),
                  "--json", "-C", 1000, "--type", "fanout", "-x", 2, "-y", 5, "--queues", 5)
    equal(checked(result), 5000)


@case
def timed_run_prints_a_line_each_second(t):
    result = perf(t, LOCAL, "--uri", uri_of(t.serve("sockets")), "--warmup", 1, "-z", 2, "-r", 100)
    equal([line.split()[0] for line in result.stdout.splitlines()],
          ["warm", "time", "time", "consumed", "latency", "all"])


@case(shape=["-x 1", "-x 2 -y 5 --queues 3 -q 10"])
def one_run_consumes_what_another_published(t, shape):
    broker = t.serve("sockets")
    args = ["--uri", uri_of(broker), "--json", "-u", "kept", "-c", 100, "--in-flight", 10,
            "-C", 1001, *shape.split()]
    messages = 1001 * int(shape.split()[1])
    equal(checked(perf(t, LOCAL, *args, "--only", "publish")), 0)
    wait_for("queued messages", lambda: sum(
        row["messages"] for row in broker.rows("list_queues", "messages")), messages)
    equal(checked(perf(t, LOCAL, *args, "--only", "consume")), messages)


@case
def consuming_less_than_was_expected_fails_the_run(t):
    args = ["--uri", uri_of(t.serve("sockets")), "-u", "kept", "-c", 10]
    result = perf(t, LOCAL, *args, "--only", "publish", "-C", 99)
    equal([line.split()[0] for line in result.stdout.splitlines()[-2:]], ["confirmed", "latency"])
    result = perf(t, LOCAL, *args, "--only", "consume", "-C", 100, "--timeout", 1)
    holds(result.returncode == 1 and "lost" in result.stderr, "status 1 and a loss", result)


@case
def both_flags_make_queues_durable(t):
    broker = t.serve("sockets")
    for name, flag in (("a", ""), ("b", "-f durable"), ("c", "-f persistent")):
        checked(perf(t, LOCAL, "--uri", uri_of(broker), "--json", "-C", 1, "-u", name,
                     *flag.split()))
    equal({row["name"]: row["durable"] for row in broker.rows("list_queues", "name", "durable")},
          {"a": False, "b": True, "c": True})


class FaultyProxy:
    """A proxy that changes the tenth delivery on its way to the client."""

    def __init__(self, t, broker, change):
        self.listener = t.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.upstream, self.change, self.count = broker.address, change, 0
        self.held = None

    def serve(self, connections):
        for _ in range(connections):
            client, _ = self.listener.accept()
            threading.Thread(target=self.relay, args=(client,), daemon=True).start()

    def relay(self, client):
        with client, socket.create_connection(self.upstream) as broker:
            unparsed, message = b"", b""
            try:
                while True:
                    ready = select.select([client, broker], [], [])[0][0]
                    if not (data := ready.recv(1 << 16)):
                        return
                    if ready is client:
                        broker.sendall(data)
                    else:
                        unparsed, message = self.pass_on(client, unparsed + data, message)
            except OSError:
                return

    def pass_on(self, client, unparsed, message):
        while len(unparsed) >= 7 and len(unparsed) >= (end := 8 + int.from_bytes(unparsed[3:7])):
            frame, unparsed = unparsed[:end], unparsed[end:]
            message += frame
            if frame[0] == wire.BODY:
                client.sendall(self.alter(message))
            elif frame[0] == wire.HEADER or frame[7:11] == struct.pack(">HH", 60, 60):
                continue
            else:
                client.sendall(message)
            message = b""
        return unparsed, message

    def alter(self, message):
        self.count += 1
        if self.count == 10:
            self.held = message if self.change == "swap" else None
            return {"drop": b"", "double": message * 2, "swap": b""}[self.change]
        message, self.held = message + (self.held or b""), None
        return message


ERRORS = {"drop": "lost", "double": "twice", "swap": "order"}


@case(change=ERRORS, consumers=[1, 2])
def loss_duplication_and_reordering_fail_the_run(t, change, consumers):
    broker = t.serve("sockets")
    proxy = FaultyProxy(t, broker, change)
    threading.Thread(target=proxy.serve, args=(consumers + 1,), daemon=True).start()
    # With a backlog, the consumer that subscribes first gets all of it.
    result = perf(t, LOCAL, "--uri", f"amqp://127.0.0.1:{proxy.listener.getsockname()[1]}",
                  "--autoack", "-y", consumers, "-c", 50, "--backlog", 50, "-C", 1, "--timeout", 5)
    holds(result.returncode == 1 and ERRORS[change] in result.stderr,
          f"status 1 and the word {ERRORS[change]!r}", result)


@case(change=ERRORS, load=["--stream -q 100", "--keys 1 --ordered --autoack"])
def faults_in_a_stream_or_within_a_key_fail_the_run(t, change, load):
    proxy = FaultyProxy(t, t.serve("sockets"), change)
    threading.Thread(target=proxy.serve, args=(3,), daemon=True).start()
    result = perf(t, LOCAL, "--uri", f"amqp://127.0.0.1:{proxy.listener.getsockname()[1]}",
                  *load.split(), "-y", 2, "-c", 50, "--backlog", 50, "-C", 1, "--timeout", 5)
    holds(result.returncode == 1 and ERRORS[change] in result.stderr,
          f"status 1 and the word {ERRORS[change]!r}", result)


@case(change=["drop", "double"])
def a_fault_in_one_queue_of_a_fanout_fails_the_run(t, change):
    proxy = FaultyProxy(t, t.serve("sockets"), change)
    threading.Thread(target=proxy.serve, args=(3,), daemon=True).start()
    result = perf(t, LOCAL, "--uri", f"amqp://127.0.0.1:{proxy.listener.getsockname()[1]}",
                  "--type", "fanout", "--queues", 2, "-y", 2, "-q", 2, "-C", 50, "--timeout", 5)
    holds(result.returncode == 1 and ERRORS[change] in result.stderr,
          f"status 1 and the word {ERRORS[change]!r}", result)


@case
def refusals_and_mistakes_are_explained(t):
    host, port = t.serve("sockets").address
    for args, status, mention in [
        (["--uri", f"amqp://guest:wrong@{host}:{port}"], 1, "ACCESS_REFUSED"),
        (["--uri", f"amqp://{host}:{port}/else%20where"], 1, "else where"),
        (["--uri", f"http://{host}:{port}"], 2, "--uri"),
        (["--size", 15], 2, "--size"),
        (["--only", "publish", "-c", 1], 2, "--queue"),
        (["--only", "publish", "-u", "kept"], 2, "--confirm"),
        (["--only", "consume", "-u", "kept"], 2, "--pmessages"),
        (["--stream"], 2, "--qos"),
        (["--ordered"], 2, "--keys"),
        (["--qos", 2, "-A", 3], 2, "--qos"),
        (["--type", "fanout", "--queues", 2], 2, "a consumer for each queue"),
        (["--cores", core_list((0, 1))], 2, "--cores"),
    ]:
        # If wirehare-perf wrongly accepts the options, it must not connect to the default address.
        own = [] if "--uri" in args else ["--uri", f"amqp://{host}:{port}"]
        result = perf(t, LOCAL, *own, *args)
        holds(result.returncode == status and mention in result.stderr,
              f"status {status} and a mention of {mention}", result)


@case
def core_costs_covers_every_case(t):
    table = LOCAL.run(t.build / "perf" / "core-costs", *core_list((0, 1)).split(","), 200_000,
                      timeout=300)
    equal([table.count(title) for title in ("acks in order", "shuffled", "prefetch 1")], [4, 2, 2])


def bench(t, *args):
    require_root("for network namespaces")
    return LOCAL.run(sys.executable, BENCH, t.build, "--runs", 1, "--seconds", 1, "--attempts", 1,
                     *args, timeout=600)


def twin(t, name):
    """The options that make this build a peer of itself."""
    return ["--peer-name", name, "--peer-command",
            f"{t.build}/wirehare --listen {{address}}:{{port}} --allow-remote-guest --in-memory"
            " --admin-socket {directory}/twin.sock"]


def cells(tables, title, row):
    """The rest of the first row with that name, in the first table whose title has those words."""
    found = re.search(rf"{re.escape(title)}.*?^\| {re.escape(row)}[^|]*\| (.*?) \|$", tables,
                      re.DOTALL | re.MULTILINE)
    holds(found, f"a row {row!r} under {title!r}", tables)
    return found[1].split(" | ")


def ratios(tables, title, row):
    return sum("x**" in cell for cell in cells(tables, title, row))


@case
def bench_compares_with_peers_and_draws(t):
    svg = t.scratch_path("svg")
    tables = bench(t, "--parts", "compare", "--only", "small", "--links", "memif", "--svg", svg,
                   *twin(t, "twin"), *twin(t, "triplet"))
    holds("| Scenario | twin | triplet | memif" in tables, "a column for each", tables)
    equal(ratios(tables, "the ratio to each other broker", "16 B"), 2)
    equal(ratios(tables, "without a broker", "16 B"), 1)
    labels = [text.text for text in ElementTree.parse(svg).iterfind("{*}text")]
    holds("twin" in labels and "16 B, prefetch 1000" in labels, "the peer and the scenario", labels)


@case
def bench_compares_with_a_baseline_and_a_bare_relay(t):
    """The baseline stands for release 0.1.0, which does not know --in-memory."""
    baseline = t.scratch_path("build")
    baseline.mkdir()
    (baseline / "wirehare").write_text(f"""#!/bin/sh
        case "$*" in --help) exit 0 ;; *--in-memory*) exit 2 ;; esac
        echo started >>{baseline}/log
        exec {t.build}/wirehare --in-memory "$@"
        """)
    (baseline / "wirehare").chmod(0o755)
    tables = bench(t, "--parts", "compare", "--only", "workers", "--links", "sockets", "--no-peer",
                   "--svg", t.scratch_path("svg"), "--baseline", baseline)
    equal((baseline / "log").read_text(), "started\n")
    equal(ratios(tables, "| The baseline |", "100 workers"), 1)
    equal(ratios(tables, "without a broker", "100 workers"), 1)


@case
def bench_reports_the_median_of_the_ratios_within_rounds(t):
    script = "import runs; print(runs.ratio_text([2, 30, 100], [1, 10, 100]))"
    equal(LOCAL.run(sys.executable, "-Bc", script, cwd=BENCH.parent,
                    env={"PYTHONPATH": SOURCE / "tests/system"}), "**2.00x** (1.00 to 3.00)\n")


# The options of a part, and the title and the row of a table that must have a ratio.
PART_ROWS = {
    "features": ("--only limits", "Features: twin", "16 B"),
    "idle": ("", "without --spin", "twin"),
    "streams": ("--stream-mib 8 --rest 0", "A stream of 16 B", "Replay"),
    "tls": ("--only handshakes", "during handshakes", "sockets over veth"),
}


@case(part=PART_ROWS)
def bench_prints_the_ratios_of_a_part(t, part):
    options, title, row = PART_ROWS[part]
    tables = bench(t, "--parts", part, "--links", "sockets", *options.split(), *twin(t, "twin"))
    holds(ratios(tables, title, row) > 0, "a ratio", tables)


@case
def bench_explains_mistakes(t):
    for args, mention in [
        (["--peer-command", "a", "--peer-command", "b"], "--peer-name"),
        (["--peer-command", "a {adress}"], "adress"),
        (["--peer-command", "a", "--peer-name", "RabbitMQ", "--rabbitmq"], "same name"),
        (["--baseline", t.scratch], "no wirehare"),
    ]:
        # If the options are wrongly accepted, this choice of scenarios leaves nothing to run.
        result = LOCAL.attempt(sys.executable, BENCH, t.build, "--parts", "growth", "--only",
                               "small", *args)
        holds(result.returncode == 2 and mention in result.stderr.splitlines()[-1],
              f"status 2 and a mention of {mention}", result)


@case
def bench_refuses_a_disk_that_is_memory(t):
    result = LOCAL.attempt(sys.executable, BENCH, t.build, "--parts", "disk", "--no-peer",
                           "--directory", "/dev/shm")
    holds(result.returncode == 1 and "tmpfs" in result.stderr, "status 1 and the reason", result)


# The scenarios that need no fio, and the last row of each.
DISK_ROWS = {"persistent": "| 1 KiB |", "transient": "| --data-dir, durable queue"}


@case(scenario=DISK_ROWS)
def bench_measures_the_disk_and_leaves_nothing_on_it(t, scenario):
    require_root("for network namespaces")
    directory = Path(t.enter_context(tempfile.TemporaryDirectory(dir=t.build)))
    tables = LOCAL.run(sys.executable, BENCH, t.build, "--parts", "disk", "--links", "sockets",
                       "--no-peer", "--runs", 1, "--seconds", 1, "--backlog-mib", 16, "--rest", 0,
                       "--only", scenario, "--directory", directory, timeout=600)
    holds(DISK_ROWS[scenario] in tables, "a whole table", tables)
    equal(list(directory.iterdir()), [])


# Scenarios of the cluster part, and a row that each must fill.
CLUSTER_ROWS = {
    "brief": {"killed": "| SIGKILL |", "lone_confirm": "| A lone confirm, p50 |"},
    "rest": {"switchover": "| Switchover |", "paused": "| SIGSTOP |", "on_primary": "| 1 KiB |",
             "cut_off": "| All links cut |", "three_copies": "| 1 KiB, confirmed and consumed |"},
}


@case(scenarios=CLUSTER_ROWS)
def bench_measures_a_cluster_and_leaves_nothing(t, scenarios):
    require_root("for network namespaces")
    directory = Path(t.enter_context(tempfile.TemporaryDirectory(dir=t.build)))
    rows = CLUSTER_ROWS[scenarios]
    tables = LOCAL.run(sys.executable, BENCH, t.build, "--parts", "cluster", "--links", "sockets",
                       "--no-peer", "--runs", 1, "--seconds", 1, "--queued", 10_000,
                       "--only", *rows, "--directory", directory, timeout=600)
    holds(all(row in tables for row in rows.values()), "a row for each", tables)
    equal(list(directory.iterdir()), [])
