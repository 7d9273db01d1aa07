"""A broker with HTTP, its metrics, and Prometheus's own checker."""

import base64
import fcntl
import http.client
import re
import shutil
import tempfile
from pathlib import Path

from checks import equal, holds
from rig import LOCAL, PATIENCE_SECONDS, RigError, free_port

DOWNLOAD_SECONDS = 600
SAMPLE = re.compile(r'(\w+)(?:\{((?:\w+="(?:[^"\\]|\\.)*",?)+)\})? (\S+)')

# What a client may call a queue, how a label then has it, and how the page does. A queue's name
# cannot have a line feed, or be other than UTF-8.
ODD_NAMES = [
    (b"<img src=x onerror=alert(1)>", "<img src=x onerror=alert(1)>",
     "<img src=x onerror=alert(1)>"),
    (b'a"} 1 \\ \'&queue=%41#+', 'a\\"} 1 \\\\ \'&queue=%41#+', 'a"} 1 \\ \'&queue=%41#+'),
    ("bidi\u202egnp.exe".encode(), "bidi\u202egnp.exe", "bidi\\u{202e}gnp.exe"),
    (b"esc\x1b[2J\t\xc2\x9b", "esc\ufffd1b[2J\ufffd09\ufffdc2\ufffd9b",
     "esc\\x1b[2J\\x09\\xc2\\x9b"),
    (b"twin\x00", "twin\ufffd00", "twin\\x00"),
    ("twin\ufffd00".encode(), "twin\ufffdef\ufffdbf\ufffdbd00", "twin\\xef\\xbf\\xbd00"),
    ("ünï😀".encode(), "ünï😀", "ünï😀"),
]


class Watched:
    def __init__(self, t, setup, *options):
        self.t, self.port = t, free_port()
        network = t.direct_network() if setup.startswith("af_") else None
        self.host = network.broker if network else LOCAL
        self.broker = t.serve(setup, "--http", f"127.0.0.1:{self.port}", *options, network=network)

    def get(self, route, user=None):
        """The status, the content type and the body. A user's password is their name."""
        headers = {"Authorization": b"Basic " + base64.b64encode(f"{user}:{user}".encode())}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)
        try:
            with self.host.entered():
                connection.request("GET", route, headers=headers if user else {})
            response = connection.getresponse()
            return response.status, response.getheader("Content-Type"), response.read().decode()
        finally:
            connection.close()

    def add_tenant(self, name):
        """A management user with a virtual host of the same name. Returns a channel in it."""
        self.broker.ctl("add_vhost", name)
        self.broker.ctl("add_user", name, name)
        self.broker.ctl("set_user_tags", name, "management")
        self.broker.ctl("set_permissions", "-p", name, name, ".*", ".*", ".*")
        connection = self.t.dial(self.broker)
        connection.greet()
        connection.login(response=f"\0{name}\0{name}")
        connection.tune()
        connection.open(name)
        return connection.channel()

    def exposition(self, route="/metrics", user=None):
        status, kind, text = self.get(route, user)
        equal((status, kind), (200, "text/plain; version=0.0.4; charset=utf-8"))
        return text

    def metrics(self, route="/metrics", user=None):
        """Each value by its name and labels, as they are written."""
        values = {}
        for line in self.exposition(route, user).split("\n")[:-1]:
            if not line.startswith("#"):
                holds(SAMPLE.fullmatch(line), "a sample", line)
                series, _, value = line.rpartition(" ")
                holds(series not in values, "each series once", line)
                values[series] = float(value)
        return values

    def check_with_promtool(self, route="/metrics", user=None):
        LOCAL.run(promtool(self.t.build), "check", "metrics", input=self.exposition(route, user))


def _unpack_promtool(program):
    with tempfile.TemporaryDirectory(dir=program.parent) as folder:
        try:
            LOCAL.run("apt-get", "download", "prometheus", cwd=folder, timeout=DOWNLOAD_SECONDS)
        except RigError:  # The package lists are missing or stale.
            LOCAL.run("apt-get", "update", timeout=DOWNLOAD_SECONDS)
            LOCAL.run("apt-get", "download", "prometheus", cwd=folder, timeout=DOWNLOAD_SECONDS)
        LOCAL.run("sh", "-c", "dpkg-deb --fsys-tarfile *.deb | tar -x ./usr/bin/promtool",
                  cwd=folder, timeout=DOWNLOAD_SECONDS)
        Path(folder, "usr/bin/promtool").rename(program)


def promtool(build):
    """The one on PATH, or else Debian's, unpacked so that its server is not installed."""
    program = Path(shutil.which("promtool") or build / "promtool")
    with open(build / "promtool.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            _unpack_promtool(program)
    return program
