"""Debian's current kernel, unpacked into a directory and never installed."""

import re

from debian_files import unpack
from fixture import LOCAL, FixtureError

METAPACKAGE = "linux-image-amd64"
# The NICs' kernel drivers are included so that each NIC starts out bound to one, as on a real
# server.
MODULES = """e1000e virtio virtio_ring virtio_pci virtio_pci_legacy_dev virtio_pci_modern_dev
    virtio_net net_failover failover irqbypass vfio vfio_virqfd vfio_iommu_type1 vfio-pci-core
    vfio-pci""".split()


def current_package():
    depends = LOCAL.run("apt-cache", "depends", METAPACKAGE)
    found = re.search(r"linux-image-\d\S+", depends)
    if found is None:
        raise FixtureError(f"{METAPACKAGE} names no kernel:\n{depends}")
    return found[0]


def fetch(home):
    """Fills `home` with boot/vmlinuz-* and lib/modules, unless it is there already."""
    unpack(home, current_package, "./boot/vmlinuz-*", *(f"*/{name}.ko" for name in MODULES))
