"""The stats of each virtual host: what it uses, and why it is blocked."""

import json

from admin import add_vhost, fails, import_definitions, log_in, publish_confirmed
from api_client import Api, message
from checks import equal, holds, includes
from fixture import MULTICORE, wait_for
from harness import case
from monitored_broker import MonitoredBroker
from publishers import BODY_BYTES, publish_until_blocked

OVER_BYTES = "virtual host is over max-bytes"
ODD, ODD_LABEL = 'a"} 1 \\', 'a\\"} 1 \\\\'


def names(vhosts):
    return [vhost["name"] for vhost in vhosts]


def vhost_stats(broker, vhost):
    rows = broker.rows("list_vhosts", "name", "memory_bytes", "record_bytes", "queued_bytes",
                       "blocked")
    return next(row for row in rows if row["name"] == vhost)


def labels(values, name):
    return {series[len(name):] for series in values if series.startswith(name + "{")}


@case
def the_largest_vhosts_are_named(t):
    monitored = MonitoredBroker(t, MULTICORE)
    broker, busy = monitored.broker, [ODD, *(f"v{number}" for number in range(11))]
    import_definitions(broker, {"vhosts": [{"name": f"idle{number}"} for number in range(300)]})
    for rank, vhost in enumerate(busy):
        add_vhost(broker, vhost)
        channel = log_in(t, broker, vhost=vhost).channel()
        channel.declare("q")
        publish_confirmed(channel, "q", [bytes(500_000)] * (len(busy) - rank))
    wait_for("the ranking", lambda: names(broker.status()["vhosts_by_queued"]), busy[:10])
    wait_for("the ranking", lambda: names(broker.status()["vhosts_by_memory"])[0], ODD)
    first = vhost_stats(broker, ODD)
    holds(6_000_000 <= first["queued_bytes"] < 6_100_000
          and 0 < first["record_bytes"] < first["memory_bytes"], "its messages and more", first)
    includes(Api(monitored.port).get("vhosts/v10"), {"blocked": ""})
    includes(broker.status(), {"vhosts_blocked": [], "vhosts_blocked_count": 0})

    values = monitored.metrics()
    equal(values[f'wirehare_vhost_queued_bytes{{vhost="{ODD_LABEL}"}}'], first["queued_bytes"])
    holds(10 <= len(labels(values, "wirehare_vhost_memory_bytes")) <= 20, "only a few", values)
    monitored.check_with_promtool()
    route = "/metrics/detailed?family=vhost_metrics"
    equal(len(labels(monitored.metrics(route, "guest"), "wirehare_vhost_queued_bytes")), 313)
    monitored.add_tenant("ann")
    equal(labels(monitored.metrics(route, "ann"), "wirehare_vhost_queued_bytes"), {'{vhost="ann"}'})


@case
def a_vhost_over_its_limit_is_shown_with_that_reason(t):
    monitored = MonitoredBroker(t, MULTICORE)
    broker, api = monitored.broker, Api(monitored.port)
    add_vhost(broker, "shop")
    broker.ctl("set_vhost_limits", "-p", "shop", json.dumps({"max-bytes": 10 * BODY_BYTES}))
    channel = log_in(t, broker, vhost="shop").channel()
    for queue in ("full", "other"):
        channel.declare(queue)
    channel.call("confirm.select")
    publish_until_blocked(channel, "full")
    wait_for("the reason", lambda: vhost_stats(broker, "shop")["blocked"], OVER_BYTES)

    status = broker.status()
    equal((names(status["vhosts_blocked"]), status["vhosts_blocked_count"]), (["shop"], 1))
    includes(api.get("vhosts/shop"), {"blocked": OVER_BYTES})
    series = f'wirehare_vhost_blocked{{vhost="shop",reason="{OVER_BYTES}"}}'
    includes(monitored.metrics(), {series: 1, "wirehare_vhosts_blocked": 1})
    includes(monitored.metrics("/metrics/detailed?family=vhost_metrics", "guest"), {series: 1})
    explanation = json.loads(broker.ctl("--formatter", "json", "explain", "-p", "shop", "other"))
    equal([finding["id"] for finding in explanation["findings"]], ["over_max_bytes"])
    api.expect(503, "POST", "exchanges/shop/amq.default/publish", message("other"), OVER_BYTES)
    fails(broker, 69, OVER_BYTES, "move_messages", "-p", "shop", "full", "other")
    api.create("queues/%2F/free")
    api.publish("%2F", "free")

    broker.ctl("purge_queue", "-p", "shop", "full")
    wait_for("the end of it", lambda: broker.status()["vhosts_blocked"], [])
