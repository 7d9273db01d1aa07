"""Every kind of traffic between cores at once. ./dev test --threads runs these under TSan."""

from concurrent.futures import ThreadPoolExecutor

from checks import equal
from fixture import BOTH_TRANSPORTS
from harness import case
from node import PERSISTENT, Node

QUEUES = ["one", "two", "three"]
PUBLISHERS, BATCHES, BATCH = 3, 10, 20
# These bodies are copied into each queue, shared between queues, or split over several frames.
# Together they wrap the IPC rings.
SIZES = (16, 200, 200, 7000, 7000, 7000, 40_000, 16, 7000, 150_000)
REJECTED_EVERY = 7
LISTINGS = ["status", "list_queues", "list_connections", "list_channels", "list_consumers"]
TOTAL = PUBLISHERS * BATCHES * BATCH


def body_of(number):
    return number.to_bytes(8) * (SIZES[number % len(SIZES)] // 8)


def number_of(message):
    number = int.from_bytes(message.body[:8])
    equal(message.body, body_of(number))
    return number


def publish(channel, first):
    channel.call("confirm.select")
    for batch in range(BATCHES):
        for number in range(first + batch * BATCH, first + (batch + 1) * BATCH):
            channel.publish("", body_of(number), "amq.fanout", **(PERSISTENT if number % 3 else {}))
        equal(channel.confirms(BATCH, 1 + batch * BATCH), ["ack"] * BATCH)


def consume(channel, queue):
    channel.qos(30)
    channel.consume(queue)
    numbers = []
    for _ in range(TOTAL):
        message = channel.delivery()
        numbers.append(number_of(message))
        if numbers[-1] % REJECTED_EVERY == 0:
            channel.reject(message.delivery_tag, requeue=False)
        else:
            channel.ack(message.delivery_tag)
    equal(sorted(numbers), list(range(TOTAL)))


def disturb(t, broker, count):
    """Runs a listing. Then a client connects, binds a queue, and resets with unacked messages."""
    broker.ctl(LISTINGS[count % len(LISTINGS)])
    channel = t.channel(broker)
    queue = channel.declare("", exclusive=True).queue
    channel.bind(queue, "amq.fanout")
    channel.consume(queue)
    channel.connection.listen(0.02)
    channel.connection.end("rst")


def run_mixed_load(t, node):
    channel = node.channel()
    channel.declare("dead", durable=True)
    for queue in [*QUEUES, "unread"]:
        channel.declare(queue, {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"},
                        durable=True)
        channel.bind(queue, "amq.fanout")

    with ThreadPoolExecutor(PUBLISHERS + len(QUEUES)) as pool:
        jobs = [pool.submit(consume, node.channel(), queue) for queue in QUEUES]
        jobs += [pool.submit(publish, node.channel(), publisher * BATCHES * BATCH)
                 for publisher in range(PUBLISHERS)]
        count = 0
        while count < len(LISTINGS) or not all(job.done() for job in jobs):
            disturb(t, node.broker, count)
            count += 1
        for job in jobs:
            job.result()

    rejected = sorted(len(QUEUES) * list(range(0, TOTAL, REJECTED_EVERY)))
    channel.consume("dead", no_ack=True)
    equal(sorted(map(number_of, channel.deliveries(len(rejected)))), rejected)

    # After a restart, other cores page in the queue that nobody has read.
    channel = node.restart("sigterm")
    persistent = [number for number in range(TOTAL) if number % 3]
    channel.consume("unread", no_ack=True)
    equal(sorted(map(number_of, channel.deliveries(len(persistent)))), persistent)


@case(setup=BOTH_TRANSPORTS)
def cores_share_messages_dead_letters_and_a_store(t, setup):
    run_mixed_load(t, Node(t, "--memory", "32M", setup=setup))


def log_in_and_declare(t, broker, name):
    for number in range(BATCHES):
        channel = t.channel(broker)
        channel.declare(f"{name}-{number}")
        channel.connection.end("rst")


@case
def patterns_change_while_the_service_thread_matches_them(t):
    broker = t.serve("sockets_multicore")
    with ThreadPoolExecutor(len(QUEUES)) as pool:
        jobs = [pool.submit(log_in_and_declare, t, broker, name) for name in QUEUES]
        while True:
            broker.ctl("set_permissions", "guest", ".+", ".+", ".+")
            broker.ctl("set_policy", "limit", "^t", '{"max-length": 1}')
            if all(job.done() for job in jobs):
                break
        for job in jobs:
            job.result()
    policies = {row["name"]: row["policy"] for row in broker.rows("list_queues", "name", "policy")}
    equal(len(policies), len(QUEUES) * BATCHES)
    equal({name for name, policy in policies.items() if policy},
          {name for name in policies if name.startswith("t")})


@case
def cores_share_a_store_without_io_uring(t):
    run_mixed_load(t, Node(t, "--memory", "32M", setup="af_packet", backend="threads"))
