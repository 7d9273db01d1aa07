"""The image, the compose file and the manifests in debian/container, without an engine. These use
quick images, unless tests/system/check-image runs them."""

import contextlib
import os
import re
import signal
import time
from pathlib import Path

import yaml

from admin import publish_confirmed
from api_client import Api
from checks import Failure, equal, holds
from client import Connection
from container import Container, new_volume
from fixture import AMQP_PORT, BROKER_IP, LOCAL, MIB, FixtureError, wait_for
from harness import case, texts
from image import FOLDER, image
from node import PERSISTENT, take_all
from pods import Namespace

PASSWORD = "correct # horse"
SECRETS = {"wirehare": {"password": PASSWORD, "cluster-secret": "0123456789abcdef" * 4}}


def log_in(t, host, address, user="admin", password=PASSWORD):
    with host.entered():
        connection = Connection(address)
    t.callback(connection.socket.close)
    connection.greet()
    connection.login(response=f"\0{user}\0{password}")
    connection.tune()
    connection.open()
    return connection


def store(connection, *bodies):
    channel = connection.channel()
    channel.declare("work", durable=True)
    equal(publish_confirmed(channel, "work", bodies, **PERSISTENT), ["ack"] * len(bodies))
    connection.end("close")


def stored(connection):
    bodies = texts(take_all(connection.channel(), "work"))
    connection.end("close")
    return bodies


class Engine:
    """Runs the broker's image on one volume. Clients come over a link, as through a published port.
    """

    def __init__(self, t):
        self.t, self.image, self.network = t, image(t), t.kernel_network()
        self.volumes = {path: new_volume(t, self.image, path)
                        for path in self.image.setting("VOLUME")}

    def create(self, *arguments, environment={"RABBITMQ_DEFAULT_PASS": PASSWORD}, **options):
        return Container(self.t, self.image, self.network.broker, *arguments, volumes=self.volumes,
                         environment=environment, **options)

    def run(self, *arguments, **options):
        container = self.create(*arguments, **options)
        container.process.await_word("ready")
        return container

    def connect(self, port=AMQP_PORT):
        return log_in(self.t, self.network.client, (BROKER_IP, port))


@case(uid=["own", 1000650000])
def image_serves_and_stops_cleanly_as_any_user(t, uid):
    engine, user = Engine(t), None if uid == "own" else (uid, 0)
    container = engine.run(user=user)
    status = Path(f"/proc/{container.pid()}/status").read_text()
    for line in (r"NSpid:.*\t1", r"Uid:\t[1-9].*", r"CapEff:\t0+", r"Seccomp:\t2"):
        holds(re.search(f"^{line}$", status, re.MULTILINE), line, status)
    holds("Read-only" in container.execute("mkdir", "/new").stderr, "a read-only root", "another")
    equal(container.execute(*engine.image.command("HEALTHCHECK")).returncode, 0)
    listeners = container.ctl("status")["listeners"]
    equal({(each["interface"], str(each["port"])) for each in listeners},
          {("0.0.0.0", port) for port in engine.image.setting("EXPOSE")[0].split()})
    equal([row["user"] for row in container.ctl("list_users")], ["admin"])
    store(engine.connect(), "kept")

    client = engine.connect()
    os.kill(container.pid(), signal.SIGTERM)
    equal(client.await_close().reply_code, 320)
    client.accept_close()
    equal(container.await_exit(), 0)
    container = engine.run(user=user)
    equal(stored(engine.connect()), ["kept"])
    equal(container.stop(), 0)


@case
def image_does_not_start_without_a_password(t):
    container = Engine(t).create(environment={})
    equal(container.await_exit(), 2)
    container.process.await_text("RABBITMQ_DEFAULT_PASS")


@case
def control_group_sets_the_budget_and_no_thread_is_pinned(t):
    engine = Engine(t)
    container = engine.run(memory_bytes=500 * MIB, cpus=1.5)
    container.process.await_text("data cores: 1, memory: 200 MiB")
    store(engine.connect(), "starts the disk's threads")
    for thread in Path(f"/proc/{container.pid()}/task").iterdir():
        equal(os.sched_getaffinity(int(thread.name)), os.sched_getaffinity(0))
    metrics = Api(15692, None, engine.network.client, BROKER_IP)
    holds(b'cpu="any"' in metrics.expect(200, "GET", "/metrics").body, "no CPU", "one")


@case
def cpu_quota_is_not_spent_on_spinning(t):
    """A worker that spins while it waits for the disk yields its CPU, which is fatal here."""
    engine = Engine(t)
    container = engine.run(cpus=0.9, fatal_calls=["sched_yield"])
    for _ in range(20):
        store(engine.connect(), "with a quota")
    container.process.kill()  # LeakSanitizer would yield at the exit.
    equal(container.process.popen.returncode, -signal.SIGKILL)

    engine = Engine(t)
    container = engine.create(fatal_calls=["sched_yield"])

    def status_after_work():
        with contextlib.suppress(Failure, OSError):
            store(engine.connect(), "without one")
        return container.process.popen.poll()

    wait_for("the end of a broker that spins", status_after_work, -signal.SIGSYS)


@case
def compose_file_runs_a_healthy_broker(t):
    service, = yaml.safe_load((FOLDER / "compose.yaml").read_text())["services"].values()
    build, engine = service["build"], Engine(t)
    equal((FOLDER / build["context"] / build["dockerfile"]).resolve(), FOLDER / "Containerfile")
    equal([volume.split(":")[1] for volume in service["volumes"]], list(engine.volumes))
    container = engine.run(memory_bytes=int(service["mem_limit"].removesuffix("g")) << 30,
                           environment=dict.fromkeys(service["environment"], PASSWORD))
    equal(container.execute(*service["healthcheck"]["test"][1:]).returncode, 0)
    amqp, http = (int(port.rpartition(":")[2]) for port in service["ports"])
    store(engine.connect(amqp), "one")
    api = Api(http, host=engine.network.client, ip=BROKER_IP).logged_in("admin", PASSWORD)
    equal([queue["name"] for queue in api.get("queues")], ["work"])


@case
def every_file_names_the_version_of_the_programs(t):
    version = LOCAL.run(t.build / "wirehare", "--version").split()[1]
    files = [*filter(Path.is_file, FOLDER.rglob("*")), FOLDER / "../../docs/guide/containers.md"]
    equal({tag for file in files for tag in re.findall(r"\bwirehare(?:-etcd)?:(\d+\.[\d.]+)",
                                                       file.read_text())}, {version})


def await_probes(pod):
    wait_for(f"the start of {pod.name}",
             lambda: bool(re.search("has started|is ready", pod.container.process.log())))
    for probe in ("startup", "liveness"):
        wait_for(f"the {probe} probe of {pod.name}", lambda: pod.passes(probe))


def await_service(namespace):
    """Returns the one pod that the clients' service leads to."""
    ready = []

    def count_ready():
        ready[:] = namespace.endpoints("wirehare")
        return len(ready)

    wait_for("the endpoints", count_ready, 1)
    return ready[0]


def through_service(t, namespace):
    address = await_service(namespace).ip, namespace.port("wirehare", "amqp")
    return log_in(t, namespace.network.client, address)


@case
def manifest_of_one_node_keeps_its_messages(t):
    namespace = Namespace(t, ["node.yaml"], SECRETS)
    pod = await_service(namespace)
    await_probes(pod)
    log = pod.container.process.log()
    for probe in ("startup", "liveness", "readiness"):
        equal(pod.passes(probe), True)
    pod.container.ctl("suspend_listeners")
    equal((pod.passes("readiness"), pod.passes("liveness")), (False, True))
    pod.container.ctl("resume_listeners")
    added = pod.container.process.log().removeprefix(log).splitlines()
    equal([line for line in added if "listeners" not in line], [])
    store(through_service(t, namespace), "kept")
    equal(pod.stop(), 0)
    pod.start()
    equal(stored(through_service(t, namespace)), ["kept"])


def await_status(pod, key, value):
    """A node does not answer while it starts again, as after a stall of the machine."""
    def read():
        with contextlib.suppress(FixtureError):
            return pod.container.ctl("cluster_status")[key]

    wait_for(f"the {key} of {pod.name}", read, value)


@case
def manifests_of_a_cluster_follow_the_primary(t):
    namespace = Namespace(t, ["etcd.yaml", "cluster.yaml"], SECRETS)
    wait_for("etcd", lambda: len(namespace.endpoints("wirehare-etcd")), 3)
    equal([pod.passes("liveness") for pod in namespace.selected("wirehare-etcd")], [True] * 3)
    pods = namespace.selected("wirehare")
    for pod in pods:
        await_probes(pod)
    equal(namespace.endpoints("wirehare"), [])
    pods[0].container.ctl("cluster_init")
    await_status(pods[0], "copies", 3)
    store(through_service(t, namespace), "kept")

    first = await_service(namespace)
    equal(first.container.execute(*first.stop_hook()).returncode, 0)
    equal(first.stop(), 0)
    await_service(namespace)
    for pod in pods:
        if pod is not first:
            await_status(pod, "copies", 2)
            equal(pod.passes("liveness"), True)
            equal(pod.container.execute(*pod.stop_hook()[:-1], "1").returncode, os.EX_TEMPFAIL)

    first.start()
    await_probes(first)
    second = await_service(namespace)
    equal(second.container.execute(*second.stop_hook()).returncode, 0)
    second.container.ctl("switchover", first.name)
    second.container.process.await_text("has started", times=2)
    equal(stored(through_service(t, namespace)), ["kept"])


@case
def brokers_follow_etcd_to_new_addresses(t):
    namespace = Namespace(t, ["etcd.yaml", "cluster.yaml"], SECRETS)
    pod, members = namespace.selected("wirehare")[0], namespace.selected("wirehare-etcd")
    wait_for("etcd", lambda: len(namespace.endpoints("wirehare-etcd")), 3)
    await_status(pod, "etcd", "no_record")
    for member in members:
        member.container.process.kill()
    await_status(pod, "etcd", "unreachable")
    started = time.monotonic()
    for member in members:
        member.start()
    await_status(pod, "etcd", "no_record")
    seconds = time.monotonic() - started
    holds(seconds < 45, "less than the minute for which libcurl would keep an address", seconds)
