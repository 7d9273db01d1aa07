"""Runs an installed wirehare as its systemd unit would, for the system tests and check-package."""

import dataclasses
import os
import re
import shlex
import socket
from pathlib import Path

from fixture import AMQP_PORT, TIMEOUT_SECONDS, Broker, require_root

# Stands in for the service's user, which exists only once the package is installed.
USER = 65534

# Does what systemd would for RuntimeDirectory= and StateDirectory=, in a private mount namespace.
PREPARE = f"""
    mount -t tmpfs none /run && mount -t tmpfs none /var/lib &&
    install -d -o {USER} -m 700 /run/wirehare /var/lib/wirehare &&
    exec setpriv --reuid={USER} --regid={USER} --clear-groups --no-new-privs "$@"
"""


def unit_setting(unit, name):
    return re.search(rf"^{name}=(.*)", unit.read_text(), re.MULTILINE)[1]


@dataclasses.dataclass
class Service:
    """Runs the unit's command with the default configuration, from the files under `root`."""

    broker: Broker
    notifications: socket.socket

    @classmethod
    def start(cls, fixture, root):
        require_root("for namespaces")
        unit, = root.glob("**/systemd/system/wirehare.service")
        command = [f"{root}{word}" if word.startswith("/") else word
                   for word in shlex.split(unit_setting(unit, "ExecStart"))]
        fixture.scratch.chmod(0o755)
        notifications = fixture.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        notifications.bind(str(fixture.scratch_path("notify")))
        notifications.settimeout(TIMEOUT_SECONDS)
        os.chmod(notifications.getsockname(), 0o666)
        host = fixture.host()
        process = fixture.spawn_broker(
            host, "unshare", "--mount", "--propagation", "private", "sh", "-c", PREPARE, "sh",
            *command, cwd="/", env={**os.environ, "NOTIFY_SOCKET": notifications.getsockname()})
        ctl = ["nsenter", "--mount", "--target", process.popen.pid,
               Path(command[0]).with_name("wirehare-ctl")]
        return cls(Broker(process, ("127.0.0.1", AMQP_PORT), host, ctl), notifications)

    def await_notification(self, state):
        try:
            while state not in self.notifications.recv(4096).decode().splitlines():
                pass
        except TimeoutError:
            raise self.broker.process.failure(f"never told systemd {state}") from None
