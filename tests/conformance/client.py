"""A small blocking AMQP 0-9-1 client that hides nothing.

It sends only what it is told to (no heartbeats, no automatic replies) and can send any bytes.
It checks every frame it receives: frame end, negotiated size, field layout, content frame order.
"""

import contextlib
import select
import socket
import struct

import wire
from checks import Deadline, Failure, Timeout, equal, eventually, holds, show

CAPABILITIES = dict.fromkeys(
    ["publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify",
     "connection.blocked", "authentication_failure_close"], True)
UNSOLICITED = {"basic.deliver", "basic.return", "basic.ack", "basic.nack", "basic.cancel",
               "connection.blocked", "connection.unblocked"}
QUIET_SECONDS = 0.15
DISCONNECT_DELAY_SECONDS = 3  # A broker may stall this long before it drops a client it refuses.


class Closed(Failure):
    """The broker sent channel.close or connection.close while something else was awaited."""

    def __init__(self, expected, close):
        super().__init__(expected, repr(close))
        self.close = close


class Disconnected(Failure):
    """The broker closed the socket while something else was awaited."""


class Endpoint:
    """What channel 0, which is the connection, has in common with the other channels."""

    CLOSE = None

    def __init__(self, connection, number):
        self.connection, self.number = connection, number
        self.inbox = []
        self.closed_by = None
        self._last_reply = None
        self._content = None
        self._body_size = None

    def send(self, name, **fields):
        self.connection.write(wire.method_frame(self.number, name, **fields))

    def call(self, name, **fields):
        """Sends a method and returns its -ok."""
        self.send(name, **fields)
        return self.reply(f"{name}-ok")

    def reply(self, *names):
        """The next reply, which must be one of these. Unsolicited methods stay in the inbox."""
        method = self._last_reply = self._take(" or ".join(names),
                                               lambda m: m.name not in UNSOLICITED)
        holds(method.name in names, " or ".join(names), method)
        return method

    def expect(self, *names):
        """The very next method on this channel, which must be one of these."""
        method = self._take(" or ".join(names), lambda m: True)
        holds(method.name in names, " or ".join(names), method)
        return method

    def receive(self, *names):
        """The first method with one of these names. Any others stay in the inbox."""
        return self._take(" or ".join(names), lambda m: m.name in names)

    def quiet(self, seconds=QUIET_SECONDS):
        """Asserts that the inbox is empty, and that nothing arrives for a moment."""
        self.connection.listen(seconds)
        holds(not self.inbox, "no further method", self.inbox)
        self._check_open("no further method")

    def close(self):
        self.send(self.CLOSE, reply_code=200)
        self.reply(f"{self.CLOSE}-ok")

    def await_close(self, instead_of=None):
        """Waits for the broker to close this endpoint, and leaves that unanswered."""
        try:
            method = self._take(self.CLOSE, lambda m: m.name == instead_of)
        except Closed as closed:
            method = closed.close
        holds(method.name == self.CLOSE, self.CLOSE, method)
        self.closed_by = None
        return method

    @contextlib.contextmanager
    def fails(self, error, method=None):
        """The block must make the broker close this endpoint with `error`, naming `method`.

        A channel is then reopened under its number, which shows that the connection is still open.
        """
        expected = f"{self.CLOSE} {wire.REPLY_CODES[error]} {error}"
        if method:
            expected += f" for {method} {wire.METHODS[method][:2]}"
        self._last_reply = None
        with contextlib.suppress(Closed):
            yield
        success = f"{method}-ok"
        holds(not self._last_reply or self._last_reply.name != success, expected, self._last_reply)
        try:
            close = self.await_close(instead_of=success)
        except Failure as failure:
            raise type(failure)(expected, failure.got) from None
        holds(close.reply_code == wire.REPLY_CODES[error]
              and close.reply_text.startswith(error)
              and (not method or (close.class_id, close.method_id) == wire.METHODS[method][:2]),
              expected, close)
        self.accept_close()

    def accept_close(self):
        self.send(f"{self.CLOSE}-ok")

    def _check_open(self, expected):
        if close := self.closed_by or self.connection.closed_by:
            raise Closed(expected, close)
        if self.connection.at_end:
            raise Disconnected(expected, "the socket closed")

    def _take(self, expected, wanted):
        deadline, seen = Deadline(), 0
        while True:
            for index in range(seen, len(self.inbox)):
                if wanted(self.inbox[index]):
                    return self.inbox.pop(index)
            seen = len(self.inbox)
            self._check_open(expected)
            if not self.connection.read(deadline):
                others = f", only {show(self.inbox)}" if self.inbox else ""
                raise Timeout(expected, f"none within {deadline.seconds:g} s{others}")

    def _on_frame(self, kind, payload):
        if self._content is None and kind == wire.METHOD:
            method = wire.parse_method(payload)
            if method.name in wire.CARRY_CONTENT:
                self._content, self._body_size = method, None
            elif method.name == self.CLOSE:
                self.closed_by = method
            else:
                self.inbox.append(method)
            return
        if self._content and self._body_size is None and kind == wire.HEADER:
            self._body_size, self._content.properties = wire.parse_header(payload)
            self._content.body = bytearray()
        elif self._content and self._body_size is not None and kind == wire.BODY:
            self._content.body += payload
        else:
            raise wire.Malformed(f"a frame of type {kind} out of sequence on channel {self.number}")
        if len(self._content.body) > self._body_size:
            raise wire.Malformed(f"more than the announced {self._body_size} body bytes")
        if len(self._content.body) == self._body_size:
            self._content.body = bytes(self._content.body)
            self.inbox.append(self._content)
            self._content = None


class Connection(Endpoint):
    """A TCP connection. `handshake` does greet, login, tune and open in one go."""

    CLOSE = "connection.close"

    def __init__(self, address, connect_seconds=None):
        super().__init__(self, 0)
        try:
            self.socket = socket.create_connection(address, Deadline(connect_seconds).seconds)
        except OSError as error:
            raise Disconnected(f"a TCP connection to {address[0]}:{address[1]}",
                               str(error)) from None
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setblocking(False)
        self.endpoints = {0: self}
        self.frame_max = 131072
        self.start = self.offer = None
        self.heartbeats = 0
        self.at_end = False
        self.unparsed = bytearray()
        self._batch = None

    # The handshake

    def greet(self):
        self.write(wire.PROTOCOL_HEADER)
        self.start = self.expect("connection.start")
        return self.start

    def login(self, mechanism="PLAIN", response="\0guest\0guest", client_properties=None):
        if client_properties is None:
            client_properties = {"product": "conformance", "capabilities": CAPABILITIES}
        self.send("connection.start-ok", client_properties=client_properties, mechanism=mechanism,
                  response=response, locale="en_US")
        self.offer = self.expect("connection.tune")
        return self.offer

    def tune(self, channel_max=None, frame_max=None, heartbeat=0):
        """Limits that are left out follow the broker's offer."""
        self.frame_max = frame_max or self.offer.frame_max or self.frame_max
        self.send("connection.tune-ok", channel_max=channel_max or self.offer.channel_max,
                  frame_max=self.frame_max, heartbeat=heartbeat)

    def open(self, virtual_host="/"):
        self.call("connection.open", virtual_host=virtual_host)

    def handshake(self, client_properties=None, **limits):
        self.greet()
        self.login(client_properties=client_properties)
        self.tune(**limits)
        self.open()
        return self

    # Channels

    def endpoint(self, number):
        """The channel with this number, whether or not it is open."""
        if number not in self.endpoints:
            self.endpoints[number] = Channel(self, number)
        return self.endpoints[number]

    def channel(self, number=None):
        return self.endpoint(number or max(self.endpoints) + 1).open()

    # Ways to end

    def end(self, how):
        """Ends the connection by a TCP reset ("rst"), a bare "fin" or a clean "close"."""
        if how == "rst":
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.socket.close()
        elif how == "fin":
            self.socket.shutdown(socket.SHUT_WR)
        else:
            equal(how, "close")
            self.close()
            self.socket.close()

    def await_disconnect(self, or_close=False, parse=True):
        """Waits for the broker to close the socket or, with `or_close`, to send connection.close.

        Without `parse`, whatever it sends first stays in `unparsed`.
        """
        deadline = Deadline(Deadline.default_seconds + DISCONNECT_DELAY_SECONDS)
        while not (self.at_end or or_close and self.closed_by):
            if not self.read(deadline, parse):
                raise Timeout("the connection to end", f"still open after {deadline.seconds:g} s")

    # Bytes

    @contextlib.contextmanager
    def batch(self):
        """Everything sent in the block goes out in one write when the block ends."""
        with self.capture() as data:
            yield
        self.write(data)

    @contextlib.contextmanager
    def capture(self):
        """Everything sent in the block is collected in the bytearray yielded, and not written."""
        self._batch = bytearray()
        try:
            yield self._batch
        finally:
            self._batch = None

    def write(self, data):
        """Keeps reading while it writes, so that neither side can block the other."""
        if self._batch is not None:
            self._batch += data
            return
        rest, deadline = memoryview(data), Deadline(2 * Deadline.default_seconds)
        while rest and not self.at_end:
            try:
                rest = rest[self.socket.send(rest):]
            except BlockingIOError:
                if not self._poll(select.POLLIN | select.POLLOUT, deadline):
                    raise Timeout("the broker to read", f"{len(rest)} bytes unsent") from None
                self._fill()
                self._parse()
            except OSError:
                return  # The next read reports the end, after anything that the broker sent.

    def read(self, deadline, parse=True):
        """Reads once. Returns False if the deadline came first."""
        if not self._poll(select.POLLIN, deadline):
            return False
        self._fill()
        if parse:
            self._parse()
        return True

    def listen(self, seconds):
        """Reads for this long, or until the socket closes."""
        deadline = Deadline(seconds)
        while not self.at_end and self.read(deadline):
            pass

    def _poll(self, events, deadline):
        poller = select.poll()
        poller.register(self.socket, events)
        left = deadline.left()
        return bool(left and poller.poll(left * 1000))

    def _fill(self):
        try:
            data = self.socket.recv(1 << 18)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self.unparsed += data
        self.at_end = not data

    def _parse(self):
        try:
            while len(self.unparsed) >= 7:
                kind, number, size = struct.unpack_from(">BHI", self.unparsed)
                total = size + wire.FRAME_OVERHEAD
                if total > self.frame_max:
                    raise wire.Malformed(
                        f"a frame of {total} bytes where frame_max is {self.frame_max}")
                if len(self.unparsed) < total:
                    return
                if self.unparsed[total - 1] != wire.FRAME_END:
                    raise wire.Malformed(f"the frame end {self.unparsed[total - 1]:#x}")
                payload = bytes(self.unparsed[7:total - 1])
                del self.unparsed[:total]
                if (kind, number, size) == (wire.HEARTBEAT, 0, 0):
                    self.heartbeats += 1
                else:
                    self.endpoint(number)._on_frame(kind, payload)
        except wire.Malformed as error:
            raise Failure("well-formed frames", str(error)) from None


class Channel(Endpoint):
    """Shorthands for the common methods. Anything else goes through `send` and `call`."""

    CLOSE = "channel.close"

    def open(self):
        self.inbox.clear()
        self.closed_by = None
        self.send("channel.open")
        self.expect("channel.open-ok")
        return self

    def accept_close(self):
        super().accept_close()
        self.open()

    # Queues and bindings

    def declare(self, queue, arguments=None, **flags):
        return self.call("queue.declare", queue=queue, arguments=arguments or {}, **flags)

    def ready(self, queue):
        """The number of messages waiting for delivery, from a passive declare."""
        return self.declare(queue, passive=True).message_count

    def consumers(self, queue):
        return self.declare(queue, passive=True).consumer_count

    def await_ready(self, queue, count):
        eventually(lambda: self.ready(queue), count)

    def purge(self, queue):
        return self.call("queue.purge", queue=queue).message_count

    def delete(self, queue, **flags):
        return self.call("queue.delete", queue=queue, **flags).message_count

    def bind(self, queue, exchange, key="", arguments=None):
        self.call("queue.bind", queue=queue, exchange=exchange, routing_key=key,
                  arguments=arguments or {})

    def unbind(self, queue, exchange, key="", arguments=None):
        self.call("queue.unbind", queue=queue, exchange=exchange, routing_key=key,
                  arguments=arguments or {})

    def bind_exchange(self, source, destination, key=""):
        self.call("exchange.bind", source=source, destination=destination, routing_key=key)

    # Publishing

    def publish(self, key, body="", exchange="", mandatory=False, immediate=False, **properties):
        body, room = wire.to_bytes(body), self.connection.frame_max - wire.FRAME_OVERHEAD
        frames = [wire.method_frame(self.number, "basic.publish", exchange=exchange,
                                    routing_key=key, mandatory=mandatory, immediate=immediate),
                  wire.header_frame(self.number, len(body), **properties)]
        frames += (wire.frame(wire.BODY, self.number, body[at:at + room])
                   for at in range(0, len(body), room))
        self.connection.write(b"".join(frames))

    def publish_all(self, key, bodies, **options):
        for body in bodies:
            self.publish(key, body, **options)

    def confirms(self, count, first=1):
        """The outcome, "ack" or "nack", of `count` publishes numbered from `first`.

        They may be confirmed in any order and with `multiple`, but each exactly once.
        """
        numbers = range(first, first + count)
        waiting, outcomes = set(numbers), {}
        while waiting:
            confirm = self.receive("basic.ack", "basic.nack")
            tag = confirm.delivery_tag
            holds(tag in waiting, f"a confirm for one of {show(sorted(waiting))}", confirm)
            settled = {number for number in waiting if number <= tag} if confirm.multiple else {tag}
            outcomes.update(dict.fromkeys(settled, confirm.name.removeprefix("basic.")))
            waiting -= settled
        return [outcomes[number] for number in numbers]

    # Consuming

    def qos(self, prefetch_count, **fields):
        self.call("basic.qos", prefetch_count=prefetch_count, **fields)

    def consume(self, queue, **fields):
        return self.call("basic.consume", queue=queue, **fields).consumer_tag

    def cancel(self, consumer_tag):
        equal(self.call("basic.cancel", consumer_tag=consumer_tag).consumer_tag, consumer_tag)

    def delivery(self):
        return self.receive("basic.deliver")

    def deliveries(self, count):
        received = []
        try:
            while len(received) < count:
                received.append(self.delivery())
        except Failure as failure:
            failure.expected = f"{count} deliveries"
            failure.got = f"{len(received)}, then {failure.got}"
            raise
        return received

    def exactly(self, count):
        """Receives this many deliveries, and asserts that no more follow."""
        received = self.deliveries(count)
        self.quiet()
        return received

    def get(self, queue, no_ack=True):
        """Gets one message, which must be there."""
        self.send("basic.get", queue=queue, no_ack=no_ack)
        return self.reply("basic.get-ok")

    def hold(self, queue, count=1):
        """Gets this many messages and leaves them unacknowledged."""
        return [self.get(queue, no_ack=False) for _ in range(count)]

    def drain(self, queue):
        """Gets messages until the queue is empty."""
        messages, deadline = [], Deadline(2 * Deadline.default_seconds)
        while deadline.left():
            self.send("basic.get", queue=queue, no_ack=True)
            message = self.reply("basic.get-ok", "basic.get-empty")
            if message.name == "basic.get-empty":
                return messages
            messages.append(message)
        raise Timeout("basic.get-empty", f"{len(messages)} messages and no end")

    def contents(self, queue):
        """Drains the queue and returns the bodies as text."""
        return [message.text for message in self.drain(queue)]

    def ack(self, tag, multiple=False):
        self.send("basic.ack", delivery_tag=tag, multiple=multiple)

    def nack(self, tag, *, requeue, multiple=False):
        self.send("basic.nack", delivery_tag=tag, multiple=multiple, requeue=requeue)

    def reject(self, tag, *, requeue):
        self.send("basic.reject", delivery_tag=tag, requeue=requeue)
