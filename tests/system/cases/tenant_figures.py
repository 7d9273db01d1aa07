"""What the operator is told of each virtual host: what it uses, and why it is blocked."""

import json

from accounts import MULTICORE, add_vhost, confirmed, fails, imported, log_in
from checks import equal, holds, includes
from filling import BODY_BYTES, publish_until_blocked
from harness import case
from managed import Api, message
from rig import wait_for
from watching import Watched

OVER_BYTES = "virtual host is over max-bytes"
ODD, ODD_LABEL = 'a"} 1 \\', 'a\\"} 1 \\\\'


def names(vhosts):
    return [vhost["name"] for vhost in vhosts]


def figures(broker, vhost):
    rows = broker.rows("list_vhosts", "name", "memory_bytes", "record_bytes", "queued_bytes",
                       "blocked")
    return next(row for row in rows if row["name"] == vhost)


def labels(values, name):
    return {series[len(name):] for series in values if series.startswith(name + "{")}


@case
def the_few_that_use_most_are_named(t):
    watched = Watched(t, MULTICORE)
    broker, busy = watched.broker, [ODD, *(f"v{number}" for number in range(11))]
    imported(broker, {"vhosts": [{"name": f"idle{number}"} for number in range(300)]})
    for place, vhost in enumerate(busy):
        add_vhost(broker, vhost)
        channel = log_in(t, broker, vhost=vhost).channel()
        channel.declare("q")
        confirmed(channel, "q", [bytes(500_000)] * (len(busy) - place))
    wait_for("the ranking", lambda: names(broker.status()["vhosts_by_queued"]), busy[:10])
    wait_for("the ranking", lambda: names(broker.status()["vhosts_by_memory"])[0], ODD)
    first = figures(broker, ODD)
    holds(6_000_000 <= first["queued_bytes"] < 6_100_000
          and 0 < first["record_bytes"] < first["memory_bytes"], "its messages and more", first)
    includes(Api(watched.port).get("vhosts/v10"), {"blocked": ""})
    includes(broker.status(), {"vhosts_blocked": [], "vhosts_blocked_count": 0})

    values = watched.metrics()
    equal(values[f'wirehare_vhost_queued_bytes{{vhost="{ODD_LABEL}"}}'], first["queued_bytes"])
    holds(10 <= len(labels(values, "wirehare_vhost_memory_bytes")) <= 20, "only a few", values)
    watched.check_with_promtool()
    route = "/metrics/detailed?family=vhost_metrics"
    equal(len(labels(watched.metrics(route, "guest"), "wirehare_vhost_queued_bytes")), 313)
    watched.add_tenant("ann")
    equal(labels(watched.metrics(route, "ann"), "wirehare_vhost_queued_bytes"), {'{vhost="ann"}'})


@case
def a_host_over_its_limit_is_shown_with_that_reason(t):
    watched = Watched(t, MULTICORE)
    broker, api = watched.broker, Api(watched.port)
    add_vhost(broker, "shop")
    broker.ctl("set_vhost_limits", "-p", "shop", json.dumps({"max-bytes": 10 * BODY_BYTES}))
    channel = log_in(t, broker, vhost="shop").channel()
    for queue in ("full", "other"):
        channel.declare(queue)
    channel.call("confirm.select")
    publish_until_blocked(channel, "full")
    wait_for("the reason", lambda: figures(broker, "shop")["blocked"], OVER_BYTES)

    status = broker.status()
    equal((names(status["vhosts_blocked"]), status["vhosts_blocked_count"]), (["shop"], 1))
    includes(api.get("vhosts/shop"), {"blocked": OVER_BYTES})
    series = f'wirehare_vhost_blocked{{vhost="shop",reason="{OVER_BYTES}"}}'
    includes(watched.metrics(), {series: 1, "wirehare_vhosts_blocked": 1})
    includes(watched.metrics("/metrics/detailed?family=vhost_metrics", "guest"), {series: 1})
    explanation = json.loads(broker.ctl("--formatter", "json", "explain", "-p", "shop", "other"))
    equal([finding["id"] for finding in explanation["findings"]], ["over_max_bytes"])
    api.expect(503, "POST", "exchanges/shop/amq.default/publish", message("other"), OVER_BYTES)
    fails(broker, 69, OVER_BYTES, "move_messages", "-p", "shop", "full", "other")
    api.create("queues/%2F/free")
    api.publish("%2F", "free")

    broker.ctl("purge_queue", "-p", "shop", "full")
    wait_for("the end of it", lambda: broker.status()["vhosts_blocked"], [])
