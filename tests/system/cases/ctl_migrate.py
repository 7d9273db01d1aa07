"""wirehare-ctl migrate, with a second wirehare as the old broker."""

import contextlib
import json
import os
import pty
import signal
import subprocess

from admin import (add_user, add_vhost, attempt, export_definitions, fails, log_in,
                   publish_confirmed, set_policy)
from api_client import serve_api
from certificates import Authority
from checks import equal, has, holds
from fixture import LOCAL, TIMEOUT_SECONDS, free_port, wait_for
from harness import case, numbered, texts


def serve_old(t):
    old, api = serve_api(t)
    return old, ("migrate", "--from", f"http://guest:guest@127.0.0.1:{api.port}")


def fill(channel, queue, bodies, arguments=None, **options):
    channel.declare(queue, arguments, durable=True)
    equal(set(publish_confirmed(channel, queue, bodies, delivery_mode=2, **options)), {"ack"})


def counts(new, command):
    result = attempt(new, *command, "--formatter", "json")
    equal(result.returncode, 0)
    return {row["name"]: (row["messages_there"], row["messages_here"])
            for row in json.loads(result.stdout)}


@case
def moves_definitions_and_messages(t):
    (old, command), new = serve_old(t), t.serve("sockets_multicore")
    add_vhost(old, "a/b")
    add_user(old, "ann")
    old.ctl("add_vhost", "shut")
    old.ctl("add_user", "keyless", "x")
    old.ctl("clear_password", "keyless")
    channel = log_in(t, old, "ann").channel()
    fill(channel, "work", numbered(2000), {"x-queue-type": "quorum"}, user_id="ann")
    fill(log_in(t, old, vhost="a/b").channel(), "far", ["one"])
    channel.declare("brief", auto_delete=True)
    channel.declare("routed", durable=True)
    channel.call("queue.bind", queue="routed", exchange="amq.topic", routing_key="#")
    channel.publish("a.b", "copied", exchange="amq.topic", headers={"CC": ["work"]})
    channel.publish("brief", "stays")
    channel.await_ready("brief", 1)

    before, findings = export_definitions(new), new.ctl(*command, "--dry-run")
    for mention in ("user 'keyless'", "queue 'work' in vhost '/'", "queue 'brief' in vhost '/'",
                    "vhost 'shut'"):
        holds(mention in findings, mention, findings)
    holds("vhost 'a/b': to move" not in findings, "no word of a/b", findings)
    equal((export_definitions(new), old.counts("work")), (before, (0, 2000)))

    equal(counts(new, command), {"work": (0, 2000), "far": (0, 1), "routed": (0, 1),
                                 "brief": (1, 0)})
    channel = log_in(t, new, "ann").channel()
    messages = channel.drain("work")
    equal(texts(messages), numbered(2000))
    equal(messages[0].properties, {"delivery_mode": 2, "user_id": "ann"})
    has(channel.get("routed"), routing_key="a.b")
    equal(new.rows("list_parameters"), [])


@case
def copies_a_stream_once(t):
    old, api = serve_api(t, "--data-dir", t.scratch_path("old"))
    command = ("migrate", "--from", f"http://guest:guest@127.0.0.1:{api.port}")
    new = t.serve("sockets", "--data-dir", t.scratch_path("new"))
    stream = {"x-queue-type": "stream"}
    fill(t.channel(old), "log", numbered(300), stream)
    equal(counts(new, command), {"log": (300, 300)})
    fill(t.channel(old), "log", numbered(5), stream)
    fill(t.channel(new), "log", numbered(150), stream)
    equal(counts(new, command), {"log": (305, 455)})


@case
def moves_over_tls_into_a_broker_on_dpdk_with_a_progress_bar(t):
    network, authority = t.direct_network(), Authority(t)
    new, host = t.serve("af_packet", network=network), network.broker
    own = authority.issue_to_broker()
    old = t.start(host, "--listen", "127.0.0.1:5672", "--tls-listen", "127.0.0.1:5671",
                  *own.options(), "--https", "127.0.0.1:15671", "--https-cert", own.certificate,
                  "--https-key", own.key, address=("127.0.0.1", 5672), client=host)
    queues = ["a", "b", "c"]
    for queue in queues:
        fill(t.channel(old), queue, numbered(100))
    command = [*new.ctl_command, "migrate", "--from", "https://guest:guest@127.0.0.1:15671"]
    result = host.attempt(*command)
    holds(result.returncode == 69 and "--cacert" in result.stderr, "a refusal", result)

    screen, terminal = pty.openpty()
    t.callback(os.close, screen)
    run = subprocess.Popen(host.command(*command, "--cacert", authority.certificate.name),
                           cwd=t.scratch, stdout=subprocess.DEVNULL, stderr=terminal)
    t.callback(run.kill)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):  # The terminal has closed.
        while part := os.read(screen, 4096):
            shown += part
    holds(run.wait(TIMEOUT_SECONDS) == 0 and b"\r\033[Kqueue 3 of 3 [" in shown
          and b" of 100\r\033[K" in shown, "a bar that is erased", shown)
    for queue in queues:
        equal((old.counts(queue), texts(t.channel(new).drain(queue))), ((0, 0), numbered(100)))


@case
def copies_no_stream_twice_after_a_crash(t):
    old, api = serve_api(t, "--data-dir", t.scratch_path("old"))
    command = ("migrate", "--from", f"http://guest:guest@127.0.0.1:{api.port}")
    options = ("sockets", "--data-dir", t.scratch_path("new"))
    new = t.serve(*options)
    fill(t.channel(old), "log", numbered(300), {"x-queue-type": "stream"})
    run = t.spawn(LOCAL, *new.ctl_command, *command)
    new.await_counts("log", 0, 300)
    run.kill()
    new.process.crash()
    new = t.serve(*options)
    wait_for("the shovel's end", lambda: new.rows("list_parameters"), [])
    equal(new.counts("log"), (0, 300))


@case
def goes_on_after_an_interruption(t):
    (old, command), new = serve_old(t), t.serve("sockets_multicore")
    # The old broker would drop any message that came back.
    fill(t.channel(old), "work", numbered(1500), {"x-queue-type": "quorum", "x-delivery-limit": 0})
    set_policy(new, "full", "work", {"max-length": 20, "overflow": "reject-publish"})
    run = t.spawn(LOCAL, *new.ctl_command, *command)
    run.await_text("waiting")
    fails(new, 75, "another migrate", *command)
    run.popen.send_signal(signal.SIGINT)
    equal(run.popen.wait(TIMEOUT_SECONDS), 75)
    (status,) = new.rows("shovel_status")
    equal((status["state"], status["blocked_status"], status["destination_queue"]),
          ("terminating", "blocked", "work"))
    equal((sum(old.counts("work")), new.counts("work"), new.rows("list_parameters")),
          (1480, (0, 20), []))

    run = t.spawn(LOCAL, *new.ctl_command, *command)
    run.await_text("queue 'work' in vhost '/': waiting for room")
    new.ctl("clear_policy", "full")
    equal(run.popen.wait(TIMEOUT_SECONDS), 0)
    equal((old.counts("work"), new.rows("shovel_status")), ((0, 0), []))
    equal(texts(t.channel(new).drain("work")), numbered(1500))


@case
def says_what_is_wrong(t):
    (old, command), new = serve_old(t), t.serve("sockets")
    fill(t.channel(old), "work", ["one"])
    fails(new, 64, "--from", "migrate")
    wrong = command[2].replace(":guest@", ":hush@")
    holds("hush" not in fails(new, 69, "refuses the login", *command[:2], wrong), "no password", "")
    result = attempt(new, *command[:2], command[2].replace(":guest@", "@"), "--amqp-port",
                     free_port(), input="guest\n")
    holds(result.returncode == 69 and "queue 'work' in vhost '/': the source" in result.stderr,
          "the queue that failed", result)
    equal(old.counts("work"), (0, 1))
