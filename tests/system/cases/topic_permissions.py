"""Topic permissions, as clients and operators see them. The codes and texts are RabbitMQ's."""

from admin import add_user, add_vhost, closes, fails, grant, log_in, publish_confirmed
from api_client import message, serve_api
from checks import equal
from fixture import BOTH_TRANSPORTS, MULTICORE
from harness import case, numbered


def restrict(broker, write, read="", user="ann", exchange="amq.topic", vhost="/"):
    broker.ctl("set_topic_permissions", "-p", vhost, user, exchange, write, read)


def refused(channel, permission, key, exchange="amq.topic", user="ann", vhost="/"):
    return closes(channel, 403,
                  f"ACCESS_REFUSED - {permission} access to topic '{key}' in exchange "
                  f"'{exchange}' in vhost '{vhost}' refused for user '{user}'")


def serve_with_watcher(t, setup):
    """Returns the broker, ann's channel, and one of guest's whose queue "all" gets every key."""
    broker = t.serve(setup)
    watcher = t.channel(broker)
    watcher.declare("all")
    watcher.bind("all", "amq.topic", "#")
    add_user(broker, "ann")
    return broker, log_in(t, broker, "ann").channel(), watcher


def publish(channel, key, body="", exchange="amq.topic", **options):
    channel.publish(key, body or key, exchange=exchange, **options)


def arrived(channel, watcher):
    """A method is answered only once the publishes before it are in their queues."""
    channel.qos(0)
    return watcher.contents("all")


@case(setup=BOTH_TRANSPORTS)
def publishes_are_checked_against_the_current_permission(t, setup):
    broker, channel, watcher = serve_with_watcher(t, setup)
    publish(channel, "us.1")
    equal(arrived(channel, watcher), ["us.1"])
    restrict(broker, r"^eu\.")
    with refused(channel, "write", "us.1"):
        publish(channel, "us.1")
    with refused(channel, "write", "us.2"), channel.connection.batch():
        for key in ("eu.1", "eu.1", "eu.2", "eu.1", "us.2", "eu.3"):
            publish(channel, key)
    publish(channel, "eu.1")
    publish(channel, "all", exchange="")
    equal(arrived(channel, watcher), ["eu.1", "eu.1", "eu.2", "eu.1", "eu.1", "all"])
    restrict(broker, r"^us\.")
    with refused(channel, "write", "eu.1"):
        publish(channel, "eu.1")
    channel.call("tx.select")
    with refused(channel, "write", "eu.2"):
        publish(channel, "eu.2")
    grant(broker, "ann", permissions=("", "", ""))
    with channel.fails("ACCESS_REFUSED"):
        publish(channel, "us.1")
    grant(broker, "ann")
    broker.ctl("clear_topic_permissions", "ann")
    publish(channel, "asia")
    equal(arrived(channel, watcher), ["asia"])


@case(setup=BOTH_TRANSPORTS)
def cc_and_bcc_keys_are_checked_too(t, setup):
    broker, channel, watcher = serve_with_watcher(t, setup)
    watcher.declare("copy")
    watcher.bind("copy", "amq.topic", "eu.last")
    restrict(broker, r"^eu\.")
    for header in ("CC", "BCC"):
        with refused(channel, "write", "us.1"):
            publish(channel, "eu.1", headers={"CC": ["eu.2"], header: ["eu.3", 7, "us.1"]})
    # These are more keys than a connection caches, both in one message and over several.
    bodies = ["", "small", "large" * 100_000]
    for batch in "abc":
        keys = [f"eu.{batch}.{number:0240}" for number in range(400)]
        equal(publish_confirmed(channel, "eu.1", bodies, exchange="amq.topic",
                                headers={"CC": keys, "BCC": ["eu.last"]}), ["ack"] * 3)
    equal((watcher.contents("all"), watcher.contents("copy")), (bodies * 3, bodies * 3))
    publish(channel, "nowhere", "free", exchange="", headers={"CC": ["all"]})
    equal(arrived(channel, watcher), ["free"])


@case(setup=BOTH_TRANSPORTS)
def bindings_are_checked_against_the_read_pattern(t, setup):
    broker, channel, _ = serve_with_watcher(t, setup)
    channel.declare("own")
    restrict(broker, "", r"^eu\.")
    channel.bind("own", "amq.topic", "eu.#")
    channel.unbind("own", "amq.topic", "eu.#")
    channel.bind_exchange("amq.topic", "amq.fanout", "eu.#")
    channel.bind_exchange("amq.fanout", "amq.topic", "#")
    for method in ("queue.bind", "queue.unbind"):
        with refused(channel, "read", "#"):
            channel.call(method, queue="all", exchange="amq.topic", routing_key="#")
    for method in ("exchange.bind", "exchange.unbind"):
        with refused(channel, "read", "#"):
            channel.call(method, source="amq.topic", destination="amq.fanout", routing_key="#")
    with refused(channel, "read", "own"):
        channel.declare("own")
        channel.bind("", "amq.topic")


@case
def permissions_apply_by_name_to_exchanges_that_route_by_topic(t):
    broker, channel, watcher = serve_with_watcher(t, MULTICORE)
    restrict(broker, "", exchange="x")
    for kind, arguments in (("direct", {}), ("topic", {}),
                            ("x-delayed-message", {"x-delayed-type": "topic"})):
        watcher.call("exchange.declare", exchange="x", type=kind, arguments=arguments)
        equal(publish_confirmed(channel, "", ["the empty key"], exchange="x"), ["ack"])
        if kind == "direct":
            publish(channel, "k", exchange="x")
            channel.qos(0)
        else:
            with refused(channel, "write", "k", "x"):
                publish(channel, "k", exchange="x", headers={"x-delay": 1})
        watcher.call("exchange.delete", exchange="x")
    publish_confirmed(channel, "k", numbered(2), exchange="amq.topic")
    equal(watcher.contents("all"), numbered(2))


@case
def substituted_names_are_matched_literally(t):
    broker, user, vhost = t.serve("sockets"), "a.*|{vhost}", "(v"
    add_vhost(broker, vhost)
    add_user(broker, user, vhost)
    restrict(broker, "^{vhost}-{username}$", user=user, vhost=vhost)
    channel = log_in(t, broker, user, vhost).channel()
    equal(publish_confirmed(channel, f"{vhost}-{user}", ["own"], exchange="amq.topic"), ["ack"])
    for key in ("(v-abc", "(v-a.*|(v", "{vhost}"):
        with refused(channel, "write", key, user=user, vhost=vhost):
            publish(channel, key)
    fails(broker, 69, "longer", "set_topic_permissions", "-p", vhost, user, "x",
          "{username}" * 100, "")


@case
def permissions_are_managed_by_ctl_and_http(t):
    broker, api = serve_api(t)
    ann, path = api.add_user("ann", "management", "%2F"), "topic-permissions/%2F/ann"
    first = {"exchange": "amq.topic", "write": "^a", "read": "^b"}
    second = {**first, "exchange": "x"}
    api.create(path, first)
    api.expect(204, "PUT", path, second)
    for listing in (path, "topic-permissions", "users/ann/topic-permissions",
                    "vhosts/%2F/topic-permissions"):
        equal(api.get(listing), [{"user": "ann", "vhost": "/", **each} for each in (first, second)])
    api.expect(400, "PUT", "topic-permissions/%2F/nobody", first, "vhost_or_user_not_found")
    api.expect(400, "PUT", path, {"write": "", "read": ""}, "key_missing,exchange")
    api.expect(400, "PUT", path, {**first, "read": "("}, "regular expression")
    api.expect(404, "GET", "users/nobody/topic-permissions")
    ann.expect(401, "DELETE", path)

    publishing = "exchanges/%2F/amq.topic/publish"
    ann.post(publishing, message("a"))
    ann.expect(400, "POST", publishing, message("z"), "403 ACCESS_REFUSED - write access to topic")
    ann.expect(400, "POST", publishing, message("a", headers={"BCC": ["z"]}), "topic 'z'")
    ann.expect(401, "POST", "bindings/%2F/e/amq.topic/e/amq.fanout", {"routing_key": "z"})

    api.expect(204, "DELETE", f"{path}/x")
    broker.ctl("clear_permissions", "ann")
    equal(broker.rows("list_topic_permissions"), [{"user": "ann", **first}])
    equal(broker.rows("list_user_topic_permissions", "ann"), [{"vhost": "/", **first}])
    api.delete(path)
    broker.ctl("clear_topic_permissions", "ann")
    restrict(broker, "")
    broker.ctl("clear_topic_permissions", "ann", "amq.topic")
    equal(api.get("topic-permissions"), [])
    fails(broker, 67, "nobody", "set_topic_permissions", "nobody", "x", "", "")
