"""The HTTP thread together with the management thread and the data cores, for TSan."""

import contextlib
import http.client
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from api_client import fetch, serve_api
from checks import equal
from fixture import MULTICORE, TIMEOUT_SECONDS
from harness import case

ROUNDS = 5
LISTINGS = ["overview", "nodes", "queues", "connections", "definitions", "/metrics", "/page/data",
            "/metrics/per-object"]


def work(api, queue):
    for number in range(ROUNDS):
        api.create(f"queues/%2F/{queue}")
        api.publish("%2F", queue, str(number))
        equal(api.post(f"queues/%2F/{queue}/get", fetch())[0]["payload"], str(number))
        api.expect(204, "DELETE", f"queues/%2F/{queue}")


def poll_until_gone(api, has_polled):
    with contextlib.suppress(OSError, http.client.HTTPException):
        while True:
            for path in LISTINGS:
                status = api.send("GET", path).status
                if not (has_polled.is_set() and status == 503):
                    equal(status, 200)
            has_polled.set()


@case
def api_is_used_during_commands_a_reload_and_the_stop(t):
    broker, api = serve_api(t, setup=MULTICORE)
    has_polled = threading.Event()
    with ThreadPoolExecutor() as pool:
        poller = pool.submit(poll_until_gone, api, has_polled)
        try:
            workers = [pool.submit(work, api, queue) for queue in ("one", "two")]
            for _ in range(ROUNDS):
                broker.process.popen.send_signal(signal.SIGHUP)
                broker.rows("list_queues")
            for worker in workers:
                worker.result()
            equal(has_polled.wait(TIMEOUT_SECONDS), True)
        finally:
            broker.process.stop()
        poller.result()
