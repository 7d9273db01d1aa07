"""File systems for a data directory, each in a mount namespace of its own."""

import signal
from pathlib import Path

from fixture import LOCAL, require_root, wait_for


def _directories(t, count):
    require_root("for a mount namespace")
    paths = [t.scratch_path("mount") for _ in range(count)]
    for path in paths:
        path.mkdir()
    return paths


def _mount(t, point, *command):
    """Runs a command that mounts at `point`. Returns its process, and a path into the mount."""
    process = t.spawn(LOCAL, "unshare", "--mount", "--propagation", "private", *command)
    root = Path(f"/proc/{process.popen.pid}/root{point}")

    def is_mounted():
        if process.popen.poll() is not None:
            raise process.failure("ended")
        return root.stat().st_dev != point.stat().st_dev

    wait_for("the mount", is_mounted)
    return process, root


def overlay(t):
    """An overlayfs, as in a container. Its layers are on a tmpfs, as /tmp may be an overlay too."""
    layers, point = _directories(t, 2)
    return _mount(t, point, "sh", "-c", 'mount -t tmpfs none "$0" && cd "$0" && mkdir l u w && '
                  'mount -t overlay -o lowerdir=l,upperdir=u,workdir=w none "$1" && exec cat',
                  layers, point)[1]


def ext4(t, size, image=None):
    """An ext4 on a loop device, with no blocks reserved for root."""
    point, = _directories(t, 1)
    image = image or t.scratch_path("image")
    with image.open("wb") as file:
        file.truncate(size)
    LOCAL.run("mkfs.ext4", "-q", "-m", "0", image)
    return _mount(t, point, "sh", "-c", 'mount -o loop "$0" "$1" && exec cat', image, point)[1]


def read_only(t, directory):
    """A read-only copy of the directory."""
    point, = _directories(t, 1)
    return _mount(t, point, "sh", "-c", 'mount -t tmpfs none "$1.new" -m && cp -a "$0/." "$1.new" '
                  '&& mount -o remount,ro "$1.new" && mount --move "$1.new" "$1" && exec cat',
                  directory, point)[1]


class Remote:
    """A FUSE mount that stands in for NFS: a server answers each request, and has no fallocate."""

    def __init__(self, t):
        files, point = _directories(t, 2)
        self._server, self.root = _mount(t, point, "bindfs", "-f", files, point)

    def hang(self):
        self._server.popen.send_signal(signal.SIGSTOP)

    def resume(self):
        self._server.popen.send_signal(signal.SIGCONT)
