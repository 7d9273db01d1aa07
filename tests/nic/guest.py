"""An emulated server with an IOMMU and one network card.

    card - tap - bridge - veth - client

The tap and the client are in private namespaces. The veth has no offloads, so Linux finishes the
checksums and cuts the segments as the card was told to, and the client verifies the result.
"""

import contextlib
import json
import socket
import threading
from typing import NamedTuple

from rig import BROKER_LINK, CLIENT_LINK, PATIENCE_SECONDS, RigError

PCI_ADDRESS = "0000:00:05.0"
TAP = "tap0"
JUMBO_MTU = 9000
DATA_CORES = 3
NUDGE_SECONDS = 0.1
MACHINE = """-nodefaults -no-user-config -display none -no-reboot -accel tcg -cpu max -smp 2 -m 1G
    -M q35,kernel-irqchip=split -device intel-iommu,intremap=on,aw-bits=48,caching-mode=on"""
# The second line saves time. With fixed addresses, QEMU need translate a program only once.
KERNEL_OPTIONS = """console=ttyS0 quiet panic=-1 no_timer_check intel_iommu=on
    tsc=reliable norandmaps mitigations=off cryptomgr.notests"""


class Card(NamedTuple):
    device: str  # in QEMU's words
    tap_queues: int
    driver: str  # this and the rest are in the words of the broker's log
    steering: str
    offloads: list[str]


CARDS = {
    "e1000e": Card("e1000e", 1, "net_e1000_em", "software steering",
                   ["rx checksum", "tx checksum"]),
    "virtio": Card("virtio-net-pci,disable-legacy=on,iommu_platform=on,mq=on,rss=on,hash=on",
                   DATA_CORES, "net_virtio", "RSS", ["rx checksum", "tx checksum", "TSO"]),
}


class Guest:
    """Starts to boot at once. It goes when the rig closes."""

    def __init__(self, rig, image, card):
        self.card, self._rig = card, rig
        network = rig.direct_network()
        self.host, self.client = network.broker, network.client
        self._plug_in()
        self._listeners = {name: self._listen() for name in ("shell", "monitor")}
        channels = [word for name, listener in self._listeners.items()
                    for word in ("-chardev", f"socket,id={name},path={listener.getsockname()}")]
        self.qemu = rig.spawn(
            self.host, "qemu-system-x86_64", *MACHINE.split(), *channels,
            "-kernel", image.kernel, "-initrd", image.initramfs,
            "-append", " ".join(KERNEL_OPTIONS.split()),
            "-serial", "stdio", "-serial", "chardev:shell", "-mon", "monitor,mode=control",
            "-netdev", f"tap,id=wire,ifname={TAP},script=no,downscript=no,"
                       f"queues={card.tap_queues}",
            "-device", f"{card.device},id=card,netdev=wire,addr=5,romfile=")
        self._shell = self._monitor = None
        self._monitor_lock, self._link_is_up = threading.RLock(), True
        self._ended = threading.Event()
        rig.callback(self._ended.set)

    def _plug_in(self):
        queues = ["multi_queue"] if self.card.tap_queues > 1 else []
        self.host.run("ip", "tuntap", "add", TAP, "mode", "tap", *queues)
        self.host.run("ip", "link", "add", "bridge0", "up", "type", "bridge")
        for link in (TAP, BROKER_LINK):
            self.host.run("ip", "link", "set", link, "up", "mtu", JUMBO_MTU, "master", "bridge0")
        self.client.run("ip", "link", "set", CLIENT_LINK, "mtu", JUMBO_MTU)

    def _listen(self):
        listener = self._rig.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(self._rig.scratch_path("sock")))
        listener.listen()
        listener.settimeout(PATIENCE_SECONDS)
        return listener

    def _accept(self, name):
        with self._listeners[name].accept()[0] as link:
            link.settimeout(3 * PATIENCE_SECONDS)
            return link.makefile("rwb")

    def await_boot(self):
        self._shell, self._monitor = self._accept("shell"), self._accept("monitor")
        self._answer()
        self.monitor("qmp_capabilities")
        if self.card.steering == "RSS":
            threading.Thread(target=self._keep_tap_read, daemon=True).start()

    def _keep_tap_read(self):
        """QEMU 7.2 does RSS in software here. A frame for a full ring then waits on the tap queue
        that it came from, but refilling a ring wakes only the tap queue of the same number, so the
        other is never read again. Setting the link as it is wakes them all, unseen by the guest."""
        with contextlib.suppress(OSError, ValueError):  # QEMU has gone, which a case will report
            while not self._ended.wait(NUDGE_SECONDS):
                with self._monitor_lock:
                    self.set_link(self._link_is_up)

    def set_link(self, up):
        with self._monitor_lock:
            self._link_is_up = up
            self.monitor("set_link", name="card", up=up)

    def _answer(self):
        header = self._shell.readline()
        if not header:
            raise RigError("the guest has gone")
        status, size = map(int, header.split())
        return status, self._shell.read(size).decode(errors="backslashreplace")

    def attempt(self, command):
        """The status and the output of one line of shell, run as root."""
        assert "\n" not in command
        self._shell.write(f"{command}\n".encode())
        self._shell.flush()
        return self._answer()

    def run(self, command):
        """The output of a command that must succeed."""
        status, output = self.attempt(command)
        if status != 0:
            raise RigError(f"{command} exited with {status}:\n{output}")
        return output

    def run_all(self, commands):
        for command in commands:
            self.run(command)

    def monitor(self, command, **arguments):
        self._monitor.write(json.dumps({"execute": command, "arguments": arguments}).encode())
        self._monitor.flush()
        while "return" not in (reply := json.loads(self._monitor.readline())):
            if "error" in reply:
                raise RigError(f"QEMU refused {command}: {reply['error']}")

    def sent(self):
        """The frames and bytes that have come out of the card. A TSO packet may count as one."""
        link, = json.loads(self.host.run("ip", "-json", "-stats", "link", "show", TAP))
        return link["stats64"]["rx"]["packets"], link["stats64"]["rx"]["bytes"]

    def client_checksum_errors(self):
        lines = self.client.run("cat", "/proc/net/snmp").splitlines()
        counts = {(names.split()[0], name): value for names, values in zip(lines[::2], lines[1::2])
                  for name, value in zip(names.split(), values.split())}
        return int(counts["Ip:", "InHdrErrors"]) + int(counts["Tcp:", "InCsumErrors"])
