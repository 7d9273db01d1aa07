"""A steady load of numbered persistent messages on a cluster, from clients that reconnect.

Each client is a thread. A publisher sends again what was not confirmed, in order. Each queue has
one consumer, which checks every delivery at once: the first deliveries of a publisher's messages
must be exactly 0, 1, 2 and so on, which rules out both a loss and a change of order.
"""

import contextlib
import itertools
import socket
import struct
import threading
import time

import wire
from checks import Deadline, equal, holds
from client import Closed, Connection, Disconnected
from fixture import TIMEOUT_SECONDS, wait_for

# A consumer that has given up may still hold messages, and its successor must not overtake those.
IN_ORDER = {"x-single-active-consumer": True}
QUEUES = {"classic": IN_ORDER,
          "quorum": {**IN_ORDER, "x-queue-type": "quorum", "x-delivery-limit": -1}}
PUBLISHERS_PER_QUEUE = 2
MESSAGE_ID = struct.Struct(">HIH")  # its publisher, its number, and which connection sent it
SIZES = (16, 200, 16, 1000, 200, 16, 4000, 200, 1000, 16, 24_000)
LARGE_EVERY, LARGE_BYTES = 499, 600_000
UNCONFIRMED_MAX, PREFETCH = 100, 50
CONNECTION_FORCED = 320
TICK_SECONDS, CONNECT_SECONDS = 0.025, 0.2

# A message that is consumed at once would be delivered even if the cluster then lost it. So the
# consumers stay behind by what is published in this time.
BACKLOG_SECONDS = {"classic": 4, "quorum": 0.5}


def body_of(publisher, number, attempt):
    size = LARGE_BYTES if number % LARGE_EVERY == LARGE_EVERY - 1 else SIZES[number % len(SIZES)]
    return MESSAGE_ID.pack(publisher, number, attempt) * (size // MESSAGE_ID.size)


class Client(threading.Thread):
    """Runs `serve` on one connection after another. Any other error ends it, and is kept."""

    def __init__(self, load, queue):
        super().__init__(daemon=True)
        self.load, self.queue, self.error = load, queue, None
        self._beat = Deadline(0)

    def run(self):
        addresses = itertools.cycle(node.address for node in self.load.cluster.nodes)
        try:
            while not self.load.is_over:
                with contextlib.suppress(Disconnected):
                    self._use(next(addresses))
                time.sleep(TICK_SECONDS)
        except Exception as error:
            self.error = error

    def _use(self, address):
        with self.load.cluster.client.entered():
            connection = Connection(address, CONNECT_SECONDS)
        with connection.socket as sock:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for option, value in ((socket.TCP_KEEPIDLE, 1), (socket.TCP_KEEPINTVL, 1),
                                  (socket.TCP_USER_TIMEOUT, 1000 * self.load.patience)):
                sock.setsockopt(socket.IPPROTO_TCP, option, value)
            try:
                self.serve(connection.handshake(heartbeat=2 * self.load.patience).channel())
                connection.close()
            except Closed as closed:
                if closed.close.reply_code != CONNECTION_FORCED:
                    raise
                connection.accept_close()
                connection.await_disconnect()

    def pause(self, channel):
        """Reads for a moment. Heartbeats are frequent, since they draw the new primary's reset."""
        connection = channel.connection
        if not self._beat.left():
            connection.write(wire.frame(wire.HEARTBEAT, 0))
            self._beat = Deadline(8 * TICK_SECONDS)
        connection.listen(TICK_SECONDS)
        if close := connection.closed_by or channel.closed_by:
            raise Closed("an open channel", close)
        if connection.at_end:
            raise Disconnected("an open channel", "the socket closed")


class Publisher(Client):
    def __init__(self, load, queue, index):
        super().__init__(load, queue)
        self.index, self.attempt, self.published, self.delivered = index, 0, 0, 0
        self.confirmed = 0  # It is also the number of the first message that is not.

    def serve(self, channel):
        channel.call("confirm.select")
        self.attempt += 1
        first = following = self.confirmed
        early, due = set(), time.monotonic()
        while not self.load.is_over:
            due = max(due, time.monotonic() - 4 * TICK_SECONDS)
            with channel.connection.batch():
                while following < self.published or (
                        self.load.is_publishing and due < time.monotonic()
                        and following < self.confirmed + UNCONFIRMED_MAX):
                    self.published = max(self.published, following + 1)
                    channel.publish(self.queue, body_of(self.index, following, self.attempt),
                                    delivery_mode=2)
                    following += 1
                    due += len(self.load.publishers) / self.load.rate
            try:
                self.pause(channel)
            finally:
                self._take_confirms(channel, first, early)

    def _take_confirms(self, channel, first, early):
        while channel.inbox:
            confirm = channel.expect("basic.ack")
            number = first + confirm.delivery_tag - 1
            early.update(range(self.confirmed if confirm.multiple else number, number + 1))
        while self.confirmed in early:
            early.remove(self.confirmed)
            self.confirmed += 1


class Consumer(Client):
    def __init__(self, load, queue):
        super().__init__(load, queue)
        self.seen, self.repeats = set(), 0

    def serve(self, channel):
        channel.qos(PREFETCH)
        channel.consume(self.queue)
        while not self.load.is_over:
            with channel.connection.batch():
                while channel.inbox and self._is_behind():
                    message = channel.expect("basic.deliver")
                    self._check(message)
                    channel.ack(message.delivery_tag)
            self.pause(channel)

    def _is_behind(self):
        backlog = sum(each.confirmed - each.delivered for each in self.load.publishers
                      if each.queue == self.queue)
        return (not (self.load.is_publishing and self.load.backlog)
                or backlog > BACKLOG_SECONDS[self.queue] * self.load.rate / len(QUEUES))

    def _check(self, message):
        message_id = message.body[:MESSAGE_ID.size]
        index, number, attempt = MESSAGE_ID.unpack(message_id)
        what = f"message {number} of publisher {index}, from its connection {attempt}"
        publisher = self.load.publishers[index]
        holds(publisher.queue == self.queue and number < publisher.published
              and attempt <= publisher.attempt and message.body == body_of(index, number, attempt),
              "a message as it was published", what)
        holds(number <= publisher.delivered,
              f"message {publisher.delivered} first ({publisher.confirmed} are confirmed)", what)
        holds(message.redelivered or message_id not in self.seen, "a flag on a repeat", what)
        self.repeats += message_id in self.seen
        self.seen.add(message_id)
        publisher.delivered = max(publisher.delivered, number + 1)


class Load:
    """`rate` is in messages a second, for all publishers together. A client gives up on a broker
    that has not answered for `patience` seconds. Without a `backlog`, the consumers keep up."""

    def __init__(self, cluster, rate, patience=int(TIMEOUT_SECONDS), backlog=True):
        self.cluster, self.rate, self.patience, self.backlog = cluster, rate, patience, backlog
        self.is_publishing, self.is_over = True, False
        queues = [*QUEUES] * PUBLISHERS_PER_QUEUE
        self.publishers = [Publisher(self, queue, index) for index, queue in enumerate(queues)]
        self.consumers = [Consumer(self, queue) for queue in QUEUES]
        address = cluster.primary().address
        with cluster.client.entered():
            connection = Connection(address)
        channel = connection.handshake().channel()
        for queue, arguments in QUEUES.items():
            channel.declare(queue, arguments, durable=True)
        connection.end("close")
        cluster.fixture.callback(self._end)
        for client in self.publishers + self.consumers:
            client.start()

    def _end(self):
        self.is_over = True
        for client in self.publishers + self.consumers:
            client.join(TIMEOUT_SECONDS)

    def _await(self, what, probe, expected=True):
        def checked():
            for client in self.publishers + self.consumers:
                if client.error:
                    raise client.error
            return probe()

        wait_for(what, checked, expected)

    def confirmed(self):
        return sum(publisher.confirmed for publisher in self.publishers)

    def repeats(self):
        """Deliveries of a message that had been acked. One that was published twice is two."""
        return sum(consumer.repeats for consumer in self.consumers)

    def await_confirms(self):
        """Waits until each publisher has a confirm for a message that it has not sent yet."""
        marks = [publisher.published for publisher in self.publishers]
        self._await("new confirms for each publisher",
                    lambda: [each.confirmed > mark for each, mark in zip(self.publishers, marks)],
                    [True] * len(marks))

    def await_deliveries(self):
        marks = [len(consumer.seen) for consumer in self.consumers]
        self._await("new deliveries from each queue",
                    lambda: [len(each.seen) > mark for each, mark in zip(self.consumers, marks)],
                    [True] * len(marks))

    def drain(self):
        """Ends the load, once all that was published is confirmed, delivered and acked."""
        self.is_publishing = False
        self._await("the unconfirmed and the undelivered messages of each publisher",
                    lambda: [(each.published - each.confirmed, each.published - each.delivered)
                             for each in self.publishers], [(0, 0)] * len(self.publishers))
        self._await("unacknowledged and ready in each queue",
                    lambda: [self.cluster.primary().broker.counts(queue) for queue in QUEUES],
                    [(0, 0)] * len(QUEUES))
        self._end()
        equal([client.error for client in self.publishers + self.consumers if client.error], [])
