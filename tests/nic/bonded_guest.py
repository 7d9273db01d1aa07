"""A guest with two cards for the broker, and two more with which its kernel plays an LACP switch.

    both cards - taps - bridge - veth - client

Once the cards have been moved to that switch:

    card 0 - cable - kernel's card 0 -+- Linux's bond - bridge - kernel's NIC - tap - ... - client
    card 1 - cable - kernel's card 1 -+
"""

from fixture import CLIENT_LINK
from guest import KERNEL_PCI_ADDRESS, KERNEL_TAP, PCI_ADDRESS, TAP, Guest
from ipv6_hosts import BROKER_IPV6, NEIGHBOUR_IPV6, add_ipv6, with_prefix

MEMBERS = [PCI_ADDRESS, "0000:00:07.0"]
MEMBER_TAPS, MEMBER_IDS = [TAP, "tap2"], ["card", "card1"]
SWITCH_PORTS = ["0000:00:08.0", "0000:00:09.0"]
SWITCH_TAPS, SWITCH_IDS = ["tap3", "tap4"], ["port0", "port1"]
# LACP takes only links that are full duplex and have a speed.
LINK = "speed=10000,duplex=full"
FORWARD_LACP = 4


def options(mode):
    """Adds the second card and IPv6 to the broker's usual options."""
    return f"--nic {MEMBERS[1]} --bond {mode} --address {with_prefix(BROKER_IPV6)}"


class BondedGuest(Guest):
    def __init__(self, fixture, image, card):
        self._pulled = set()
        super().__init__(fixture, image, card._replace(device=f"{card.device},{LINK}"))

    def _more_devices(self):
        def nic(device, name, tap, address, queues):
            return ["-netdev", f"tap,id={tap},ifname={tap},script=no,downscript=no,queues={queues}",
                    "-device", f"{device},id={name},netdev={tap},addr={address[-4:]},romfile="]

        words = nic(self.card.device, MEMBER_IDS[1], MEMBER_TAPS[1], MEMBERS[1],
                    self.card.tap_queues)
        for port in zip(SWITCH_IDS, SWITCH_TAPS, SWITCH_PORTS):
            words += nic(f"virtio-net-pci,{LINK}", *port, 1)
        return words

    def _plug_in(self):
        super()._plug_in()
        add_ipv6(self.client, CLIENT_LINK, NEIGHBOUR_IPV6)
        self.host.run("ip", "tuntap", "add", MEMBER_TAPS[1], "mode", "tap", "multi_queue")
        self.host.run("ip", "link", "set", MEMBER_TAPS[1], "up", "master", "bridge0")
        for tap in SWITCH_TAPS:
            self.host.run("ip", "tuntap", "add", tap, "mode", "tap")

    def _wake_taps(self):
        for index, name in enumerate(MEMBER_IDS):
            self.monitor("set_link", name=name, up=index not in self._pulled)

    def set_cable(self, member, up):
        """Both ends lose their link, whether or not the far one is in use."""
        index = MEMBERS.index(member)
        with self._monitor_lock:
            (self._pulled.discard if up else self._pulled.add)(index)
            for name in (MEMBER_IDS[index], SWITCH_IDS[index]):
                self.monitor("set_link", name=name, up=up)

    def _interface(self, address):
        return self.run(f"ls /sys/bus/pci/devices/{address}/virtio*/net").strip()

    def move_to_lacp_switch(self):
        for index, ends in enumerate(zip(MEMBER_TAPS, SWITCH_TAPS)):
            self.host.run("ip", "link", "add", f"cable{index}", "up", "type", "bridge")
            for tap in ends:
                self.host.run("ip", "link", "set", tap, "up", "master", f"cable{index}")
                self.host.run("ip", "link", "set", tap, "type", "bridge_slave", "learning", "off",
                              "group_fwd_mask", FORWARD_LACP)
        self.host.run("ip", "link", "set", KERNEL_TAP, "up", "master", "bridge0")
        uplink = self._interface(KERNEL_PCI_ADDRESS)
        self.run_all([
            "modprobe bridge",
            "modprobe bonding mode=802.3ad miimon=100 lacp_rate=fast xmit_hash_policy=layer3+4",
            "ip link set bond0 up",
            *(f"echo +{self._interface(port)} >/sys/class/net/bond0/bonding/slaves"
              for port in SWITCH_PORTS),
            f"brctl addbr switch && brctl addif switch bond0 && brctl addif switch {uplink}",
            f"ip link set {uplink} up && ip link set switch up"])

    def aggregated_ports(self):
        """How many ports Linux has in its active aggregator."""
        return int(self.run("cat /sys/class/net/bond0/bonding/ad_num_ports"))
