"""wirehare in a guest, and clients outside it: what a case is given as `t`."""

import contextlib
import json
import re

from checks import equal
from client import Connection
from guest import PCI_ADDRESS
from rig import AMQP_PORT, BROKER_IP, RigError, wait_for

ADDRESS = (BROKER_IP, AMQP_PORT)
OPTIONS = f"--nic {PCI_ADDRESS} --address {BROKER_IP}/24 --cores 0,0,1,1 --allow-remote-guest"


def all_options(extra):
    return f"{OPTIONS} {'' if '--data-dir' in extra else '--in-memory'} {extra}"


def as_user(user, command):
    """With the one limit that docs/guide/kernel-bypass.md tells an operator to raise."""
    return command if user == "root" else f"ulimit -l unlimited; su {user} -c '{command}'"


class Appliance:
    """A start is slow under emulation, so a broker runs on until a case wants other options."""

    def __init__(self, rig, guest):
        self.rig, self.guest, self.card = rig, guest, guest.card
        self.connections = contextlib.ExitStack()
        self._command = self._user = None

    def doctor(self, options="", user="root"):
        """The commands that it prints for each error, by topic. No broker may hold the card."""
        self.stop()
        status, output = self.guest.attempt(
            as_user(user, f"wirehare doctor {all_options(options)}"))
        errors = {topic: commands.splitlines() for topic, commands
                  in re.findall(r"^ERROR +(.+?): .*\n((?: .*\n)*)", output, re.MULTILINE)}
        if status != (1 if errors else 0):
            raise RigError(f"the doctor exited with {status}:\n{output}")
        return errors

    def mend(self, topics, options="", user="root"):
        """The doctor must find just these errors, and none once its commands have been run."""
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
        wait_for("the broker to start", lambda: " ready " in self.log() or self._ended() != "")
        if self._ended():
            raise RigError(f"{command} ended with status {self._ended()}")
        self.await_link(up=True)

    def stop(self):
        """It must end with 0 on SIGTERM."""
        if self._command is None:
            return
        self._command = None
        self.guest.attempt("kill $(pidof wirehare)")
        wait_for("the broker to end", lambda: self._ended() != "")
        if self._ended() != "0":
            raise RigError(f"the broker ended with status {self._ended()}")

    def _ended(self):
        return self.guest.run("cat /tmp/ended 2>/dev/null || :").strip()

    def log(self):
        return self.guest.run("cat /tmp/log 2>/dev/null || :")

    def description(self):
        """What the broker logged of its card, cut at the commas."""
        return re.search(r" (net_\w+, .*)", self.log())[1].split(", ")

    def ctl(self, words):
        return self.guest.run(f"wirehare-ctl --admin-socket /tmp/{self._user}.sock {words}")

    def status(self):
        return json.loads(self.ctl("--formatter json status"))

    def await_link(self, up):
        wait_for("the link", lambda: self.status()["nic_link_up"], up)

    def channel(self):
        """On a connection of its own, which lasts until the case ends."""
        with self.guest.client.entered():
            connection = Connection(ADDRESS)
        self.connections.callback(connection.socket.close)
        return connection.handshake().channel()
