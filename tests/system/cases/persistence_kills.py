"""A broker is killed again and again, in the middle of publishes, confirms and acks."""

import random
import time

from checks import equal, holds
from fixture import LOCAL, free_port
from harness import case
from node import BACKENDS, PERSISTENT, Node, take_all

KILLS = {("sockets", "io_uring"): 50, ("af_packet", "io_uring"): 5,
         ("sockets", "threads"): 12, ("af_packet", "threads"): 5}
BATCH, UNCONFIRMED_MAX = 40, 200
SIZES = (8, 24, 100, 1000, 1000, 5000, 20_000)


def body_of(number):
    return number.to_bytes(8) * (SIZES[number % len(SIZES)] // 8)


def number_of(message):
    number = int.from_bytes(message.body[:8])
    equal(message.body, body_of(number))
    return number


class Clients:
    """Every message goes to "work", which is consumed as it fills, and to "kept", which is not."""

    def __init__(self, node, generator):
        self.node, self.generator = node, generator
        self.published = 0
        self.confirmed, self.delivered, self.acked = set(), set(), set()

    def connect(self):
        self.channel = self.node.channel()
        self.channel.call("confirm.select")
        self.channel.consume("work")
        self.before, self.unconfirmed, self.latest = self.published, set(), 0

    def on_confirm(self, confirm):
        last = self.before + confirm.delivery_tag
        covered = {number for number in self.unconfirmed
                   if number == last or confirm.multiple and number < last}
        self.unconfirmed -= covered
        self.confirmed |= covered

    def on_delivery(self, message):
        number = number_of(message)
        holds(number > self.latest, f"a message after {self.latest}", number)
        holds(message.redelivered or number not in self.delivered, "the redelivered flag", number)
        self.latest = number
        self.delivered.add(number)
        # A few messages stay unacked across restarts, and keep nearly empty segments alive.
        if number % 97 != 0 and self.generator.random() < 0.95:
            self.acked.add(number)
            self.channel.ack(message.delivery_tag)

    def listen(self):
        self.channel.connection.listen(0.0005)
        handlers = {"basic.ack": self.on_confirm, "basic.deliver": self.on_delivery}
        methods, self.channel.inbox = self.channel.inbox, []
        with self.channel.connection.batch():
            for method in methods:
                handlers[method.name](method)

    def publish(self):
        while len(self.unconfirmed) > UNCONFIRMED_MAX - BATCH:
            self.on_confirm(self.channel.receive("basic.ack"))
        with self.channel.connection.batch():
            for _ in range(BATCH):
                self.published += 1
                self.unconfirmed.add(self.published)
                self.channel.publish("", body_of(self.published), "amq.fanout", **PERSISTENT)

    def work_until_killed(self):
        self.connect()
        for _ in range(self.generator.randrange(6, 16)):
            self.listen()
            self.publish()
        time.sleep(self.generator.random() * 0.002)
        self.node.stop("sigkill")
        # What the broker sent just before it died counts too.
        self.channel.connection.listen(0.002)
        for method in self.channel.inbox:
            if method.name == "basic.ack":
                self.on_confirm(method)
            else:
                self.delivered.add(number_of(method))
        self.channel.connection.socket.close()


def kill_while_starting(t, node, generator):
    process = t.spawn(LOCAL, t.build / "wirehare", "--data-dir", node.directory, "--admin-socket",
                      t.scratch_path("sock"), "--listen", f"127.0.0.1:{free_port()}",
                      preexec_fn=node.filter)
    time.sleep(generator.random() * 0.04)
    process.crash()


def numbers_in(node, queue):
    numbers = [number_of(message) for message in take_all(node.channel(), queue)]
    equal(numbers, sorted(set(numbers)))
    return set(numbers)


@case(setup=["sockets", "af_packet"], backend=BACKENDS)
def no_confirmed_message_is_lost(t, setup, backend):
    generator, kills = random.Random(), KILLS[setup, backend]
    node = Node(t, "--memory", "32M", setup=setup, backend=backend)
    channel = node.channel()
    for queue in ("work", "kept"):
        channel.declare(queue, durable=True)
        channel.bind(queue, "amq.fanout")
    clients = Clients(node, generator)
    for kill in range(kills):
        clients.work_until_killed()
        if kill % 4 == 3:
            kill_while_starting(t, node, generator)
        node.start()

    holds(len(clients.confirmed) >= kills * BATCH and clients.acked, "confirms and acks",
          (len(clients.confirmed), len(clients.acked)))
    equal(sorted(clients.confirmed - numbers_in(node, "kept")), [])
    equal(sorted(clients.confirmed - clients.acked - numbers_in(node, "work")), [])
