"""Real brokers on private networks, for the system tests, the demo and benchmarks.

    with Rig(Path("build")) as rig:
        broker = rig.serve("af_xdp")
        broker.client.run("ping", "-c1", broker.address[0])

Whatever a rig starts or creates goes when it closes. It touches none of the machine's interfaces.
"""

import contextlib
import ctypes
import itertools
import json
import os
import re
import secrets
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple
from unittest import mock

IS_FULL = os.environ.get("WH_FULL_LOADS") == "1"
# No wait is a measurement: this only ends a run that has already gone wrong.
PATIENCE_SECONDS = 600.0 if IS_FULL else 60.0
AMQP_PORT, AMQPS_PORT = 5672, 5671
BROKER_IP, NEIGHBOUR_IP = "192.0.2.1", "192.0.2.2"
GATEWAY_FAR_IP, FAR_IP = "198.51.100.1", "198.51.100.2"
BROKER_LINK, CLIENT_LINK = "broker0", "client0"
SANITIZER_REPORT = re.compile(r"(ERROR|SUMMARY): \w+Sanitizer|runtime error:")
CLONE_NEWNET = 0x40000000

Word = str | int | Path


class Setup(NamedTuple):
    driver: str | None  # a DPDK virtual device, or None for kernel sockets
    cores: tuple[int, ...] = ()


SETUPS = {
    "sockets": Setup(None),
    "sockets_multicore": Setup(None, (0, 0, 1, 1)),
    "af_xdp": Setup("net_af_xdp0", (1,)),
    "af_packet": Setup("net_af_packet0", (0, 0, 1, 1)),
}
DPDK_SETUPS = [name for name, setup in SETUPS.items() if setup.driver]


class RigError(Exception):
    """A command failed, a wait ran out, or a broker ended badly."""


class NeedsRoot(RigError):
    """Only root can do what was asked."""


def require_root(purpose: str) -> None:
    if os.geteuid() != 0:
        raise NeedsRoot(f"needs root {purpose}")


def clean_up_on_signals() -> None:
    """Makes SIGTERM and SIGHUP unwind the stack, as SIGINT does, so that open rigs close."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))


def wait_for(what: str, probe: Callable[[], object], expected: object = True) -> None:
    """Polls `probe()` until it returns `expected`."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (got := probe()) != expected:
        if time.monotonic() > deadline:
            raise RigError(f"{what}: expected {expected!r}, still {got!r}")
        time.sleep(0.02)


def free_port() -> int:
    """From below the ephemeral range, so that no client of another case can take it meanwhile."""
    while True:
        port = 10_000 + secrets.randbelow(22_000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def core_list(cores: tuple[int, ...]) -> str:
    """The value for --cores, counting only the CPUs that this process may use."""
    allowed = sorted(os.sched_getaffinity(0))
    return ",".join(str(allowed[core % len(allowed)]) for core in cores)


def in_memory_unless_stored(options: tuple[Word, ...]) -> tuple[Word, ...]:
    """The broker's options, with --in-memory unless they or their file choose a data directory."""
    files = [Path(str(path)) for name, path in itertools.pairwise(options) if name == "--config"]
    if "--data-dir" in options or any(b"data_dir" in file.read_bytes() for file in files):
        return options
    return "--in-memory", *options


def _setns(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "setns")


@dataclass(frozen=True)
class Host:
    """A network namespace or, without one, this machine."""

    namespace: str | None = None

    def command(self, *words: Word) -> list[str]:
        prefix = ["ip", "netns", "exec", self.namespace] if self.namespace else []
        return prefix + [str(word) for word in words]

    def attempt(self, *words: Word, timeout: float = PATIENCE_SECONDS,
                **options: Any) -> subprocess.CompletedProcess[str]:
        """Runs a command to its end. `options` are those of `subprocess.run`."""
        result = subprocess.run(self.command(*words), capture_output=True, encoding="utf-8",
                                errors="backslashreplace", timeout=timeout, **options)
        if SANITIZER_REPORT.search(result.stderr):
            raise RigError(f"{shlex.join(result.args)}:\n{result.stderr}")
        return result

    def run(self, *words: Word, **options: Any) -> str:
        """The output of a command that must succeed."""
        result = self.attempt(*words, **options)
        if result.returncode != 0:
            raise RigError(f"{shlex.join(result.args)} exited with {result.returncode}:\n"
                           f"{result.stdout}{result.stderr}")
        return result.stdout

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets that this thread creates in the block belong to this host, and stay there."""
        if self.namespace is None:
            yield
            return
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.namespace}") as away:
            _setns(away.fileno())
            try:
                yield
            finally:
                _setns(home.fileno())

    def set_link(self, link: str, state: str) -> None:
        self.run("ip", "link", "set", link, state)

    def add_address(self, link: str, address: str) -> None:
        self.run("ip", "address", "add", f"{address}/24", "dev", link)

    def wire(self, link: str, peer: "Host", peer_link: str, offloads: bool = False) -> None:
        """Joins two namespaces by a veth pair that carries what a cable would.

        With `offloads` it passes on unfinished checksums and 64 KiB super-frames, as a kernel
        hands them to a card.
        """
        assert self.namespace and peer.namespace
        self.run("ip", "link", "add", link, "type", "veth",
                 "peer", "name", peer_link, "netns", peer.namespace)
        for host, end in ((self, link), (peer, peer_link)):
            if not offloads:
                host.run("ethtool", "-K", end, "tx", "off", "tso", "off", "gso", "off")
            host.set_link(end, "up")


LOCAL = Host()


class Network(NamedTuple):
    """The broker's end, BROKER_LINK, has no kernel address. The client's end is CLIENT_LINK."""

    broker: Host
    client: Host
    middle: Host | None = None
    gateway: str | None = None

    def dropped(self) -> dict[str, int]:
        """The packets that a lossy network has dropped, by direction."""
        assert self.middle
        listing = json.loads(self.middle.run("nft", "--json", "list", "counters"))["nftables"]
        return {item["counter"]["name"]: item["counter"]["packets"]
                for item in listing if "counter" in item}


class Process:
    """A program in the background. Both of its outputs go to one log."""

    def __init__(self, command: list[str], log_path: Path, **options: Any) -> None:
        self.command, self._log_path = command, log_path
        self._crashed = False
        with log_path.open("wb") as log:
            self.popen = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log,
                                          start_new_session=True, **options)

    def log(self) -> str:
        return self._log_path.read_text(errors="backslashreplace")

    def failure(self, what: str) -> RigError:
        return RigError(f"{shlex.join(self.command)} {what}:\n{self.log()}")

    def await_word(self, word: str) -> None:
        def said() -> bool:
            return re.search(rf"\b{word}\b", self.log()) is not None

        with contextlib.suppress(RigError):
            wait_for(word, lambda: said() or self.popen.poll() is not None)
        if not said():
            raise self.failure(f"never said {word!r}")

    def await_text(self, text: str, times: int = 1) -> None:
        """A broker's threads hand their lines to another, so a line can lag behind its cause."""
        wait_for(f"{times} of {text!r} in the log", lambda: self.log().count(text) >= times)

    def reload(self, outcome: str) -> None:
        """Sends SIGHUP, and waits for one more line with this outcome."""
        before = self.log().count(outcome)
        self.popen.send_signal(signal.SIGHUP)
        wait_for(f"lines with {outcome!r}", lambda: self.log().count(outcome), before + 1)

    def cpu_seconds(self) -> float:
        """User and system time so far, over all threads (proc(5), fields 14 and 15)."""
        fields = Path(f"/proc/{self.popen.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def figure(self, file: str, name: str) -> int:
        """The number after `name` in a file such as /proc/PID/status or /proc/PID/io."""
        found = re.search(rf"^{name}:\s*(\d+)", Path(f"/proc/{self.popen.pid}/{file}").read_text(),
                          re.MULTILINE)
        if found is None:
            raise self.failure(f"has no {name} in {file}")
        return int(found[1])

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()

    def crash(self) -> None:
        """Kills it on purpose. It must have been well until then."""
        self.kill()
        if self.popen.returncode != -signal.SIGKILL or SANITIZER_REPORT.search(self.log()):
            raise self.failure(f"ended with status {self.popen.returncode}")
        self._crashed = True

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        """Asks it to end, unless it has, and insists on status 0 and no sanitizer report."""
        if self._crashed:
            return
        self.popen.send_signal(how)
        try:
            status = self.popen.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise self.failure(f"ignored {how.name}") from None
        if status != 0 or SANITIZER_REPORT.search(self.log()):
            raise self.failure(f"ended with status {status}")


@dataclass
class Broker:
    process: Process
    address: tuple[str, int]
    client: Host  # from where `address` can be reached
    ctl_command: list[Word]

    def uri(self) -> str:
        return "amqp://{}:{}".format(*self.address)

    def ctl(self, *words: Word) -> str:
        return LOCAL.run(*self.ctl_command, *words)

    def rows(self, *words: Word) -> list[dict[str, Any]]:
        return list(json.loads(self.ctl("--formatter", "json", *words)))

    def status(self) -> dict[str, Any]:
        return dict(json.loads(self.ctl("--formatter", "json", "status")))

    def counts(self, queue: str) -> tuple[int, int] | None:
        """A queue's unacknowledged and ready messages, or None if there is no such queue."""
        for row in self.rows("list_queues", "name", "messages_unacknowledged", "messages_ready"):
            if row["name"] == queue:
                return row["messages_unacknowledged"], row["messages_ready"]
        return None

    def await_counts(self, queue: str, unacknowledged: int, ready: int) -> None:
        wait_for(f"unacknowledged and ready in {queue}", lambda: self.counts(queue),
                 (unacknowledged, ready))


class Rig(contextlib.ExitStack):
    """Owns namespaces, processes and a scratch directory. `build` holds the programs."""

    def __init__(self, build: Path) -> None:
        super().__init__()
        self.build = build.resolve()
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="wirehare-")))
        self._serial = itertools.count()
        self._isolate_environment()

    def _isolate_environment(self) -> None:
        """No broker is to find the user's own data directory, or settings for their RabbitMQ."""
        kept = {name: value for name, value in os.environ.items()
                if not name.startswith("RABBITMQ_") or name == "RABBITMQ_PREFIX"}
        kept["XDG_STATE_HOME"] = str(self.scratch / "state")
        self.enter_context(mock.patch.dict(os.environ, kept, clear=True))

    def scratch_path(self, suffix: str) -> Path:
        return self.scratch / f"{next(self._serial)}.{suffix}"

    def file_system(self, kind: str, options: str = "defaults") -> Path:
        """The root of a new tmpfs or ramfs, which only a private mount namespace has mounted."""
        require_root("for a mount namespace")
        point = self.scratch_path("mount")
        point.mkdir()
        holder = self.spawn(LOCAL, "unshare", "--mount", "--propagation", "private", "sh", "-c",
                            'mount -t "$0" -o "$1" none "$2" && echo prepared && exec cat',
                            kind, options, point)
        holder.await_word("prepared")
        return Path(f"/proc/{holder.popen.pid}/root{point}")

    # Networks

    def host(self) -> Host:
        require_root("for network namespaces")
        name = f"wirehare-{secrets.token_hex(6)}"
        LOCAL.run("ip", "netns", "add", name)
        self.callback(LOCAL.run, "ip", "netns", "delete", name)
        host = Host(name)
        host.set_link("lo", "up")
        return host

    def direct_network(self) -> Network:
        broker, client = self.host(), self.host()
        broker.wire(BROKER_LINK, client, CLIENT_LINK)
        client.add_address(CLIENT_LINK, NEIGHBOUR_IP)
        return Network(broker, client)

    def kernel_network(self) -> Network:
        """For a broker on kernel sockets: its end has an address too."""
        broker, client = self.host(), self.host()
        broker.wire(BROKER_LINK, client, CLIENT_LINK, offloads=True)
        broker.add_address(BROKER_LINK, BROKER_IP)
        client.add_address(CLIENT_LINK, NEIGHBOUR_IP)
        return Network(broker, client)

    def _three_hosts(self) -> tuple[Host, Host, Host]:
        broker, client, middle = self.host(), self.host(), self.host()
        middle.wire("from_broker", broker, BROKER_LINK)
        middle.wire("from_client", client, CLIENT_LINK)
        return broker, client, middle

    def lossy_network(self, percent: int) -> Network:
        """A bridge drops the packets. A sender whose own kernel dropped them would be told."""
        broker, client, middle = self._three_hosts()
        client.add_address(CLIENT_LINK, NEIGHBOUR_IP)
        middle.run("ip", "link", "add", "bridge0", "up", "type", "bridge")
        for link in ("from_broker", "from_client"):
            middle.run("ip", "link", "set", link, "master", "bridge0")
            middle.run("nft", "--file", "-", input=f"""
                table netdev loss {{
                    counter {link} {{}}
                    chain {link} {{
                        type filter hook ingress device {link} priority 0
                        numgen random mod 100 < {percent} counter name {link} drop
                    }}
                }}""")
        return Network(broker, client, middle)

    def routed_network(self) -> Network:
        """The client is in another subnet, behind a router."""
        broker, client, middle = self._three_hosts()
        middle.add_address("from_broker", NEIGHBOUR_IP)
        middle.add_address("from_client", GATEWAY_FAR_IP)
        with middle.entered():
            Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        client.add_address(CLIENT_LINK, FAR_IP)
        client.run("ip", "route", "add", "default", "via", GATEWAY_FAR_IP)
        return Network(broker, client, middle, gateway=NEIGHBOUR_IP)

    # Processes

    def spawn(self, host: Host, *words: Word, **options: Any) -> Process:
        """Starts a program, which is killed when the rig closes. Its temporary files go too."""
        options.setdefault("env", os.environ | {"TMPDIR": str(self.scratch)})
        process = Process(host.command(*words), self.scratch_path("log"), **options)
        self.callback(process.kill)
        return process

    def spawn_broker(self, host: Host, *words: Word, **options: Any) -> Process:
        """Waits until it is ready. It must stop cleanly, and its log goes with any exception."""
        process = self.spawn(host, *words, **options)
        process.await_word("ready")

        def finish(_kind: object, error: BaseException | None, _traceback: object) -> None:
            if error is None:
                process.stop()
            else:
                error.add_note(str(process.failure(f"(status {process.popen.poll()}) logged")))

        self.push(finish)
        return process

    def start(self, host: Host, *options: Word, address: tuple[str, int], client: Host,
              **spawning: Any) -> Broker:
        """Starts wirehare with a private admin socket, and in memory unless the options say where
        its data goes. `spawning` is for `subprocess.Popen`."""
        admin: list[Word] = ["--admin-socket", self.scratch_path("sock")]
        process = self.spawn_broker(host, self.build / "wirehare", *admin,
                                    *in_memory_unless_stored(options), **spawning)
        return Broker(process, address, client, [self.build / "wirehare-ctl", *admin])

    def serve(self, setup: str, *extra: Word, network: Network | None = None,
              remote_guest: bool = True, **spawning: Any) -> Broker:
        """Starts wirehare in one of SETUPS: on loopback, or with DPDK on `network`."""
        driver, cores = SETUPS[setup]
        options: list[Word] = ["--cores", core_list(cores)] if cores else []
        if remote_guest:
            options.append("--allow-remote-guest")
        if driver is None:
            port = free_port()
            return self.start(LOCAL, "--listen", f"127.0.0.1:{port}", *options, *extra,
                              address=("127.0.0.1", port), client=LOCAL, **spawning)
        network = network or self.direct_network()
        options += ["--nic", f"{driver},iface={BROKER_LINK}", "--address", f"{BROKER_IP}/24"]
        if network.gateway:
            options += ["--gateway", network.gateway]
        return self.start(network.broker, *options, *extra, address=(BROKER_IP, AMQP_PORT),
                          client=network.client, **spawning)
