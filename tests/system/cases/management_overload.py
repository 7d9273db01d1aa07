"""The operator's commands against a broker that is full, or whose disk fails."""

import resource

import flood
from admin import fails
from api_client import message, serve_api
from checks import equal, holds
from fixture import MIB, TIMEOUT_SECONDS, wait_for
from harness import case


@case
def lowered_limit_trims_a_long_queue_within_the_budget(t):
    broker, api = serve_api(t, "--memory", "32M")
    channel, count = t.channel(broker), 400_000
    for queue in ("long", "dead"):
        channel.declare(queue)
    flood.publish(t.channel(broker), "long", count, TIMEOUT_SECONDS)
    channel.await_ready("long", count)
    api.create("policies/%2F/short", {"pattern": "^long$", "definition": {
        "max-length": 10, "dead-letter-exchange": "", "dead-letter-routing-key": "dead"}})
    wait_for("the dead letters to fill the memory", lambda: bool(broker.status()["memory_alarm"]))
    dead = 0
    while dead < count - 10:
        used = broker.status()["memory_used"]
        holds(used < 44 * MIB, "little more than the budget", used)
        dead += channel.purge("dead")
    equal((dead, channel.ready("long")), (count - 10, 10))


@case
def publish_that_is_refused_is_not_made(t):
    broker, api = serve_api(t, "--memory", "16M")
    channel = t.channel(broker)
    for queue in ("filler", "work"):
        channel.declare(queue)
    publisher = t.channel(broker)
    while not broker.status()["memory_alarm"]:
        publisher.publish("filler", bytes(MIB // 8))
    api.expect(503, "POST", "exchanges/%2F/amq.default/publish", message("work", "x"))
    wait_for("the API's direct connection to end", lambda: broker.status()["connections"], 2)
    channel.purge("filler")
    equal(channel.ready("work"), 0)


@case
def failing_disk_holds_up_no_other_command(t):
    broker, api = serve_api(t, "--memory", "64M", "--data-dir", t.scratch_path("data"))
    channel, pid = t.channel(broker), broker.process.popen.pid
    for queue in ("deleted", "purged"):
        channel.declare(queue, durable=True)
    channel.declare("transient")
    channel.call("confirm.select")
    channel.publish("purged", bytes(MIB // 16), delivery_mode=2)
    equal(channel.confirms(1), ["ack"])
    usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, usual[1]))
    for args in (["delete_queue", "deleted"], ["purge_queue", "purged"], ["delete_vhost", "/"],
                 ["add_user", "ann", "secret"]):
        fails(broker, 69, "disk is failing", *args)
    broker.ctl("delete_queue", "transient")
    api.expect(503, "PUT", "queues/%2F/late", {"durable": True})
    api.expect(200, "GET", "/metrics")

    resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
    wait_for("the changes", lambda: broker.rows("list_queues", "name", "messages"),
             [{"name": "late", "messages": 0}, {"name": "purged", "messages": 0}])
