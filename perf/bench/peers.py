"""The other brokers with which wirehare is compared."""

import argparse
import os
import shlex
import socket
import subprocess
from pathlib import Path
from typing import NamedTuple

from certificates import RSA_KEY, Authority
from fixture import AMQP_PORT, AMQPS_PORT, BROKER_IP, LOCAL, Fixture, wait_for
from targets import URI, Target, cpus
from volume import Volume

RABBITMQ = str(Path(__file__).resolve().with_name("rabbitmq"))
PLACEHOLDERS = ["address", "port", "directory", "tls_port", "certificate", "key"]


class Peer(NamedTuple):
    """With neither a command nor a URI, it is the RabbitMQ that our script installs."""

    name: str
    command: str | None = None
    uri: str | None = None
    load: str = ""  # further options of wirehare-perf

    @property
    def is_ours(self) -> bool:
        return self.command is None and self.uri is None

    @property
    def serves_tls(self) -> bool:
        return self.is_ours or "{tls_port}" in (self.command or "")

    def with_queue_types(self, *kinds: str) -> list["Peer"]:
        """Only the RabbitMQ that we install is known to have several types of queue."""
        return [self._replace(name=f"{self.name}, {kind}", load=f"-qa x-queue-type={kind}")
                for kind in kinds] if self.is_ours else [self]

    def start(self, fixture: Fixture, volume: Volume | None = None, tls: bool = False) -> Target:
        """The peer gets a new directory, also as TMPDIR, where our script keeps RabbitMQ's data."""
        if self.uri:
            return Target(fixture, LOCAL, ["--uri", self.uri])
        if self.is_ours:
            subprocess.run([RABBITMQ, "--install"], check=True)
        command = self.command or shlex.quote(RABBITMQ) + " {address} {port}" + (
            " {tls_port} {certificate} {key}" if tls else "")
        directory = volume.directory(fixture) if volume else fixture.scratch
        values = {"address": BROKER_IP, "port": AMQP_PORT, "directory": directory}
        if "{tls_port}" in command:
            values |= Authority(fixture).issue_to_broker(kind=RSA_KEY)._asdict()
            values["tls_port"] = AMQPS_PORT
        host, client, *_ = fixture.kernel_network()
        process = fixture.spawn(host, "taskset", "-c", cpus()[1],
                                *(word.format(**values) for word in shlex.split(command)),
                                env=os.environ | {"TMPDIR": str(directory)})
        fixture.callback(process.popen.wait)
        fixture.callback(process.popen.terminate)

        def listens() -> bool:
            if process.popen.poll() is not None:
                raise process.failure("ended")
            with client.entered(), socket.socket() as probe:
                return probe.connect_ex((BROKER_IP, AMQPS_PORT if tls else AMQP_PORT)) == 0

        wait_for("the peer's port", listens)
        return Target(fixture, client, ["--uri", URI], host, directory=directory)


def _command(text: str) -> Peer:
    """argparse reports the ValueError of an open quote or brace."""
    usable = PLACEHOLDERS if "{tls_port}" in text else PLACEHOLDERS[:3]
    try:
        for word in shlex.split(text):
            word.format(**dict.fromkeys(usable))
    except LookupError as error:
        raise argparse.ArgumentTypeError(f"the placeholder {error} has no value") from None
    return Peer("", command=text)


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("peers; RabbitMQ is the one peer unless others are given")
    group.add_argument("--peer-command", dest="peers", action="append", type=_command, default=[],
                       metavar="COMMAND",
                       help="runs a broker in the foreground on {address} and {port}, with its data"
                       " in {directory}, and perhaps TLS on {tls_port} with {certificate} and"
                       " {key}")
    group.add_argument("--peer-uri", dest="peers", action="append", metavar="URI",
                       type=lambda uri: Peer("", uri=uri), help="a broker that is running already")
    group.add_argument("--peer-name", action="append", default=[], metavar="NAME",
                       help="one for each of those, in the same order")
    group.add_argument("--rabbitmq", action="store_true", help="measure RabbitMQ beside them")
    group.add_argument("--no-peer", action="store_true")


def chosen(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[Peer]:
    given = options.peers or [Peer("")]
    names = options.peer_name or (["Peer"] if options.peers else ["RabbitMQ"])
    if options.no_peer and (options.peers or options.rabbitmq):
        parser.error("--no-peer contradicts --peer-command, --peer-uri and --rabbitmq")
    if len(names) != len(given):
        parser.error("give one --peer-name for each --peer-command and --peer-uri")
    peers = [Peer("RabbitMQ")] if options.rabbitmq and options.peers else []
    peers += [peer._replace(name=name) for peer, name in zip(given, names)]
    if len({peer.name for peer in peers}) < len(peers):
        parser.error("two peers have the same name")
    return [] if options.no_peer else peers
