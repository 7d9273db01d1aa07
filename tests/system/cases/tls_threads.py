"""Handshakes pass between the data cores and the handshake thread. This runs under TSan too."""

from concurrent.futures import ThreadPoolExecutor

from checks import equal
from fixture import BOTH_TRANSPORTS
from harness import case
from tls_broker import TlsBroker

CLIENTS, VISITS = 3, 8


def visit(server, queue):
    for number in range(VISITS):
        # This client disconnects, or sends more, while the handshake thread has its handshake.
        hasty = server.dial()
        hasty.write_raw(hasty.step())
        hasty.write_raw(b"more" * number)
        hasty.end("rst" if number % 2 else "fin")

        channel, body = server.channel(), bytes([number]) * 10_000 * number
        channel.declare(queue)
        channel.consume(queue, no_ack=True)
        channel.publish(queue, body)
        equal(channel.delivery().body, body)
        channel.connection.end("close")


@case(setup=BOTH_TRANSPORTS)
def handshakes_and_reloads_cross_between_threads(t, setup):
    server = TlsBroker(t, setup)
    with ThreadPoolExecutor(CLIENTS) as pool:
        jobs = [pool.submit(visit, server, f"queue-{client}") for client in range(CLIENTS)]
        server.broker.process.reload("TLS has reloaded")
        while not all(job.done() for job in jobs):
            server.broker.process.reload("TLS has reloaded")
        for job in jobs:
            job.result()

    # The broker stops with handshakes under way.
    for _ in range(10):
        late = server.dial()
        late.write_raw(late.step())
    server.broker.process.stop()
