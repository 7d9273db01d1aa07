"""Runs an installed wirehare as its unit does, for the system tests and for check-package."""

import dataclasses
import os
import re
import shlex
import socket
from pathlib import Path

from rig import AMQP_PORT, PATIENCE_SECONDS, Broker, require_root

# Who stands in for the service's user, which only the package's installation makes.
USER = 65534

# What systemd would do for RuntimeDirectory= and StateDirectory=, where only the broker sees it.
PREPARE = f"""
    mount -t tmpfs none /run && mount -t tmpfs none /var/lib &&
    install -d -o {USER} -m 700 /run/wirehare /var/lib/wirehare &&
    exec setpriv --reuid={USER} --regid={USER} --clear-groups --no-new-privs "$@"
"""


def unit_setting(unit, name):
    return re.search(rf"^{name}=(.*)", unit.read_text(), re.MULTILINE)[1]


@dataclasses.dataclass
class Service:
    """The unit's command with the default configuration, from a tree that lies below `root`."""

    broker: Broker
    notifications: socket.socket

    @classmethod
    def start(cls, rig, root):
        require_root("for namespaces")
        unit, = root.glob("**/systemd/system/wirehare.service")
        command = [f"{root}{word}" if word.startswith("/") else word
                   for word in shlex.split(unit_setting(unit, "ExecStart"))]
        rig.scratch.chmod(0o755)
        notifications = rig.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        notifications.bind(str(rig.scratch_path("notify")))
        notifications.settimeout(PATIENCE_SECONDS)
        os.chmod(notifications.getsockname(), 0o666)
        host = rig.host()
        process = rig.spawn_broker(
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
