"""What the persistence cases share: a data directory, and the brokers that follow each other."""

import json

from checks import equal, holds
from rig import LOCAL, SETUPS, free_port

KIB, MIB = 1 << 10, 1 << 20
ENDINGS = ["sigterm", "sigkill"]
PERSISTENT = {"delivery_mode": 2}


class Site:
    """`broker` is the latest of them."""

    def __init__(self, t, *options, setup="sockets", directory=None):
        self.t, self.options, self.setup = t, options, setup
        self.directory = directory or t.scratch_path("data")
        self.network = t.direct_network() if SETUPS[setup].driver else None
        self.start()

    def start(self, *extra):
        self.broker = self.t.serve(self.setup, "--data-dir", self.directory, *self.options, *extra,
                                   network=self.network)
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
        process.popen.wait(60)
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
        uri = "amqp://{}:{}".format(*self.broker.address)
        return json.loads(self.broker.client.run(self.t.build / "wirehare-perf", "--uri", uri,
                                                 "--json", "--sleep", *words, timeout=600))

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


def refusal(t, directory, *mentions, program=None, **options):
    """A broker must not start on the directory, and must say these things. Returns all it said."""
    result = LOCAL.attempt(*(program or [t.build / "wirehare"]), "--data-dir", directory,
                           "--admin-socket", t.scratch_path("sock"),
                           "--listen", f"127.0.0.1:{free_port()}", **options)
    holds(result.returncode == 1 and " is ready " not in result.stderr
          and all(str(mention) in result.stderr for mention in mentions),
          f"status 1 and a mention of each of {mentions}", (result.returncode, result.stderr))
    return result.stderr
