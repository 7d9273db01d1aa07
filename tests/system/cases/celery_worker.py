"""Real Celery workers, running the application in tests/interop."""

import os
import signal

from checks import equal
from harness import case
from rig import DPDK_SETUPS
from story import INTEROP

APP = INTEROP / "celery_app.py"
QUEUE = "celery"


def kill(worker):
    """Takes its pool too. The parent goes first, as it would report a dead child's task failed."""
    if worker.popen.returncode is None:
        os.kill(worker.popen.pid, signal.SIGKILL)
        os.killpg(worker.popen.pid, signal.SIGKILL)
        worker.popen.wait()


def start_worker(t, broker, name):
    worker = t.spawn(broker.client, APP, *broker.address, "worker", name)
    t.callback(kill, worker)
    worker.await_word("ready")
    return worker


@case(setup=DPDK_SETUPS)
def countdown_tasks_beyond_the_prefetch_do_not_stall(t, setup):
    """The worker holds each one unacknowledged, and widens its prefetch to make up for it."""
    broker = t.serve(setup)
    start_worker(t, broker, "only")
    broker.client.run(APP, *broker.address, "postpone", 10)
    broker.await_counts(QUEUE, unacknowledged=10, ready=0)
    equal(broker.client.run(APP, *broker.address, "square", 6, "0.2"), "0 1 4 9 16 25\n")
    broker.await_counts(QUEUE, unacknowledged=10, ready=0)


@case(setup=DPDK_SETUPS)
def task_of_a_killed_worker_runs_on_another(t, setup):
    broker = t.serve(setup)
    doomed = start_worker(t, broker, "doomed")
    caller = t.spawn(broker.client, APP, *broker.address, "hang-on", "doomed")
    doomed.await_word("hanging")
    start_worker(t, broker, "survivor")
    broker.await_counts(QUEUE, unacknowledged=1, ready=0)
    kill(doomed)
    caller.await_word("survivor redelivered")
    broker.await_counts(QUEUE, unacknowledged=0, ready=0)
