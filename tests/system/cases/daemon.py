"""The wirehare program: starting, idling, admitting clients and stopping."""

import dataclasses
import os
import random
import shutil
import signal
import stat
import time
from pathlib import Path

from checks import equal, has, holds
from fixture import (AMQP_PORT, BROKER_IP, BROKER_LINK, LOCAL, SETUPS, TIMEOUT_SECONDS, Broker,
                     free_port, require_root)
from harness import case

IDLE_SECONDS = 5

# A command line, and what its error message must mention.
BAD_COMMAND_LINES = [
    ("--no-such-option", "--no-such-option"),
    ("stray", "stray"),
    ("--listen", "--listen"),
    ("--listen 127.0.0.1:99999", "99999"),
    ("--listen 127.0.0.1:", "--listen"),
    ("--cores one", "--cores"),
    ("--cores 0,,1", "--cores"),
    ("--cores 99999", "99999"),
    ("--memory lots", "lots"),
    ("--disk-free-limit 1G --in-memory", "--data-dir"),
    ("--in-memory --data-dir here", "contradicts"),
    ("--disk-free-limit plenty", "plenty"),
    ("--nic net_null0", "--address"),
    ("--address 192.0.2.1/24", "--nic"),
    ("--nic net_null0 --address 192.0.2.1/33", "192.0.2.1/33"),
    ("--nic net_null0 --address 192.0.2.256/24", "192.0.2.256"),
    ("--nic net_null0 --address 192.0.2.1/24 --gateway nowhere", "nowhere"),
    ("--nic net_null0 --address 192.0.2.1/24 --port 65536", "65536"),
]


@case
def bad_command_lines_are_explained(t):
    for line, mention in BAD_COMMAND_LINES:
        result = t.attempt_start(*line.split())
        holds(result.returncode == 2 and mention in result.stderr,
              f"status 2 and a mention of {mention} for: {line}",
              (result.returncode, result.stderr))


@case
def port_in_use_is_explained(t):
    host, port = t.serve("sockets").address
    result = t.attempt_start("--listen", f"{host}:{port}")
    holds(result.returncode > 0 and str(port) in result.stderr, "a failure that names the port",
          (result.returncode, result.stderr))


@case
def idle_default_broker_uses_under_2_percent_of_a_cpu(t):
    host = t.host()
    broker = t.start(host, "--data-dir", t.scratch_path("data"), address=("127.0.0.1", AMQP_PORT),
                     client=host)
    channel = t.channel(broker)
    channel.declare("idle")
    channel.consume("idle")

    started, before = time.monotonic(), broker.process.cpu_seconds()
    time.sleep(IDLE_SECONDS)
    share = (broker.process.cpu_seconds() - before) / (time.monotonic() - started)
    holds(share < 0.02, "under 2%", f"{share:.1%}")

    channel.publish("idle", "awake")
    equal(channel.delivery().text, "awake")


def check_orderly_stop(t, broker, how):
    channels = [t.channel(broker) for _ in range(4)]
    channels[0].declare("work")
    channels[0].publish_all("work", ["held", "ready"])
    channels[0].hold("work")
    broker.process.popen.send_signal(how)
    for channel in channels:
        close = channel.connection.await_close()
        has(close, reply_code=320)
        holds(close.reply_text.startswith("CONNECTION_FORCED"), "CONNECTION_FORCED", close)
    # The first client never answers, and must not keep the broker alive.
    for channel in channels[1:]:
        channel.connection.accept_close()
    equal(broker.process.popen.wait(TIMEOUT_SECONDS), 0)


@case(setup=SETUPS)
def sigterm_closes_connections_with_320(t, setup):
    check_orderly_stop(t, t.serve(setup), signal.SIGTERM)


@case
def sigint_closes_connections_with_320(t):
    check_orderly_stop(t, t.serve("sockets"), signal.SIGINT)


def refuses_guest(connection):
    connection.greet()
    with connection.fails("ACCESS_REFUSED"):
        connection.login()


@case
def remote_guest_is_refused_over_dpdk(t):
    refuses_guest(t.dial(t.serve("af_packet", remote_guest=False)))


@case
def guest_is_let_in_from_loopback_only(t):
    network = t.direct_network()
    network.broker.add_address(BROKER_LINK, BROKER_IP)
    remote = t.start(network.broker, "--listen", f"0.0.0.0:{AMQP_PORT}",
                     address=(BROKER_IP, AMQP_PORT), client=network.client)
    refuses_guest(t.dial(remote))
    t.connect(dataclasses.replace(remote, address=("127.0.0.1", AMQP_PORT), client=network.broker))
    equal(remote.rows("list_connections", "peer_host").count({"peer_host": "127.0.0.1"}), 1)


@case(where=["xdg", "tmp"])
def ordinary_user_needs_no_admin_socket_option(t, where):
    require_root("to become another user")
    user = random.randrange(61184, 65520)  # the range that systemd keeps for transient users
    home = t.scratch / "home"
    (home / "bin").mkdir(parents=True)
    t.scratch.chmod(0o755)
    os.chown(home, user, user)
    for program in ("wirehare", "wirehare-ctl"):
        shutil.copy(t.build / program, home / "bin")
    as_user = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", "env", "-C", home,
               "--unset=XDG_STATE_HOME"]
    if where == "xdg":
        as_user.append(f"XDG_RUNTIME_DIR={home}")
        directory = home / "wirehare"
    else:
        as_user.append("--unset=XDG_RUNTIME_DIR")
        directory = Path(f"/tmp/wirehare-{user}")
        holds(not directory.exists(), "an unused user id", user)
        t.callback(shutil.rmtree, directory, ignore_errors=True)

    as_user.append(f"HOME={home}")
    port = free_port()
    process = t.spawn_broker(LOCAL, *as_user, "bin/wirehare", "--listen", f"127.0.0.1:{port}")
    broker = Broker(process, ("127.0.0.1", port), LOCAL, [*as_user, "bin/wirehare-ctl"])
    t.channel(broker).declare("mine")
    equal(broker.rows("list_queues", "name"), [{"name": "mine"}])
    equal(stat.S_IMODE(directory.stat().st_mode), 0o700)
    holds((directory / "admin.sock").is_socket(), "admin.sock", list(directory.iterdir()))


@case
def server_properties_name_both_versions_and_the_cluster(t):
    broker = t.serve("sockets", "--cluster-name", "x" * 300)
    properties = t.dial(broker).greet().server_properties
    equal([properties[key] for key in ("product", "version", "product_version", "cluster_name")],
          ["wirehare", "4.2.5", broker.status()["version"], "x" * 255])
