"""Limits of users and virtual hosts, default queue types and protection from deletion, and that
every restriction is stored. Codes and texts are RabbitMQ's."""

import json

from admin import (add_user, add_vhost, closes, config_options, export_definitions, fails,
                   import_definitions, log_in, login_error, publish_confirmed, set_operator_policy)
from api_client import Api, serve_api
from checks import equal, includes
from fixture import BOTH_TRANSPORTS, LOCAL, MULTICORE, free_port, wait_for
from harness import case
from node import PERSISTENT, Node

QUORUM, CLASSIC = {"x-queue-type": "quorum"}, {"x-queue-type": "classic"}


def types(broker, *options):
    return {row["name"]: row["type"]
            for row in broker.rows("list_queues", *options, "name", "type")}


@case(setup=BOTH_TRANSPORTS)
def connections_are_limited(t, setup):
    broker = t.serve(setup)
    add_vhost(broker, "v")
    add_user(broker, "ann", "v")
    first = log_in(t, broker, "ann", "v")
    broker.ctl("set_user_limits", "ann", '{"max-connections": 1}')
    broker.ctl("set_vhost_limits", "-p", "v", '{"max-connections": 2}')
    equal(login_error(t, broker, "ann", "v"),
          (530, "NOT_ALLOWED - connection refused for user 'ann': user connection limit (1) is "
                "reached"))
    second = log_in(t, broker, vhost="v")
    equal(login_error(t, broker, vhost="v"),
          (530, "NOT_ALLOWED - access to vhost 'v' refused for user 'guest': connection limit (2) "
                "is reached"))
    equal(login_error(t, broker), None)
    first.end("close")
    log_in(t, broker, "ann", "v").end("rst")
    wait_for("room for a connection", lambda: login_error(t, broker, "ann", "v"), None)
    broker.ctl("set_vhost_limits", "-p", "v", '{"max-connections": 0}')
    equal(login_error(t, broker, "ann", "v")[0], 530)
    second.channel()
    broker.ctl("set_vhost_limits", "-p", "v", '{"max-connections": -1}')
    equal(login_error(t, broker, "ann", "v"), None)


@case(setup=BOTH_TRANSPORTS)
def channels_of_a_user_are_limited_over_all_connections(t, setup):
    broker = t.serve(setup)
    add_user(broker, "ann")
    broker.ctl("set_user_limits", "ann", '{"max-channels": 2}')
    first, second = (log_in(t, broker, "ann") for _ in range(2))
    first.channel().close()
    first.channel()
    second.channel()
    with closes(second, 530, "NOT_ALLOWED - number of channels opened for user 'ann' has reached "
                             "the maximum allowed user limit of (2)"):
        second.channel()
    first.channel()
    with first.fails("NOT_ALLOWED"):
        first.channel()
    broker.ctl("clear_user_limits", "ann", "max-channels")
    third = log_in(t, broker, "ann")
    for _ in range(3):
        third.channel()


@case(setup=BOTH_TRANSPORTS)
def queues_of_a_vhost_are_limited(t, setup):
    broker = t.serve(setup)
    channel = t.channel(broker)
    broker.ctl("set_vhost_limits", '{"max-queues": 2}')
    channel.call("exchange.declare", exchange="later", type="x-delayed-message",
                 arguments={"x-delayed-type": "direct"})
    for queue in ("a", "b", "a"):
        channel.declare(queue)
    with closes(channel, 406, "PRECONDITION_FAILED - cannot declare queue 'c': queue limit in "
                              "vhost '/' (2) is reached"):
        channel.declare("c")
    channel.consume("amq.rabbitmq.reply-to", no_ack=True)
    channel.delete("a")
    channel.declare("c")
    broker.ctl("set_vhost_limits", '{"max-queues": 1}')
    second = t.serve("sockets")
    import_definitions(second, export_definitions(broker))
    equal(export_definitions(second), export_definitions(broker))


@case
def limits_on_bytes_and_rate_are_kept_and_exported(t):
    port = free_port()
    node, api = Node(t, "--http", f"127.0.0.1:{port}"), Api(port)
    limits = {"max-bytes": 5 << 40, "max-publish-rate": 1000, "max-queues": 7}
    node.broker.ctl("set_vhost_limits", json.dumps({**limits, "max-publish-rate": 1}))
    api.expect(204, "PUT", "vhost-limits/%2F/max-publish-rate", {"value": 1000})
    api.expect(400, "PUT", "user-limits/guest/max-bytes", {"value": 1}, "and max-channels")
    api.expect(400, "PUT", "vhost-limits/%2F/max-bytes", {"value": "1G"}, "integer")
    api.expect(400, "PUT", "vhost-limits/%2F/max-byte", {"value": 1}, "max-bytes and max-publish")
    node.stop("sigkill")
    node.start()
    equal(api.get("vhost-limits"), [{"vhost": "/", "value": limits}])
    export = export_definitions(node.broker)
    node.broker.ctl("set_vhost_limits", '{"max-connections": 3}')
    equal(json.loads(node.broker.ctl("list_vhost_limits")), {"max-connections": 3})
    node.broker.ctl("clear_vhost_limits")
    equal(import_definitions(node.broker, export), [])
    equal(json.loads(node.broker.ctl("list_vhost_limits")), limits)


@case
def limits_and_operator_policies_are_managed_by_ctl_and_http(t):
    broker, api = serve_api(t, "--max-connections", 1)
    ann = api.add_user("ann", "policymaker", "%2F")
    for path in ("user-limits/ann/max-channels", "user-limits/ann/max-connections",
                 "user-limits/guest/max-channels", "vhost-limits/%2F/max-queues"):
        api.expect(204, "PUT", path, {"value": 0})
        ann.expect(401, "DELETE", path)
    ann.expect(400, "PUT", "queues/%2F/q", mention="queue limit")
    api.expect(204, "DELETE", "user-limits/ann/max-channels")
    api.expect(204, "DELETE", "vhost-limits/%2F/max-connections")
    broker.ctl("change_password", "ann", "ann-secret")
    own = {"max-connections": 0}
    equal(ann.get("user-limits"), [{"user": "ann", "value": own}])
    equal(api.get("users/ann")["limits"], own)
    equal(broker.ctl("list_user_limits", "--user", "ann"), '{"max-connections":0}\n')
    equal(ann.get("vhost-limits/%2F"), [{"vhost": "/", "value": {"max-queues": 0}}])
    for path, body in (("vhost-limits/%2F/max-channels", {"value": 1}),
                       ("vhost-limits/%2F/max-queues", {"value": "1"}),
                       ("vhost-limits/%2F/max-queues", {}),
                       ("user-limits/nobody/max-channels", {"value": 1})):
        api.expect(400, "PUT", path, body)
    api.expect(404, "GET", "user-limits/nobody")
    fails(broker, 69, "password", "set_user_limits", "ann", '{"password": "x"}')
    fails(broker, 69, "nobody", "set_user_limits", "nobody", "{}")
    fails(broker, 69, "nowhere", "set_vhost_limits", "-p", "nowhere", "{}")
    broker.ctl("set_vhost_limits", '{"max-connections": 5}')
    equal(broker.ctl("list_vhost_limits", "--global"), 'vhost\tlimits\n/\t{"max-connections":5}\n')
    broker.ctl("clear_vhost_limits")
    broker.ctl("clear_user_limits", "guest", "all")
    equal((broker.rows("list_user_limits", "--global"), api.get("vhost-limits")),
          ([{"user": "ann", "limits": own}], []))

    path, cap = "operator-policies/%2F/cap", {"pattern": "", "definition": {"max-length": 3}}
    ann.expect(401, "PUT", path, cap)
    api.create(path, cap)
    api.create("queues/%2F/q", {"durable": True,
                                "arguments": {**QUORUM, "x-dead-letter-exchange": ""}})
    includes(api.get("queues/%2F/q"), {"policy": None, "operator_policy": "cap",
                                       "effective_policy_definition": cap["definition"],
                                       "delivery_limit": 20})
    equal((ann.get("operator-policies"), api.get("policies")),
          ([{"vhost": "/", "name": "cap", "apply-to": "all", "priority": 0, **cap}], []))
    api.delete(path)

    for check in ("healthchecks/node", "health/checks/metadata-store/initialized",
                  "health/checks/below-node-connection-limit"):
        equal(api.get(check), {"status": "ok"})
    t.connect(broker)
    api.expect(503, "GET", "health/checks/below-node-connection-limit")


@case(setup=BOTH_TRANSPORTS)
def default_queue_type_is_resolved_once(t, setup):
    node = Node(t, setup=setup)
    node.channel().declare("before", durable=True)
    channel = node.restart("sigterm", *config_options(t, "default_queue_type = quorum"))
    channel.declare("plain", {"x-max-length": 5}, durable=True)
    channel.declare("plain", {"x-max-length": 5, **QUORUM}, durable=True)
    channel.declare("chosen", CLASSIC, durable=True)
    channel.declare("transient")
    channel.declare("auto-delete", durable=True, auto_delete=True)
    channel.declare("private", durable=True, exclusive=True)
    with closes(channel, 406, "PRECONDITION_FAILED - inequivalent arg 'x-queue-type' for queue "
                              "'before' in vhost '/': received 'quorum' but current is 'classic'"):
        channel.declare("before", durable=True)
    node.broker.ctl("update_vhost_metadata", "/", "--default-queue-type", "classic")
    channel.declare("after", durable=True)
    equal([name for name, kind in types(node.broker).items() if kind == "quorum"], ["plain"])
    for priority in (0, 9):
        publish_confirmed(channel, "plain", [str(priority)], priority=priority, **PERSISTENT)
    channel = node.restart("sigkill")
    includes(types(node.broker), {"before": "classic", "plain": "quorum", "after": "classic"})
    equal(sorted(channel.contents("plain")), ["0", "9"])


@case
def default_queue_type_of_a_vhost_is_imported_and_managed(t):
    broker, api = serve_api(t)
    document = {"vhosts": [{"name": "/", "metadata": {"default_queue_type": "quorum"}}],
                "queues": [{"name": "jobs", "vhost": "/", "arguments": QUORUM},
                           {"name": "plain", "vhost": "/"},
                           {"name": "older", "vhost": "/", "type": "classic"}]}
    import_definitions(broker, document)
    equal(import_definitions(broker, document), [])
    t.channel(broker).declare("jobs", durable=True)
    equal(types(broker), {"jobs": "quorum", "plain": "quorum", "older": "classic"})
    api.create("vhosts/shop", {"default_queue_type": "quorum"})
    broker.ctl("add_vhost", "depot", "--default-queue-type", "quorum")
    broker.ctl("add_vhost", "copy")
    import_definitions(broker, export_definitions(broker, "-p", "shop"), "-p", "copy")
    api.expect(204, "PUT", "vhosts/%2F", {"default_queue_type": "undefined"})
    equal(api.names("vhosts", "default_queue_type"), ["classic", "quorum", "quorum", "quorum"])
    fails(broker, 64, "quorum or stream", "add_vhost", "x", "--default-queue-type", "lazy")


@case
def protected_vhost_cannot_be_deleted(t):
    broker, api = serve_api(t)
    import_definitions(broker,
                       {"vhosts": [{"name": "v", "metadata": {"protected_from_deletion": True}}]})
    includes(export_definitions(broker)["vhosts"][1]["metadata"], {"protected_from_deletion": True})
    api.expect(412, "DELETE", "vhosts/v", mention="protected from deletion")
    api.expect(204, "DELETE", "vhosts/v/deletion/protection")
    includes(api.get("vhosts/v"), {"protected_from_deletion": False})
    broker.ctl("enable_vhost_protection_from_deletion", "v")
    fails(broker, 69, "protected", "delete_vhost", "v")
    broker.ctl("disable_vhost_protection_from_deletion", "v")
    api.delete("vhosts/v")


@case
def restrictions_survive_a_crash_and_a_salvage_and_go_with_their_owners(t):
    node = Node(t, setup=MULTICORE)
    broker = node.broker
    for vhost, user in (("v", "ann"), ("w", "bob")):
        broker.ctl("add_vhost", vhost, "--default-queue-type", "quorum")
        add_user(broker, user, vhost)
        broker.ctl("set_topic_permissions", "-p", vhost, user, "amq.topic", "^{username}$", "")
        broker.ctl("set_user_limits", user, '{"max-connections": 1}')
        broker.ctl("set_vhost_limits", "-p", vhost, '{"max-queues": 1}')
        set_operator_policy(broker, "cap", "", {"max-length": 1}, "-p", vhost)
    import_definitions(broker, {"policies": [{"vhost": "v", "name": "p", "pattern": "",
                                              "definition": {"delivery-limit": 1}}]})
    before, target = export_definitions(broker), t.scratch_path("salvaged")
    node.stop("sigkill")
    LOCAL.run(t.build / "wirehare-ctl", "check_store", node.directory, "--salvage", target)
    node.start()
    salvaged = Node(t, directory=target)
    for broker in (node.broker, salvaged.broker):
        equal(export_definitions(broker), before)
        channel = log_in(t, broker, "ann", "v").channel()
        equal(login_error(t, broker, "ann", "v")[0], 530)
        channel.declare("q", durable=True)
        with channel.fails("PRECONDITION_FAILED"):
            channel.declare("second")
        equal(broker.rows("list_queues", "-p", "v", "type", "operator_policy"),
              [{"type": "quorum", "operator_policy": "cap"}])
        equal(publish_confirmed(channel, "ann", ["own"], exchange="amq.topic"), ["ack"])
        with channel.fails("ACCESS_REFUSED"):
            channel.publish("bob", exchange="amq.topic")
        channel.connection.end("close")

    node.broker.ctl("delete_user", "bob")
    node.broker.ctl("delete_vhost", "v")
    add_user(node.broker, "bob", "w")
    add_vhost(node.broker, "v")
    after = export_definitions(node.broker)
    node.restart("sigkill")
    equal(export_definitions(node.broker), after)
    equal((after["topic_permissions"], after["policies"],
           {each["vhost"] for each in after["parameters"]},
           [user["name"] for user in after["users"] if user["limits"]]), ([], [], {"w"}, ["ann"]))
