"""wirehare in a guest, and clients outside it. Each case gets a GuestBroker as `t`."""

import contextlib
import json
import re

from checks import equal, holds
from client import Connection
from fixture import AMQP_PORT, BROKER_IP, FixtureError, wait_for
from guest import PCI_ADDRESS

ADDRESS = (BROKER_IP, AMQP_PORT)
OPTIONS = f"--nic {PCI_ADDRESS} --address {BROKER_IP}/24 --cores 0,0,1,1 --allow-remote-guest"
STARTED = re.compile(" is ready | has started as node ")


def all_options(extra):
    return f"{OPTIONS} {'' if '--data-dir' in extra else '--in-memory'} {extra}"


def as_user(user, command):
    """Also raises the locked-memory limit, as docs/guide/kernel-bypass.md tells an operator to."""
    return command if user == "root" else f"ulimit -l unlimited; su {user} -c '{command}'"


class GuestBroker:
    """Starting is slow under emulation, so a broker keeps running until a case changes options."""

    def __init__(self, fixture, guest):
        self.fixture, self.guest, self.card = fixture, guest, guest.card
        self.connections = contextlib.ExitStack()
        self._command = self._user = None

    def doctor(self, options="", user="root"):
        """Stops the broker and runs the doctor. Returns the commands that it suggests, by error."""
        self.stop()
        status, output = self.guest.attempt(
            as_user(user, f"wirehare doctor {all_options(options)}"))
        errors = {}
        for topic, commands in re.findall(r"^ERROR +(.+?): .*\n((?: .*\n)*)", output,
                                          re.MULTILINE):
            errors.setdefault(topic, []).extend(commands.splitlines())
        if status != (1 if errors else 0):
            raise FixtureError(f"the doctor exited with {status}:\n{output}")
        return errors

    def fix_with_doctor(self, topics, options="", user="root"):
        """The doctor must find exactly these errors, and none once its commands have been run."""
        errors = self.doctor(options, user)
        equal(list(errors), topics)
        for commands in errors.values():
            self.guest.run_all(commands)
        equal(self.doctor(options, user), {})

    def serve(self, options="", user="root"):
        command = as_user(user, f"wirehare --admin-socket /tmp/{user}.sock {all_options(options)}")
        if command == self._command:
            return
        self.stop()
        self._command, self._user = command, user
        self.guest.run(f"rm -f /tmp/ended; : >/tmp/log; ({command}; echo $? >/tmp/ended)"
                       " >/tmp/log 2>&1 &")
        wait_for("the broker to start",
                 lambda: bool(STARTED.search(self.log())) or self._exit_status() != "")
        if self._exit_status():
            raise FixtureError(f"{command} ended with status {self._exit_status()}")
        self.await_link(up=True)

    def stop(self):
        """The broker must exit with 0 on SIGTERM."""
        if self._command is None:
            return
        self._command = None
        self.guest.attempt("kill $(pidof wirehare)")
        wait_for("the broker to end", lambda: self._exit_status() != "")
        if self._exit_status() != "0":
            raise FixtureError(f"the broker ended with status {self._exit_status()}")

    def await_failure(self, text):
        """The broker must exit by itself with 1, and have logged `text`."""
        self._command = None
        wait_for("the broker to fail", self._exit_status, "1")
        holds(text in self.log(), text, self.log())

    def _exit_status(self):
        return self.guest.run("cat /tmp/ended 2>/dev/null || :").strip()

    def log(self):
        return self.guest.run("cat /tmp/log 2>/dev/null || :")

    def description(self):
        """The broker's log line about its NIC, split at the commas."""
        return re.search(r" (net_\w+[^,\n]*, .*)", self.log())[1].split(", ")

    def ctl(self, args):
        return self.guest.run(f"wirehare-ctl --admin-socket /tmp/{self._user}.sock {args}")

    def status(self):
        return json.loads(self.ctl("--formatter json status"))

    def await_link(self, up):
        wait_for("the link", lambda: self.status()["nic_link_up"], up)

    def channel(self, ip=BROKER_IP):
        """Opens a channel on a new connection, which lasts until the case ends."""
        with self.guest.client.entered():
            connection = Connection((ip, AMQP_PORT))
        self.connections.callback(connection.socket.close)
        return connection.handshake().channel()
