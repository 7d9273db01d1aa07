"""Virtual hosts, users and permissions, as clients see them. The codes and texts are RabbitMQ's,
but RabbitMQ takes longer to revoke a permission from an open connection."""

import os
import re
import shutil
import stat

from admin import (ALL, LOGIN_REFUSED, add_user, add_vhost, attempt, closes, denied,
                   export_definitions, grant, import_definitions, log_in, login_error,
                   password_hash, password_of, publish_confirmed, set_policy)
from checks import equal, has, holds, includes
from fixture import BOTH_TRANSPORTS, LOCAL, MULTICORE, TIMEOUT_SECONDS, require_root, wait_for
from harness import case, numbered
from node import PERSISTENT, STOP_SIGNALS, Node

PERMISSIONS = ("configure", "write", "read")
REPLY_TO = "amq.rabbitmq.reply-to"


def publish(channel, **route):
    channel.call("confirm.select")
    channel.publish("q", **route)
    channel.confirms(1)


def call(method, **fields):
    return lambda channel: channel.call(method, **fields)


# An operation, and the permissions that it needs. Queue "q" and exchanges "x" and "y" exist.
OPERATIONS = [
    (call("queue.declare", queue="q"), "configure queue q"),
    (call("queue.declare", queue="new"), "configure queue new"),
    (call("queue.declare", queue="q", passive=True), ""),
    (call("queue.declare", queue="dl", arguments={"x-dead-letter-exchange": "x"}),
     "configure queue dl, read queue dl, write exchange x"),
    (call("queue.declare", queue="dl2", arguments={"x-dead-letter-exchange": ""}),
     "configure queue dl2, read queue dl2, write exchange amq.default"),
    (call("queue.delete", queue="new"), "configure queue new"),
    (call("queue.delete", queue="absent"), "configure queue absent"),
    (call("queue.purge", queue="q"), "read queue q"),
    (call("queue.bind", queue="q", exchange="x"), "write queue q, read exchange x"),
    (call("queue.unbind", queue="q", exchange="x"), "write queue q, read exchange x"),
    (call("exchange.declare", exchange="x", type="direct"), "configure exchange x"),
    (call("exchange.declare", exchange="x", passive=True), ""),
    (call("exchange.declare", exchange="ae", type="direct", arguments={"alternate-exchange": "y"}),
     "configure exchange ae, read exchange ae, write exchange y"),
    (call("exchange.delete", exchange="ae"), "configure exchange ae"),
    (call("exchange.delete", exchange="absent"), "configure exchange absent"),
    (call("exchange.bind", source="x", destination="y"), "write exchange y, read exchange x"),
    (call("exchange.unbind", source="x", destination="y"), "write exchange y, read exchange x"),
    (call("basic.consume", queue="q"), "read queue q"),
    (lambda channel: channel.drain("q"), "read queue q"),
    (lambda channel: publish(channel, exchange="x"), "write exchange x"),
    (publish, "write exchange amq.default"),
]


@case
def each_operation_needs_its_permissions_and_no_others(t):
    broker = t.serve(MULTICORE)
    owner = t.channel(broker)
    owner.declare("q")
    for name in "xy":
        owner.call("exchange.declare", exchange=name, type="direct")
    add_user(broker, "ann")
    connection = log_in(t, broker, "ann")
    for operation, text in OPERATIONS:
        needs = [need.split() for need in text.split(", ") if need]
        for permission, kind, name in needs:
            grant(broker, "ann",
                  permissions=[f"^(?!{re.escape(name)}$)" if each == permission else ".*"
                               for each in PERMISSIONS])
            channel = connection.channel()
            with denied(channel, permission, kind, name, "ann"):
                operation(channel)
        grant(broker, "ann",
              permissions=["|".join(f"^{re.escape(name)}$" for permission, _, name in needs
                                    if permission == each) for each in PERMISSIONS])
        channel = connection.channel()
        operation(channel)
        channel.close()


@case
def refusals_tell_nothing_and_change_nothing(t):
    broker = t.serve(MULTICORE)
    owner = t.channel(broker)
    owner.declare("q")
    add_user(broker, "ann", permissions=("mine", "^amq\\.direct$", "mine"))
    channel = log_in(t, broker, "ann").channel()
    channel.declare("all.mine.now")
    for name in ("q", "absent"):
        with denied(channel, "read", "queue", name, "ann"):
            channel.consume(name)
    with denied(channel, "write", "exchange", "absent", "ann"):
        channel.publish("q", exchange="absent")
    with channel.fails("ACCESS_REFUSED", "queue.declare"):
        channel.declare("")
    # One write, so that the broker has all three publishes before it has checked the first.
    owner.bind("q", "amq.direct", "q")
    with denied(channel, "write", "exchange", "amq.default", "ann"), channel.connection.batch():
        channel.publish("q", "allowed", exchange="amq.direct")
        channel.publish("q", "refused", exchange="")
        channel.publish("q", "too late", exchange="amq.direct")
    channel.call("tx.select")
    with denied(channel, "write", "exchange", "amq.default", "ann"):
        channel.publish("q", "refused in a transaction")
        channel.call("tx.commit")
    equal(owner.contents("q"), ["allowed"])


@case
def logins_and_their_refusals(t):
    broker = t.serve(MULTICORE)
    algorithms = ("sha256", "sha512", "md5")
    import_definitions(broker, {"users": [
        {"name": name, "password_hash": password_hash(name, f"pä{name}"), "tags": [],
         "hashing_algorithm": f"rabbit_password_hashing_{name}"} for name in algorithms]})
    for name in algorithms:
        grant(broker, name)
        equal(login_error(t, broker, name, password=f"pä{name}"), None)
        for wrong in (f"pä{name}x", "", password_hash(name, f"pä{name}")):
            equal(login_error(t, broker, name, password=wrong), (403, LOGIN_REFUSED))
    equal(login_error(t, broker, "nobody"), (403, LOGIN_REFUSED))
    add_user(broker, "ann")
    broker.ctl("add_vhost", "other")
    equal(login_error(t, broker, "ann", "other"),
          (530, "NOT_ALLOWED - access to vhost 'other' refused for user 'ann'"))
    equal(login_error(t, broker, "ann", "absent"), (530, "NOT_ALLOWED - vhost absent not found"))
    earlier = log_in(t, broker, "ann")
    broker.ctl("change_password", "ann", "newer")
    equal(login_error(t, broker, "ann"), (403, LOGIN_REFUSED))
    equal(login_error(t, broker, "ann", password="newer"), None)
    broker.ctl("clear_password", "ann")
    for wrong in ("newer", ""):
        equal(login_error(t, broker, "ann", password=wrong), (403, LOGIN_REFUSED))
    earlier.channel().declare("still-served")


@case
def user_id_is_the_users_own_unless_it_impersonates(t):
    broker = t.serve(MULTICORE)
    add_user(broker, "ann")
    channel = log_in(t, broker, "ann").channel()
    channel.declare("q")
    text = "PRECONDITION_FAILED - user_id property set to 'guest' but authenticated user was 'ann'"
    channel.publish("q", user_id="ann")
    with closes(channel, 406, text):
        channel.publish("q", user_id="guest")
    broker.ctl("set_user_tags", "ann", "impersonator")
    channel = log_in(t, broker, "ann").channel()
    equal(publish_confirmed(channel, "q", [""], user_id="guest"), ["ack"])
    equal([message.properties["user_id"] for message in channel.drain("q")], ["ann", "guest"])
    channel.publish("q", user_id="guest")
    channel.await_ready("q", 1)
    broker.ctl("set_user_tags", "ann", "administrator")
    with closes(channel, 406, text):
        channel.publish("q", user_id="guest")


@case(setup=BOTH_TRANSPORTS)
def same_names_in_two_vhosts_are_independent(t, setup):
    broker = t.serve(setup)
    add_vhost(broker, "other")
    channels = {vhost: log_in(t, broker, vhost=vhost).channel() for vhost in ("/", "other")}
    for channel in channels.values():
        channel.call("exchange.declare", exchange="rest", type="fanout")
        channel.call("exchange.declare", exchange="x", type="direct",
                     arguments={"alternate-exchange": "rest"})
        channel.declare("q")
        channel.declare("expiring", {"x-message-ttl": 0, "x-dead-letter-exchange": "",
                                     "x-dead-letter-routing-key": "q"})
        for exchange in ("x", "rest", "amq.topic"):
            channel.bind("q", exchange, "q")
    routes = [("", "q"), ("x", "q"), ("x", "unbound"), ("amq.topic", "q"), ("", "expiring")]
    for exchange, key in routes:
        for vhost, channel in channels.items():
            channel.publish(key, vhost, exchange=exchange)
    for vhost, channel in channels.items():
        channel.await_ready("q", len(routes))
        equal(channel.contents("q"), [vhost] * len(routes))

    default, other = channels.values()
    default.declare("only-here", {"x-max-length": 1}, exclusive=True)
    default.call("exchange.declare", exchange="only-here", type="fanout")
    with closes(other, 404, "NOT_FOUND - no queue 'only-here' in vhost 'other'"):
        other.ready("only-here")
    with closes(other, 404, "NOT_FOUND - no exchange 'only-here' in vhost 'other'"):
        other.publish("", exchange="only-here")
    other.publish("only-here", mandatory=True)
    has(other.receive("basic.return"), reply_code=312)
    other.declare("only-here")
    other.delete("q")
    equal(default.ready("q"), 0)


@case
def direct_replies_stay_in_their_vhost(t):
    broker = t.serve(MULTICORE)
    add_vhost(broker, "other")
    requester, server = t.channel(broker), t.channel(broker)
    outsider = log_in(t, broker, vhost="other").channel()
    server.declare("requests")
    requester.consume(REPLY_TO, no_ack=True)
    requester.publish("requests", reply_to=REPLY_TO)
    server.await_ready("requests", 1)
    address = server.get("requests").properties["reply_to"]
    publish_confirmed(outsider, address, ["forged"])
    server.publish(address, "true")
    equal(requester.delivery().text, "true")


@case
def revoked_permissions_stop_publishers_and_consumers(t):
    broker = t.serve(MULTICORE)
    owner = t.channel(broker)
    for name in ("kept", "lost", "inbox"):
        owner.declare(name)
    add_user(broker, "ann")
    connection = log_in(t, broker, "ann")
    publisher, kept, lost = (connection.channel() for _ in range(3))
    # The first pattern needs no check. The result of the second is cached.
    for before in (".*", "^amq"):
        grant(broker, "ann", permissions=("", before, ".*"))
        publisher.publish_all("inbox", ["before"] * 3)
        owner.await_ready("inbox", 3)
        grant(broker, "ann", permissions=("", "", ".*"))
        with denied(publisher, "write", "exchange", "amq.default", "ann"):
            publisher.publish("inbox", "after")
        equal(owner.contents("inbox"), ["before"] * 3)

    kept.consume("kept")
    lost.consume("lost")
    owner.publish("lost")
    lost.delivery()
    with denied(lost, "read", "queue", "lost", "ann"):
        grant(broker, "ann", permissions=("", "", "^kept$"))
    broker.await_counts("lost", unacknowledged=0, ready=1)
    owner.publish("kept")
    kept.delivery()


REVOCATIONS = {
    "delete_user": (["delete_user", "ann"], "user 'ann' is deleted"),
    "delete_vhost": (["delete_vhost", "shop"], "vhost 'shop' is deleted"),
    "clear_permissions": (["clear_permissions", "-p", "shop", "ann"],
                          "user 'ann' no longer has access to vhost 'shop'"),
}


@case(how=list(REVOCATIONS))
def lost_access_closes_connections(t, how):
    broker = t.serve(MULTICORE)
    bystander = t.channel(broker)
    add_vhost(broker, "shop")
    add_user(broker, "ann", "shop")
    channel = log_in(t, broker, "ann", "shop").channel()
    channel.declare("q")
    channel.declare("mine", exclusive=True)
    channel.consume(REPLY_TO, no_ack=True)
    channel.consume("q")
    channel.publish("q", "held")
    channel.delivery()
    halfway = t.dial(broker)
    halfway.greet()
    halfway.login(response=f"\0ann\0{password_of('ann')}")
    args, reason = REVOCATIONS[how]
    with closes(channel.connection, 320, f"CONNECTION_FORCED - {reason}"):
        broker.ctl(*args)
    halfway.tune()
    halfway.send("connection.open", virtual_host="shop")
    holds(halfway.await_close(instead_of="connection.open-ok").reply_code in (320, 530),
          "a refusal", "another code")
    holds(login_error(t, broker, "ann", "shop"), "a refusal", None)
    bystander.declare("unharmed")
    if how == "delete_vhost":
        add_vhost(broker, "shop")
        holds(login_error(t, broker, "ann", "shop"), "no permission from the old vhost", None)
    wait_for("the queues", lambda: broker.rows("list_queues", "-p", "shop"),
             [] if how == "delete_vhost" else [{"name": "q", "messages": 1}])
    if how == "delete_user":
        broker.ctl("add_user", "ann", password_of("ann"))
        equal(broker.rows("list_user_permissions", "ann"), [])


@case(setup=BOTH_TRANSPORTS)
def changes_reach_clients_under_load(t, setup):
    broker = t.serve(setup)
    revocation = ["set_permissions", "-p", "shop", "ann", ".*", "", ".*"]
    for args, mention in [(revocation, "write access to exchange"), *REVOCATIONS.values()]:
        add_vhost(broker, "shop")
        import_definitions(broker, {"users": [{"name": "ann", "password": password_of("ann")}]})
        grant(broker, "ann", "shop", (".*", ".", ".*"))
        watcher = log_in(t, broker, vhost="shop").channel()
        watcher.declare("flow")
        watcher.purge("flow")
        load = t.spawn(broker.client, t.build / "wirehare-perf", "--sleep", "-u", "flow", "-z", 60,
                       "-c", 500, "-q", 100, "--uri",
                       "amqp://ann:{}@{}:{}/shop".format(password_of("ann"), *broker.address))
        wait_for("deliveries", lambda: any(
            row["delivered"] > 1000 for row in broker.rows("list_queues", "-p", "shop",
                                                           "delivered")))
        broker.ctl(*args)
        holds(load.popen.wait(TIMEOUT_SECONDS) == 1 and mention in load.log(), mention, load.log())
        broker.ctl("add_vhost", "shop")
        broker.ctl("delete_vhost", "shop")
    includes(broker.status(), {"queues": 0, "consumers": 0, "vhosts": 1})


def populate(node):
    """Leaves records in the store that were changed or deleted, as well as live ones."""
    t, broker = node.t, node.broker
    for vhost in ("/", "shop", "gone", "recreated"):
        add_vhost(broker, vhost)
        channel = log_in(t, broker, vhost=vhost).channel()
        channel.declare("q", durable=True)
        channel.call("exchange.declare", exchange="x", type="fanout", durable=True)
        channel.bind("q", "x")
        publish_confirmed(channel, "", [vhost], exchange="x", **PERSISTENT)
        channel.connection.end("close")
        set_policy(broker, "cap", "q", {"max-length": 9}, "-p", vhost)
    for user in ("ann", "bob", "eve"):
        add_user(broker, user, "shop")
    grant(broker, "ann")
    grant(broker, "ann", "recreated")
    grant(broker, "bob", "shop", ("", "", "^q$"))
    set_policy(broker, "cap", "^q", {"max-length": 2}, "-p", "shop", "--priority", 3)
    for args in (["add_vhost", "shop", "--description", "The shop", "--tags", "a,b"],
                 ["change_password", "bob", "newer"], ["set_user_tags", "bob", "monitoring"],
                 ["clear_policy", "cap"], ["delete_user", "eve"], ["delete_user", "guest"],
                 ["delete_vhost", "gone"], ["delete_vhost", "recreated"],
                 ["add_vhost", "recreated"]):
        broker.ctl(*args)
    return export_definitions(broker)


def check_populated(t, broker, definitions):
    equal(export_definitions(broker), definitions)
    equal(broker.ctl("-s", "list_users"), "ann\t[]\nbob\t[monitoring]\n")
    equal(broker.rows("list_queues", "-p", "recreated"), [])
    for user in ("guest", "eve", "bob"):
        equal(login_error(t, broker, user), (403, LOGIN_REFUSED))
    for vhost in ("/", "shop"):
        channel = log_in(t, broker, "ann", vhost).channel()
        equal(channel.contents("q"), [vhost])
        publish_confirmed(channel, "", numbered(3), exchange="x")
    channel = log_in(t, broker, "bob", "shop", "newer").channel()
    equal(channel.contents("q"), numbered(3)[1:])
    with denied(channel, "configure", "queue", "q", "bob", "shop"):
        channel.delete("q")


@case(how=STOP_SIGNALS)
def access_definitions_survive_a_restart(t, how):
    node = Node(t, "--memory", "64M", setup=MULTICORE)
    definitions = populate(node)
    for _ in range(2):
        node.stop(how)
        node.start()
    check_populated(t, node.broker, definitions)
    node.stop("sigkill")
    for path in node.directory.iterdir():
        holds(b"ann-secret" not in path.read_bytes(), "no password in the store", path)
        holds(path.stat().st_mode & node.directory.stat().st_mode & 0o044 == 0,
              "hashes that only the owner can read", path)


@case
def salvage_keeps_access_definitions(t):
    node, target = Node(t, "--memory", "64M"), t.scratch_path("salvaged")
    definitions = populate(node)
    node.stop("sigkill")
    report = node.broker.ctl("check_store", node.directory, "--salvage", target)
    holds("shop" in report and definitions["users"][0]["password_hash"] not in report,
          "each queue's vhost, and no hash", report)
    salvaged = Node(t, "--memory", "64M", directory=target)
    check_populated(t, salvaged.broker, definitions)
    salvaged.stop("sigkill")


@case
def salvage_of_a_damaged_user_grants_no_access(t):
    node, target = Node(t, "--memory", "64M"), t.scratch_path("salvaged")
    ann = populate(node)["users"][0]
    node.stop("sigterm")
    for path in node.directory.iterdir():
        secret = ann["password_hash"].encode()
        path.write_bytes(path.read_bytes().replace(secret, secret.swapcase()))
    equal(attempt(node.broker, "check_store", node.directory, "--salvage", target).returncode, 65)
    broker = Node(t, "--memory", "64M", directory=target).broker
    equal(broker.ctl("-s", "list_users"), "bob\t[monitoring]\n")
    broker.ctl("add_user", "ann", "another")
    equal(broker.rows("list_user_permissions", "ann"), [])
    equal(broker.ctl("-s", "list_user_permissions", "bob"), "shop\t\t\t^q$\n")
    equal(broker.rows("list_queues", "-p", "shop"), [{"name": "q", "messages": 1}])


@case
def broker_on_a_nic_says_how_to_add_a_user(t):
    network, directory = t.direct_network(), t.scratch_path("data")
    options = ("af_packet", "--memory", "64M", "--data-dir", directory)
    broker = t.serve(*options, network=network, remote_guest=False)
    broker.process.await_word("add_user")
    broker.process.await_word("set_permissions")
    equal(login_error(t, broker), (403, LOGIN_REFUSED))
    add_user(broker, "ann")
    equal(login_error(t, broker, "ann"), None)
    broker.process.stop()
    broker = t.serve(*options, network=network, remote_guest=False)
    equal(login_error(t, broker, "ann"), None)
    holds("add_user" not in broker.process.log(), "no hint", broker.process.log())


@case
def only_its_owner_can_use_the_admin_socket(t):
    require_root("to become another user")
    broker = t.serve("sockets")
    program, _, path = broker.ctl_command
    equal(stat.S_IMODE(os.stat(path).st_mode) & 0o077, 0)
    t.scratch.chmod(0o755)
    as_other_user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                     shutil.copy(program, t.scratch), "--admin-socket", path]
    result = LOCAL.attempt(*as_other_user, "add_user", "eve", "secret")
    holds(result.returncode == 69 and "no permission" in result.stderr, "a refusal", result)
    os.chmod(path, 0o666)
    equal(LOCAL.attempt(*as_other_user, "add_user", "eve", "secret").returncode, 69)
    equal(broker.ctl("-s", "list_users"), "guest\t[administrator]\n")


@case
def log_has_no_secret_and_no_control_character(t):
    broker = t.serve(MULTICORE)
    hostile = "evil\x1b[2J\nforged"
    add_user(broker, hostile)
    broker.ctl("change_password", hostile, "second-secret")
    login_error(t, broker, "swapped-secret", password="ann")
    login_error(t, broker, hostile, password="wrong-secret")
    login_error(t, broker, hostile, hostile, password="second-secret")
    equal(login_error(t, broker, hostile, password="second-secret"), None)
    hashes = [user["password_hash"] for user in export_definitions(broker)["users"]]
    broker.process.await_text("NOT_ALLOWED - vhost")
    log = broker.process.log()
    holds("evil" in log and not any(text in log for text in
                                    ["secret", "\x1b", "\nforged", *hashes]), "a clean log", log)


@case
def catastrophic_patterns_allow_nothing_and_stall_nobody(t):
    broker = t.serve(MULTICORE)
    name, owner = "a" * 254 + "!", t.channel(broker)
    add_user(broker, "ann")
    channel = log_in(t, broker, "ann").channel()
    for pattern in ("^(a+)+$", "(a|a)*$(?<!!)", "(.*){30}[bc]", "((?1)|a)*[bc]"):
        grant(broker, "ann", permissions=(pattern, *ALL[1:]))
        with channel.fails("ACCESS_REFUSED", "queue.declare"):
            channel.declare(name)
        set_policy(broker, "1", pattern, {"max-length": 1}, "--apply-to", "queues")
        with owner.fails("PRECONDITION_FAILED", "queue.declare"):
            owner.declare(name)
    # All policies share one step limit, so this name never reaches the last policy.
    import_definitions(broker, {"policies": [
        {"name": str(number), "pattern": "^(a+)+$" if number else "", "priority": number,
         "definition": {"max-length": 1}} for number in range(100)]}, "-p", "/")
    with owner.fails("PRECONDITION_FAILED", "queue.declare"):
        owner.declare(name[-11:])
    for queue in (name[-5:], "plain"):
        owner.declare(queue)
    equal(broker.rows("list_queues", "policy"), [{"policy": "0"}] * 2)
    # A long list of alternatives stays within the step limit.
    grant(broker, "ann",
          permissions=("|".join(f"team{number}\\..*" for number in range(140)), "", ""))
    channel.declare("the.test.teams." * 15 + "team139.jobs")
