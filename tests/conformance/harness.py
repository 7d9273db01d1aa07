"""What cases are written with: the `case` decorator, helpers, and the `Context` given as `t`."""

import contextlib
import functools
import itertools
import runpy
import secrets
from pathlib import Path
from typing import Callable, NamedTuple

from checks import Failure, equal, eventually
from client import Closed, Connection


def case(function=None, **variants):
    """Marks a case. `@case(how=["rst", "fin"])` makes one case for each value of `how`."""
    if function is None:
        return functools.partial(case, **variants)
    function.cases = {}
    for values in itertools.product(*variants.values()):
        name = function.__name__ + "".join(f"[{value}]" for value in values)
        function.cases[name] = functools.partial(function, **dict(zip(variants, values)))
    return function


class Case(NamedTuple):
    group: str
    name: str
    path: Path
    function: Callable

    def __str__(self):
        return f"{self.group}.{self.name}"


def load(folder):
    """Every case in the folder. Each file is a group."""
    for path in sorted(folder.resolve().glob("*.py")):
        for value in runpy.run_path(str(path)).values():
            for name, function in getattr(value, "cases", {}).items():
                yield Case(path.stem, name, path, function)


def numbered(*span):
    """Message bodies: numbered(3) is ["0", "1", "2"]. Takes what `range` takes."""
    return [str(number) for number in range(*span)]


def texts(messages):
    return [message.text for message in messages]


def tags(messages):
    return [message.delivery_tag for message in messages]


def redelivered(messages):
    return [message.redelivered for message in messages]


def dead_letter_to(queue):
    return {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}


def deaths(message):
    """The x-death header as (queue, reason, count), latest first."""
    return [(d.get("queue"), d.get("reason"), d.get("count"))
            for d in message.headers.get("x-death", [])]


class Context:
    """Gives one case its connections and unique names, and removes what it leaves behind."""

    def __init__(self, address):
        self._address = address
        self._prefix = f"conformance-{secrets.token_hex(6)}"
        self._serial = itertools.count()
        self._connections, self._queues, self._exchanges = [], [], []

    def dial(self):
        """A TCP connection on which nothing has been sent yet."""
        self._connections.append(Connection(self._address))
        return self._connections[-1]

    def connect(self, **options):
        return self.dial().handshake(**options)

    def channel(self, **options):
        """A channel on a new connection."""
        return self.connect(**options).channel()

    def unique(self):
        return f"{self._prefix}-{next(self._serial)}"

    def queue_name(self, name=None):
        """A name for a queue that is deleted after the case, if it exists by then."""
        self._queues.append(name or self.unique())
        return self._queues[-1]

    def exchange_name(self):
        self._exchanges.append(self.unique())
        return self._exchanges[-1]

    def queue(self, channel, arguments=None, *, holding=(), **flags):
        """Declares a new queue, and returns its name once the bodies in `holding` are ready."""
        name = self.queue_name()
        equal(channel.declare(name, arguments, **flags).queue, name)
        if holding:
            channel.publish_all(name, holding)
            channel.await_ready(name, len(holding))
        return name

    def quorum_queue(self, channel, arguments=None, holding=()):
        return self.queue(channel, {"x-queue-type": "quorum"} | (arguments or {}), durable=True,
                          holding=holding)

    def exchange(self, channel, kind, arguments=None, **flags):
        name = self.exchange_name()
        channel.call("exchange.declare", exchange=name, type=kind, arguments=arguments or {},
                     **flags)
        return name

    def bound_queue(self, channel, exchange, key="", match=None):
        """Declares a new queue and binds it, with `match` as the binding's arguments."""
        name = self.queue(channel)
        channel.bind(name, exchange, key, match)
        return name

    def await_gone(self, kind, name):
        """Waits until a passive declare of this "queue" or "exchange" is answered with 404."""
        channel = self.channel()

        def answer():
            try:
                return channel.call(f"{kind}.declare", passive=True, **{kind: name}).name
            except Closed as closed:
                channel.accept_close()
                return closed.close.reply_code

        eventually(answer, 404)

    def clean_up(self):
        """Best effort: a failure here does not fail the case."""
        self._disconnect()
        leftovers = [("queue", name) for name in self._queues]
        leftovers += [("exchange", name) for name in self._exchanges]
        with contextlib.suppress(Failure):
            channel = self.channel() if leftovers else None
            for kind, name in leftovers:
                try:
                    channel.call(f"{kind}.delete", **{kind: name})
                except Closed:  # An exclusive queue, which goes with its connection.
                    channel.accept_close()
        self._disconnect()

    def _disconnect(self):
        while self._connections:
            self._connections.pop().socket.close()
