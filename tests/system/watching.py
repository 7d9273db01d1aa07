"""A broker with HTTP, as Prometheus and the built-in page see it."""

import re

from accounts import add_user, log_in, password_of
from checks import equal, holds
from managed import Api
from rig import LOCAL, SETUPS, free_port
from unpacked import promtool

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
        network = t.direct_network() if SETUPS[setup].driver else None
        self.host = network.broker if network else LOCAL
        self.broker = t.serve(setup, "--http", f"127.0.0.1:{self.port}", *options, network=network)

    def get(self, route, user=None):
        """The status, the content type and the body. Without a user there is no login."""
        api = Api(self.port, login=None, host=self.host)
        reply = (api.logged_in(user, password_of(user)) if user else api).send("GET", route)
        return reply.status, reply.headers["Content-Type"], reply.body.decode()

    def add_tenant(self, name):
        """A management user with a virtual host of the same name. Returns a channel in it."""
        self.broker.ctl("add_vhost", name)
        add_user(self.broker, name, vhost=name)
        self.broker.ctl("set_user_tags", name, "management")
        return log_in(self.t, self.broker, name, vhost=name).channel()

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
