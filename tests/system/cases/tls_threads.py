"""Handshakes pass between cores and their thread. ./dev test --threads runs this under TSan."""

from concurrent.futures import ThreadPoolExecutor

from checks import equal
from harness import case
from secured import Secured

CLIENTS, VISITS = 3, 8


def visit(site, queue):
    for number in range(VISITS):
        # This one is gone, or has more to say, while the thread has its handshake.
        hasty = site.dial()
        hasty.write_raw(hasty.step())
        hasty.write_raw(b"more" * number)
        hasty.end("rst" if number % 2 else "fin")

        channel, body = site.channel(), bytes([number]) * 10_000 * number
        channel.declare(queue)
        channel.consume(queue, no_ack=True)
        channel.publish(queue, body)
        equal(channel.delivery().body, body)
        channel.connection.end("close")


@case(setup=["sockets_multicore", "af_packet"])
def handshakes_and_reloads_cross_between_threads(t, setup):
    site = Secured(t, setup)
    with ThreadPoolExecutor(CLIENTS) as pool:
        jobs = [pool.submit(visit, site, f"queue-{client}") for client in range(CLIENTS)]
        site.broker.process.reload("TLS has reloaded")
        while not all(job.done() for job in jobs):
            site.broker.process.reload("TLS has reloaded")
        for job in jobs:
            job.result()

    # The broker stops with handshakes under way.
    for _ in range(10):
        late = site.dial()
        late.write_raw(late.step())
    site.broker.process.stop()
