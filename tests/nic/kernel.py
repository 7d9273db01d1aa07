"""Debian's current kernel, unpacked into a directory and never installed."""

import re
import tempfile
from pathlib import Path

from rig import LOCAL, RigError

METAPACKAGE = "linux-image-amd64"
DOWNLOAD_SECONDS = 600
# The cards' own drivers are here so that each starts out as the kernel's, as on a real server.
MODULES = """e1000e virtio virtio_ring virtio_pci virtio_pci_legacy_dev virtio_pci_modern_dev
    virtio_net net_failover failover irqbypass vfio vfio_virqfd vfio_iommu_type1 vfio-pci-core
    vfio-pci""".split()


def download(folder):
    depends = LOCAL.run("apt-cache", "depends", METAPACKAGE)
    found = re.search(r"linux-image-\d\S+", depends)
    if found is None:
        raise RigError(f"{METAPACKAGE} names no kernel:\n{depends}")
    LOCAL.run("apt-get", "download", found[0], cwd=folder, timeout=DOWNLOAD_SECONDS)


def fetch(home):
    """Fills `home` with boot/vmlinuz-* and lib/modules, unless it is there already."""
    if home.is_dir():
        return
    with tempfile.TemporaryDirectory(dir=home.parent) as folder:
        try:
            download(folder)
        except RigError:  # The package lists are missing, or name a kernel that has been replaced.
            LOCAL.run("apt-get", "update", timeout=DOWNLOAD_SECONDS)
            download(folder)
        tree = Path(folder, "tree")
        tree.mkdir()
        LOCAL.run("sh", "-c", 'dpkg-deb --fsys-tarfile ../*.deb | tar -x --wildcards "$@"', "tar",
                  "./boot/vmlinuz-*", *(f"*/{name}.ko" for name in MODULES),
                  cwd=tree, timeout=DOWNLOAD_SECONDS)
        tree.rename(home)
