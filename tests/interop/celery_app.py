#!/usr/bin/python3
"""A Celery application, with late acknowledgements and results over AMQP.

    HOST PORT worker NAME                  runs a worker with one process and a prefetch of 2
    HOST PORT reconnecting-worker NAME     the same, with Celery's default of reconnecting
    HOST PORT postpone COUNT               sends tasks that are due in an hour
    HOST PORT square COUNT [COUNTDOWN]     prints the squares below COUNT, from one task each
    HOST PORT hang-on NAME                 sends a task that never ends on that worker, and prints
                                           where it did end and whether it was redelivered
"""

import signal
import sys

from celery import Celery

app = Celery("interop", backend="rpc://")
app.conf.update(task_acks_late=True, worker_concurrency=1, worker_prefetch_multiplier=2,
                broker_connection_timeout=60, worker_proc_alive_timeout=60)


@app.task(name="square")
def square(number):
    return number * number


@app.task(name="hang_on", bind=True)
def hang_on(task, name):
    worker = task.request.hostname.partition("@")[2]
    if worker == name:
        print("hanging")
        while True:
            signal.pause()
    return worker, "redelivered" if task.request.delivery_info["redelivered"] else "fresh"


def main(host, port, role, argument, countdown=0):
    app.conf.broker_url = f"amqp://guest:guest@{host}:{port}//"
    if role != "reconnecting-worker":
        # Reconnecting would hide a broker that drops the connection.
        app.conf.update(broker_connection_retry=False, task_publish_retry=False)
    if role in ("worker", "reconnecting-worker"):
        app.worker_main(["worker", "--hostname", f"celery@{argument}", "--loglevel", "INFO"])
    elif role == "postpone":
        for number in range(int(argument)):
            square.apply_async([number], countdown=3600, ignore_result=True)
    elif role == "square":
        results = [square.apply_async([number], countdown=float(countdown))
                   for number in range(int(argument))]
        print(*(result.get() for result in results))
    elif role == "hang-on":
        print(*hang_on.delay(argument).get())
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
