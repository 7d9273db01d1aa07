"""A real etcd of one or more members, which ends when its fixture closes.

    etcd = Etcd(fixture)                                     # one member on loopback
    etcd = Etcd(fixture, [(host, "192.0.2.1"), ...])         # a member in each namespace
    etcd.members[0].kill()
"""

import json
import os
import shutil
from pathlib import Path
from typing import Any, Sequence

from certificates import Authority
from fixture import LOCAL, Arg, Fixture, Host, Process, free_port, wait_for

LOOPBACK = (LOCAL, "127.0.0.1")
ROOT_PASSWORD = "root-password"


class Member:
    def __init__(self, etcd: "Etcd", name: str, host: Host, ip: str) -> None:
        self.etcd, self.name, self.host = etcd, name, host
        self.url = f"{'https' if etcd.authority else 'http'}://{ip}:{free_port()}"
        self.peer_url = f"http://{ip}:{free_port()}"
        self.directory = etcd.home / name
        self.process: Process | None = None

    def start(self) -> None:
        """Does not wait, since a member serves only once it has a quorum."""
        peers = ",".join(f"{member.name}={member.peer_url}" for member in self.etcd.members)
        self.process = self.etcd.fixture.spawn(
            self.host, "etcd", "--name", self.name, "--data-dir", self.directory,
            "--listen-client-urls", self.url, "--advertise-client-urls", self.url,
            "--listen-peer-urls", self.peer_url, "--initial-advertise-peer-urls", self.peer_url,
            "--initial-cluster", peers, *self.etcd.options)

    def kill(self) -> None:
        if self.process:
            self.process.kill()
        self.process = None

    def is_ready(self) -> bool:
        if self.process and self.process.popen.poll() is not None:
            raise self.process.failure("ended")
        return self.host.attempt(*self.ctl_command(), "get", "ready").returncode == 0

    def ctl_command(self) -> list[Arg]:
        return ["etcdctl", "--endpoints", self.url, "--dial-timeout", "30s",
                "--command-timeout", "30s", *self.etcd.ctl_options]


class Etcd:
    """With an `authority`, clients need TLS and a certificate from it. `options` go to etcd.
    The members keep their data in `home`."""

    def __init__(self, fixture: Fixture, places: Sequence[tuple[Host, str]] = (LOOPBACK,),
                 authority: Authority | None = None, options: Sequence[Arg] = (),
                 home: Path | None = None) -> None:
        self.fixture, self.authority = fixture, authority
        self.home = home or fixture.scratch_path("etcd")
        self.options: list[Arg] = ["--bcrypt-cost", 4, *options]
        self.ctl_options: list[Arg] = []
        for name in [name for name in os.environ if name.startswith(("ETCD_", "ETCDCTL_"))]:
            del os.environ[name]  # The fixture restores the environment.
        if authority:
            self._use_tls(authority, [ip for _, ip in places])
        self.members = [Member(self, f"etcd{number}", *place)
                        for number, place in enumerate(places)]
        self.endpoints = ",".join(member.url for member in self.members)
        self.start()

    def _use_tls(self, authority: Authority, ips: list[str]) -> None:
        names = ",".join(f"IP:{ip}" for ip in ips)
        own = authority.issue("/O=etcd", "-addext", f"subjectAltName={names}")
        self.options += ["--cert-file", own.certificate, "--key-file", own.key,
                         "--client-cert-auth", "--trusted-ca-file", authority.certificate]
        self.ctl_options += ["--cacert", authority.certificate, "--cert", own.certificate,
                             "--key", own.key]

    def start(self) -> None:
        """Starts the members that are not running, and waits until all of them serve."""
        for member in self.members:
            if member.process is None:
                member.start()
        for member in self.members:
            wait_for(f"{member.name} serves", member.is_ready)

    def stop(self) -> None:
        for member in self.members:
            member.kill()

    def restart(self) -> None:
        self.stop()
        self.start()

    def wipe(self) -> None:
        """Starts again without any key, lease or user."""
        self.stop()
        for member in self.members:
            shutil.rmtree(member.directory)
        self.ctl_options = [word for word in self.ctl_options
                            if not str(word).startswith("--user=")]
        self.start()

    def ctl(self, *args: Arg, **options: Any) -> str:
        """Runs etcdctl against the first member that is running."""
        member = next(member for member in self.members if member.process)
        return member.host.run(*member.ctl_command(), *args, **options)

    def get(self, key: str) -> str:
        return self.ctl("get", "--print-value-only", key).removesuffix("\n")

    def revision(self) -> int:
        return int(json.loads(self.ctl("get", "--write-out", "json", "any"))["header"]["revision"])

    def require_user(self, name: str, password: str, prefix: str) -> None:
        """Turns authentication on, with a user who may read and write the keys under `prefix`."""
        self.ctl("user", "add", f"root:{ROOT_PASSWORD}")
        self.ctl("user", "grant-role", "root", "root")
        self.ctl("user", "add", f"{name}:{password}")
        self.ctl("role", "add", name)
        self.ctl("role", "grant-permission", "--prefix", name, "readwrite", prefix)
        self.ctl("user", "grant-role", name, name)
        self.ctl("auth", "enable")
        self.ctl_options.append(f"--user=root:{ROOT_PASSWORD}")
