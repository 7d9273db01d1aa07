"""Real Celery workers, running the application in tests/interop."""

import os
import signal

from admin import set_policy
from checks import equal
from delivery_helpers import delivery_count
from fixture import DPDK_SETUPS, Process
from harness import case
from work_queue_demo import INTEROP

APP = INTEROP / "celery_app.py"
QUEUE = "celery"
# Only a little more than the prefetch, as a worker takes seconds to raise that several times.
POSTPONED = 3


def kill(worker):
    """Kills the worker and its pool. The parent goes first, or it would report the task of its dead
    child as failed."""
    if worker.popen.returncode is None:
        os.kill(worker.popen.pid, signal.SIGKILL)
        os.killpg(worker.popen.pid, signal.SIGKILL)
        worker.popen.wait()


def start_worker(t, broker, name):
    worker = t.spawn(broker.client, APP, *broker.address, "worker", name)
    t.callback(kill, worker)
    worker.await_word("ready")
    return worker


def serve_with_limit(t, limit):
    broker = t.serve("af_packet")
    t.channel(broker).declare("dead")
    set_policy(broker, "limit", f"^{QUEUE}$",
               {"delivery-limit": limit, "dead-letter-exchange": "",
                "dead-letter-routing-key": "dead"})
    broker.client.run(APP, *broker.address, "postpone", POSTPONED)
    return broker


def hold_postponed_until(t, broker, end):
    """A new worker must take all the postponed tasks, and run others while it holds them."""
    worker = start_worker(t, broker, "worker")
    equal(broker.client.run(APP, *broker.address, "square", 4), "0 1 4 9\n")
    broker.await_counts(QUEUE, unacknowledged=POSTPONED, ready=0)
    end(worker)
    broker.await_counts(QUEUE, unacknowledged=0, ready=POSTPONED)


@case(setup=DPDK_SETUPS)
def countdown_tasks_beyond_the_prefetch_do_not_stall(t, setup):
    """The worker holds each such task unacknowledged, and raises its prefetch to compensate."""
    broker = t.serve(setup)
    start_worker(t, broker, "only")
    broker.client.run(APP, *broker.address, "postpone", 10)
    broker.await_counts(QUEUE, unacknowledged=10, ready=0)
    equal(broker.client.run(APP, *broker.address, "square", 6, "0.2"), "0 1 4 9 16 25\n")
    broker.await_counts(QUEUE, unacknowledged=10, ready=0)


@case(setup=DPDK_SETUPS)
def task_of_a_killed_worker_runs_on_another(t, setup):
    broker = t.serve(setup)
    first = start_worker(t, broker, "first")
    caller = t.spawn(broker.client, APP, *broker.address, "hang-on", "first")
    first.await_word("hanging")
    start_worker(t, broker, "second")
    broker.await_counts(QUEUE, unacknowledged=1, ready=0)
    kill(first)
    caller.await_word("second redelivered")
    broker.await_counts(QUEUE, unacknowledged=0, ready=0)


@case
def a_restart_and_one_kill_make_no_suspects_of_postponed_tasks(t):
    broker = serve_with_limit(t, 20)
    for end in (Process.stop, kill, Process.stop):
        hold_postponed_until(t, broker, end)

    # A worker would get suspects too, only later. The difference is that the first suspect would be
    # delivered alone, and the others would stay ready.
    probe = t.channel(broker)
    probe.consume(QUEUE)
    equal(delivery_count(probe.delivery()), 3)
    equal(probe.ready(QUEUE), 0)


@case
def postponed_tasks_that_two_kills_made_suspects_hold_up_no_others(t):
    """The third kill takes them past the limit. None is dead-lettered, as none was held alone."""
    broker = serve_with_limit(t, 2)
    for _ in range(3):
        hold_postponed_until(t, broker, kill)
    equal(broker.counts("dead"), (0, 0))
