"""An emulated server with an IOMMU, a NIC for the broker, and another that its kernel keeps.

    NIC - tap - bridge - veth - client
    kernel's NIC - tap

The taps and the client are in private namespaces. The veth has no offloads, so Linux computes the
checksums and splits the segments as the broker told the NIC to, and the client verifies the result.
"""

import contextlib
import json
import math
import socket
import threading
import time
from typing import NamedTuple

import qemu
from fixture import BROKER_LINK, CLIENT_LINK, TIMEOUT_SECONDS, FixtureError

PCI_ADDRESS = "0000:00:05.0"
KERNEL_PCI_ADDRESS = "0000:00:06.0"
TAP, KERNEL_TAP = "tap0", "tap1"
JUMBO_MTU = 9000
DATA_CORES = 3
TAP_WAKE_SECONDS = 0.1
# One thread runs both CPUs. With a thread for each, QEMU 7.2 crashes now and then if one CPU writes
# to a device while the other changes the memory map, as vfio does when the broker stops.
MACHINE = """-nodefaults -no-user-config -display none -no-reboot -accel tcg,thread=single -cpu max
    -smp 2 -m 1G -M q35,kernel-irqchip=split
    -device intel-iommu,intremap=on,aw-bits=48,caching-mode=on"""
# The options on the second line save time. Without address randomisation, QEMU has to translate a
# program only once.
KERNEL_OPTIONS = """console=ttyS0 quiet panic=-1 no_timer_check intel_iommu=on
    tsc=reliable norandmaps mitigations=off cryptomgr.notests"""


class Card(NamedTuple):
    device: str  # QEMU's -device option
    tap_queues: int
    driver: str  # this field and the next two are as the broker logs them
    steering: str
    offloads: list[str]


CARDS = {
    "e1000e": Card("e1000e", 1, "net_e1000_em", "software steering",
                   ["rx checksum", "tx checksum"]),
    "virtio": Card("virtio-net-pci,disable-legacy=on,iommu_platform=on,mq=on,rss=on,hash=on",
                   DATA_CORES, "net_virtio", "RSS",
                   ["rx checksum", "tx checksum", "TSO", "zero-copy"]),
    # As most hosts offer it: they choose the queue by rules of their own.
    "virtio-no-rss": Card(
        "virtio-net-pci,disable-legacy=on,iommu_platform=on,mq=on", DATA_CORES,
        "net_virtio", "software steering", ["rx checksum", "tx checksum", "TSO", "zero-copy"]),
    "virtio-packed": Card("virtio-net-pci,disable-legacy=on,iommu_platform=on,packed=on", 1,
                          "net_virtio", "software steering", ["rx checksum", "tx checksum"]),
    "vmxnet3": Card("vmxnet3", 1, "net_vmxnet3", "software steering",
                    ["rx checksum", "tx checksum", "TSO"]),
    "igb": Card("igb", 1, "net_e1000_igb", "RSS", ["rx checksum", "tx checksum", "TSO"]),
}
BRIEF_CARDS = ["e1000e", "virtio"]


def only_on(*cards):
    """Goes beneath @case, for a case that the other cards leave out."""
    def mark(function):
        function.cards = cards
        return function

    return mark


class Guest:
    """Starts to boot at once, and is killed when the fixture closes."""

    def __init__(self, fixture, image, card):
        self.card, self._fixture = card, fixture
        network = fixture.direct_network()
        self.host, self.client = network.broker, network.client
        self._plug_in()
        self._listeners = {name: self._listen() for name in ("shell", "monitor")}
        channels = [word for name, listener in self._listeners.items()
                    for word in ("-chardev", f"socket,id={name},path={listener.getsockname()}")]
        self.qemu = fixture.spawn(
            self.host, *qemu.command(fixture.build, card.device), *MACHINE.split(), *channels,
            "-kernel", image.kernel, "-initrd", image.initramfs,
            "-append", " ".join(KERNEL_OPTIONS.split()),
            "-serial", "stdio", "-serial", "chardev:shell", "-mon", "monitor,mode=control",
            "-netdev", f"tap,id=wire,ifname={TAP},script=no,downscript=no,"
                       f"queues={card.tap_queues}",
            "-device", f"{card.device},id=card,netdev=wire,addr=5,romfile=",
            "-netdev", f"tap,id=kernel,ifname={KERNEL_TAP},script=no,downscript=no",
            "-device", "virtio-net-pci,netdev=kernel,addr=6,romfile=", *self._more_devices())
        self._shell = self._monitor = None
        self._monitor_lock, self._link_is_up = threading.RLock(), True
        self._ended = threading.Event()
        fixture.callback(self._ended.set)

    def _more_devices(self):
        return []

    def _plug_in(self):
        queues = ["multi_queue"] if self.card.tap_queues > 1 else []
        self.host.run("ip", "tuntap", "add", TAP, "mode", "tap", *queues)
        self.host.run("ip", "tuntap", "add", KERNEL_TAP, "mode", "tap")
        self.host.run("ip", "link", "add", "bridge0", "up", "type", "bridge")
        for link in (TAP, BROKER_LINK):
            self.host.run("ip", "link", "set", link, "up", "mtu", JUMBO_MTU, "master", "bridge0")
        self.client.run("ip", "link", "set", CLIENT_LINK, "mtu", JUMBO_MTU)

    def add_neighbour(self):
        """Returns a new host, whose BROKER_LINK is on the same bridge as the NIC."""
        neighbour = self._fixture.host()
        neighbour.wire(BROKER_LINK, self.host, "neighbour0")
        self.host.run("ip", "link", "set", "neighbour0", "master", "bridge0")
        return neighbour

    def connect_kernel(self, ip, host, host_ip):
        """Moves the far end of the kernel's NIC to `host`, and gives both ends an address."""
        self.host.run("ip", "link", "set", KERNEL_TAP, "netns", host.namespace)
        host.add_address(KERNEL_TAP, host_ip)
        host.set_link(KERNEL_TAP, "up")
        link = self.run(f"ls /sys/bus/pci/devices/{KERNEL_PCI_ADDRESS}/virtio*/net").strip()
        self.run(f"ip address add {ip}/24 dev {link} && ip link set {link} up")

    def _listen(self):
        listener = self._fixture.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(self._fixture.scratch_path("sock")))
        listener.listen()
        listener.settimeout(TIMEOUT_SECONDS)
        return listener

    def _accept(self, name):
        with self._listeners[name].accept()[0] as sock:
            sock.settimeout(3 * TIMEOUT_SECONDS)
            return sock.makefile("rwb")

    def await_boot(self):
        self._shell, self._monitor = self._accept("shell"), self._accept("monitor")
        self._read_reply()
        self.monitor("qmp_capabilities")
        if self.card.steering == "RSS" and self.card.tap_queues > 1:
            threading.Thread(target=self._keep_tap_read, daemon=True).start()

    def _keep_tap_read(self):
        """Works around a bug in QEMU 7.2, which does RSS in software here. A frame for a full ring
        waits on the tap queue that it came from. But refilling a ring wakes only the tap queue of
        the same number, so the other is never read again. Setting the link to its current state
        wakes all tap queues, and the guest does not notice."""
        with contextlib.suppress(OSError, ValueError):  # QEMU has gone, which a case will report
            while not self._ended.wait(TAP_WAKE_SECONDS):
                with self._monitor_lock:
                    self._wake_taps()

    def _wake_taps(self):
        self.set_link(self._link_is_up)

    def set_link(self, up):
        with self._monitor_lock:
            self._link_is_up = up
            self.monitor("set_link", name="card", up=up)

    def _read_reply(self):
        header = self._shell.readline()
        if not header:
            raise FixtureError("the guest has gone")
        status, size = map(int, header.split())
        return status, self._shell.read(size).decode(errors="backslashreplace")

    def attempt(self, command):
        """Runs one line of shell as root, and returns its status and output."""
        assert "\n" not in command
        self._shell.write(f"{command}\n".encode())
        self._shell.flush()
        return self._read_reply()

    def run(self, command):
        """Runs a command that must succeed, and returns its output."""
        status, output = self.attempt(command)
        if status != 0:
            raise FixtureError(f"{command} exited with {status}:\n{output}")
        return output

    def set_clock(self):
        """The guest has read the time in whole seconds, so it can be up to a second behind."""
        second = math.ceil(time.time())
        time.sleep(max(second - time.time(), 0))
        self.run(f"date -s @{second}")

    def run_all(self, commands):
        for command in commands:
            self.run(command)

    def monitor(self, command, **arguments):
        self._monitor.write(json.dumps({"execute": command, "arguments": arguments}).encode())
        self._monitor.flush()
        while "return" not in (reply := json.loads(self._monitor.readline())):
            if "error" in reply:
                raise FixtureError(f"QEMU refused {command}: {reply['error']}")

    def sent(self):
        """The frames and bytes that the NIC has transmitted. A TSO packet may count as one."""
        link, = json.loads(self.host.run("ip", "-json", "-stats", "link", "show", TAP))
        return link["stats64"]["rx"]["packets"], link["stats64"]["rx"]["bytes"]

    def client_checksum_errors(self):
        lines = self.client.run("cat", "/proc/net/snmp").splitlines()
        counts = {(names.split()[0], name): value for names, values in zip(lines[::2], lines[1::2])
                  for name, value in zip(names.split(), values.split())}
        return int(counts["Ip:", "InHdrErrors"]) + int(counts["Tcp:", "InCsumErrors"])
