"""What the persistence cases share: a data directory, and the brokers that follow each other."""

import json
import struct
import tarfile
from pathlib import Path

from checks import equal, holds
from rig import LOCAL, PATIENCE_SECONDS, SETUPS, free_port
from seccomp import forbidding_io_uring

KIB, MIB = 1 << 10, 1 << 20
ENDINGS = ["sigterm", "sigkill"]
BACKENDS = ["io_uring", "threads"]
FALLBACK = "plain threads serve the disk"
PERSISTENT = {"delivery_mode": 2}


class Site:
    """A data directory, and in `broker` the latest of the brokers that have had it.

    With the `backend` "threads", they are forbidden io_uring as in a container.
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
            equal(self.broker.process.log().count(FALLBACK), 1)
        self._connections = []

    def end(self, how):
        process = self.broker.process
        if how == "sigkill":
            process.crash()
            return
        # The broker would wait for each close-ok. What the clients held is theirs until then.
        process.popen.terminate()
        for connection in self._connections:
            if connection.socket.fileno() >= 0:
                connection.await_close()
                connection.accept_close()
        process.popen.wait(PATIENCE_SECONDS)
        process.stop()

    def restart(self, how, *extra):
        """Returns a channel to the new broker."""
        self.end(how)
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

    def perf(self, *words):
        """The summary of a run of wirehare-perf, which must succeed."""
        command = [self.t.build / "wirehare-perf", "--uri", self.broker.uri(), "--json", "--sleep"]
        return json.loads(self.broker.client.run(*command, *words, timeout=600))

    def names(self, listing):
        return sorted(row["name"] for row in self.broker.rows(listing, "name")
                      if row["name"] and not row["name"].startswith("amq."))

    def logs(self):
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
    """In the 64-byte head of the checkpoint, whose checksum covers what follows it."""
    path = directory / "checkpoint"
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, 12, version)
    struct.pack_into("<I", data, 8, _crc32c(data[12:64]))
    path.write_bytes(data)


def format_versions(directory):
    """Of the first block of each file."""
    heads = [path.read_bytes()[:16] for path in directory.iterdir()]
    return {struct.unpack_from("<I", head, 12)[0] for head in heads if head[:8] == b"wirehare"}


def unpack_fixture(t, version):
    directory = t.scratch_path("data")
    directory.mkdir()
    with tarfile.open(Path(__file__).parents[1] / f"fixtures/format-{version}.tar.xz") as archive:
        for member in archive:
            (directory / member.name).write_bytes(archive.extractfile(member).read())
    return directory


def take_all(channel, queue):
    """Much faster than a get for each."""
    count = channel.ready(queue)
    channel.consume(queue, no_ack=True)
    return channel.deliveries(count)


def refusal(t, directory, *mentions, program=None, **options):
    """A broker must not start on the directory, and must say these things. Returns all it said."""
    result = LOCAL.attempt(*(program or [t.build / "wirehare"]), "--data-dir", directory,
                           "--admin-socket", t.scratch_path("sock"),
                           "--listen", f"127.0.0.1:{free_port()}", **options)
    holds(result.returncode == 1 and " is ready " not in result.stderr
          and all(str(mention) in result.stderr for mention in mentions),
          f"status 1 and a mention of each of {mentions}", (result.returncode, result.stderr))
    return result.stderr
