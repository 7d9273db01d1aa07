"""Helpers for the persistence cases: a node that can be restarted, and tools for its files."""

import json
import struct
import tarfile

from checks import equal, holds
from fixture import LOCAL, SETUPS, SOURCE, TIMEOUT_SECONDS, free_port
from seccomp import forbidding_io_uring

STOP_SIGNALS = ["sigterm", "sigkill"]
BACKENDS = ["io_uring", "threads"]
THREADS_FALLBACK = "plain threads serve the disk"
PERSISTENT = {"delivery_mode": 2}


class Node:
    """A data directory, and the brokers that run on it one after another. `broker` is the latest.

    With the `backend` "threads", a seccomp filter forbids io_uring, as in a container.
    """

    def __init__(self, t, *options, setup="sockets", directory=None, backend="io_uring"):
        self.t, self.options, self.setup = t, options, setup
        self.filter = forbidding_io_uring() if backend == "threads" else None
        self.directory = directory or t.scratch_path("data")
        self.network = t.direct_network() if SETUPS[setup].driver else None
        self.start()

    def start(self, *extra):
        self.broker = self.t.serve(self.setup, "--data-dir", self.directory, *self.options, *extra,
                                   network=self.network, preexec_fn=self.filter)
        if self.filter:
            equal(self.broker.process.log().count(THREADS_FALLBACK), 1)
        self._connections = []

    def stop(self, how):
        process = self.broker.process
        if how == "sigkill":
            process.crash()
            return
        # The broker waits for each close-ok. The clients stay connected until it closes them, so
        # that their unacked messages are not requeued before the stop.
        process.popen.terminate()
        for connection in self._connections:
            if connection.socket.fileno() >= 0:
                connection.await_close()
                connection.accept_close()
        process.popen.wait(TIMEOUT_SECONDS)
        process.stop()

    def restart(self, how, *extra):
        """Returns a channel to the new broker."""
        self.stop(how)
        self.start(*extra)
        return self.channel()

    def channel(self):
        self._connections.append(self.t.connect(self.broker))
        return self._connections[-1].channel()

    def store(self, queue, bodies, **properties):
        """Publishes persistent messages, and waits for their confirms."""
        channel = self.channel()
        channel.call("confirm.select")
        channel.publish_all(queue, bodies, **{**PERSISTENT, **properties})
        equal(channel.confirms(len(bodies)), ["ack"] * len(bodies))
        channel.connection.end("close")

    def perf(self, *args):
        """Runs wirehare-perf, which must succeed, and returns its summary."""
        command = [self.t.build / "wirehare-perf", "--uri", self.broker.uri(), "--json", "--sleep"]
        return json.loads(self.broker.client.run(*command, *args, timeout=600))

    def names(self, listing):
        return sorted(row["name"] for row in self.broker.rows(listing, "name")
                      if row["name"] and not row["name"].startswith("amq."))

    def segments(self):
        return sorted(self.directory.glob("log-*"))

    def used_bytes(self):
        used = 0
        for path in self.directory.iterdir():
            try:
                used += path.stat().st_blocks * 512
            except FileNotFoundError:
                pass
        return used


def _crc32c(data):
    crc = 0xffffffff
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82f63b78 if crc & 1 else 0)
    return crc ^ 0xffffffff


def set_format_version(directory, version):
    """Patches the checkpoint's 64-byte header, and recomputes that header's checksum."""
    path = directory / "checkpoint"
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, 12, version)
    struct.pack_into("<I", data, 8, _crc32c(data[12:64]))
    path.write_bytes(data)


def write_member(directory, name, epoch, is_joining):
    """Makes a directory look like that of a cluster's node."""
    fields = struct.pack("<I5Q64s3584x", 1, 1, 1, epoch, 1, is_joining, name.encode())
    data = b"whmember" + struct.pack("<I", _crc32c(fields)) + fields
    (directory / "member").write_bytes(data.ljust(4096, b"\0"))


def format_versions(directory):
    """The set of versions in the first blocks of the files."""
    heads = [path.read_bytes()[:16] for path in directory.iterdir()]
    return {struct.unpack_from("<I", head, 12)[0] for head in heads if head[:8] == b"wirehare"}


def unpack_frozen_store(t, version):
    """Unpacks a data directory from tests/data, and returns its path."""
    directory = t.scratch_path("data")
    directory.mkdir()
    with tarfile.open(SOURCE / f"tests/data/format-{version}.tar.xz") as archive:
        for member in archive:
            (directory / member.name).write_bytes(archive.extractfile(member).read())
    return directory


def take_all(channel, queue):
    """Consumes all ready messages. This is much faster than a basic.get for each."""
    count = channel.ready(queue)
    channel.consume(queue, no_ack=True)
    return channel.deliveries(count)


def start_fails(t, directory, *mentions, program=None, **options):
    """A broker must refuse to start on the directory, with each of `mentions` on stderr. Returns
    its stderr."""
    result = LOCAL.attempt(*(program or [t.build / "wirehare"]), "--data-dir", directory,
                           "--admin-socket", t.scratch_path("sock"),
                           "--listen", f"127.0.0.1:{free_port()}", **options)
    holds(result.returncode == 1 and " is ready " not in result.stderr
          and all(str(mention) in result.stderr for mention in mentions),
          f"status 1 and a mention of each of {mentions}", (result.returncode, result.stderr))
    return result.stderr
