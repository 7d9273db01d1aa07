"""Import and export of definitions.json. The files in tests/data come from a real RabbitMQ."""

import copy
import json
import stat

from admin import (LOGIN_REFUSED, attempt, config_options, denied, export_definitions, fails,
                   import_definitions, log_in, login_error, password_hash, publish_confirmed)
from api_client import serve_api
from checks import equal, holds, includes
from fixture import MULTICORE, SOURCE, free_port
from harness import case
from node import Node

DATA = SOURCE / "tests/data"
PASSWORDS = {"alice": "alice-pässword", "bob": "bob-password", "carol": "carol-password"}
SKIP = "--skip-unenforceable"
# How each warning starts, and what else it must say.
NOT_HONOURED = [
    ("global_parameters[0] 'cluster_name'", "configuration"),
    ("policies[1] 'bounded'", "passes over quorum queues"),
    ("policies[1] 'bounded'", "'queue-mode' has no effect"),
    ("exchanges[2] 'nearby'", "x-local-random"),
    ("queues[4] 'billing'", "not replicated"),
    ("queues[6] 'jobs'", "not replicated"),
    ("bindings[1] from 'nearby' to 'orders.eu'", "skipped"),
]


def rabbitmq_export(name):
    return json.loads((DATA / f"definitions-{name}.json").read_bytes())


def check_warnings(warnings, expected):
    holds(len(warnings) == len(expected)
          and all(warning.startswith(start) and mention in warning
                  for warning, (start, mention) in zip(warnings, expected)), expected, warnings)


def names(broker, *args):
    return [row["name"] for row in broker.rows(*args, "name")]


@case
def export_of_rabbitmq_loads_works_and_round_trips(t):
    broker, original = t.serve(MULTICORE), rabbitmq_export("http")
    check_warnings(import_definitions(broker, original, SKIP), NOT_HONOURED)
    for user, password in PASSWORDS.items():
        equal(login_error(t, broker, user, "shop", password), None)
    equal(login_error(t, broker, "CN=dave", password=""), (403, LOGIN_REFUSED))
    bob, alice = (log_in(t, broker, user, "shop", PASSWORDS[user]).channel()
                  for user in ("bob", "alice"))
    euros = {"currency": "EUR"}
    equal(publish_confirmed(bob, "eu.paid", ["paid"], exchange="orders", headers=euros), ["ack"])
    equal(publish_confirmed(bob, "eu.new", ["new", "surplus"], exchange="orders"), ["ack", "nack"])
    with bob.fails("ACCESS_REFUSED", "basic.publish"):
        bob.publish("us.new", "foreign", exchange="orders")
    equal(alice.ready("audit"), 3)
    alice.unbind("audit", "orders", "#")
    publish_confirmed(alice, "us.new", ["stray"], exchange="orders")
    alice.bind("audit", "orders", "#")
    equal(bob.contents("orders.eu"), ["paid", "new"])
    with denied(bob, "read", "queue", "billing", "bob", "shop"):
        bob.get("billing")
    equal((alice.contents("billing"), alice.contents("graveyard")), (["paid"], ["stray"]))

    ours = export_definitions(broker)
    for section, left_out in {"users": [], "permissions": [], "topic_permissions": [],
                              "parameters": [], "queues": [], "exchanges": [2],
                              "bindings": [1], "policies": []}.items():
        wanted = [entry for at, entry in enumerate(copy.deepcopy(original[section]))
                  if at not in left_out]
        for entry in wanted:
            if section == "policies" and entry["name"] == "bounded":
                entry["passes-over"] = ["quorum_queues"]
            elif section == "policies" and entry["name"] == "retries":
                entry["passes-over"] = []
        equal(*(sorted(json.dumps(entry, sort_keys=True) for entry in entries)
                for entries in (ours[section], wanted)))
    includes(ours["vhosts"][2], {"name": "shop", "metadata": {
        "description": "Orders and billing", "tags": ["production", "eu"],
        "default_queue_type": "classic"}})
    equal(ours["vhosts"][1]["metadata"]["default_queue_type"], "quorum")
    import_definitions(broker, original, SKIP)
    equal(export_definitions(broker), ours)
    second = t.serve("sockets")
    import_definitions(second, ours)
    equal(export_definitions(second), ours)


@case
def export_of_rabbitmqctl_lacks_an_internal_exchange(t):
    broker = t.serve("sockets")
    args = ["-q", "import_definitions", DATA / "definitions-rabbitmqctl.json"]
    fails(broker, 65, "bindings[6] from 'dead'", *args)
    result = attempt(broker, *args, SKIP)
    equal((result.returncode, result.stdout), (0, ""))
    holds("warning: bindings[6] from 'dead' to 'graveyard' in vhost 'shop': its source"
          in result.stderr and "not known" not in result.stderr, "a warning", result.stderr)
    equal(names(broker, "list_queues", "-p", "shop"),
          ["audit", "billing", "graveyard", "orders.eu", "transient"])
    includes(broker.rows("list_vhosts", "name", "tags")[2], {"tags": ["production", "eu"]})
    equal(broker.ctl("list_vhost_limits", "-p", "shop"), '{"max-queues":100}\n')


@case
def definitions_of_one_vhost_go_to_any(t):
    broker = t.serve("sockets")
    text = json.dumps(rabbitmq_export("vhost"))
    fails(broker, 65, "say which", "import_definitions", input=text)
    fails(broker, 69, "copy", "import_definitions", "-p", "copy", input=text)
    fails(broker, 69, "copy", "export_definitions", "-p", "copy", "-")
    broker.ctl("add_vhost", "copy")
    fails(broker, 65, "several", "import_definitions", "-p", "copy",
          input=json.dumps(rabbitmq_export("http")))
    import_definitions(broker, rabbitmq_export("vhost"), "-p", "copy", SKIP)
    equal(names(broker, "list_queues"), [])
    part = export_definitions(broker, "-p", "copy")
    holds(len(part["queues"]) == 5 and "users" not in part and '"vhost"' not in json.dumps(part),
          "five queues, and neither users nor a vhost", part)
    warnings = import_definitions(broker, {**part, "users": [{"name": "eve", "password": "x"}]},
                                  "-p", "/")
    holds('"users" is skipped' in warnings[0], "a warning", warnings)
    equal([each["component"] for each in part["parameters"]], ["operator_policy", "vhost-limits"])
    equal(export_definitions(broker, "-p", "/"), part)
    equal(len(broker.rows("list_users")), 1)


def nested(depth):
    return {"k": nested(depth - 1)} if depth else 1


# A change to one entry, and what the refusal must say. None removes the field.
FAULTS = [
    ("vhosts", {"name": ""}, "empty"),
    ("vhosts", {"metadata": {"tags": [1]}, "tags": None}, "tags"),
    ("users", {"password_hash": "top-secret"}, "hash"),
    ("users", {"hashing_algorithm": "rot13"}, "hashing_algorithm"),
    ("users", {"password": "top-secret"}, "both"),
    ("users", {"name": None}, '"name" is missing'),
    ("permissions", {"user": "nobody"}, "that user"),
    ("permissions", {"vhost": "nowhere"}, "that vhost"),
    ("permissions", {"read": "("}, "regular expression"),
    ("topic_permissions", {"write": "("}, "regular expression"),
    ("topic_permissions", {"user": "nobody"}, "that user"),
    ("parameters", {"value": {"max-queues": "9"}}, "integer"),
    ("parameters", {"component": "operator_policy"}, '"pattern" is missing'),
    ("policies", {"passes-over": ["exchanges"]}, "passes-over"),
    ("policies", {"definition": {"max-length": "5"}}, "max-length"),
    ("policies", {"apply-to": "rabbits"}, "apply-to"),
    ("policies", {"priority": 1.5}, "integer"),
    ("exchanges", {"arguments": {"alternate-exchange": 1}}, "alternate-exchange"),
    ("exchanges", {"name": "x" * 256}, "255 bytes"),
    ("queues", {"arguments": {"x-message-ttl": -1}}, "in vhost 'replicated': {value_negative"),
    ("queues", {"arguments": nested(40)}, "deep"),
    ("queues", {"arguments": {"k": "v" * 200_000}}, "must fit"),
    ("queues", {"durable": "true"}, "true or false"),
    ("queues", {"durable": False}, "non-durable"),
    ("queues", {"name": "a\nb"}, "line break"),
    ("queues", {"name": ""}, "empty"),
    ("bindings", {"destination": "nowhere"}, "its destination"),
    ("bindings", {"destination_type": "topic"}, "destination_type"),
    ("bindings", {"source": ""}, "default exchange"),
    ("bindings", {"source": "amq.match", "arguments": {"x-match": "most"}}, "x-match"),
]


@case
def bad_file_changes_nothing(t):
    broker = t.serve("sockets", "--max-queues", 7, "--max-table-depth", 8)
    before = export_definitions(broker)
    for section, change, mention in [*FAULTS, ("queues", {"arguments": nested(10)}, "8 deep")]:
        document = rabbitmq_export("http")
        document[section][-1].update(change)
        stderr = fails(broker, 65, mention, "import_definitions", input=json.dumps(document))
        holds(f"{section}[{len(document[section]) - 1}]" in stderr and "top-secret" not in stderr,
              "the entry's position, and no secret", stderr)
    for text, mention in [("", "line 1"), ("[]", "not definitions"), ("{}", "not definitions"),
                          ('{"queues": {}}', "must be an array"), ('{"users": [1]}', "users[0]"),
                          ('{"users": [],\n"users": []}', "line 2"),
                          ('{"users": [{"password" "top-secret"}]}', "line 1, column")]:
        stderr = fails(broker, 65, mention, "import_definitions", input=text)
        holds("top-secret" not in stderr, "no secret", stderr)
    fails(broker, 65, "No such file", "import_definitions", t.scratch_path("json"))
    fails(broker, 65, "directory", "import_definitions", t.scratch)
    document = rabbitmq_export("http")
    document["queues"].append({"name": "eighth", "vhost": "/"})
    fails(broker, 69, "limit of 7", "import_definitions", SKIP, input=json.dumps(document))
    equal(export_definitions(broker), before)
    for _ in range(2):
        import_definitions(broker, rabbitmq_export("http"), SKIP)


@case
def what_exists_and_differs_is_left_and_listed(t):
    broker = t.serve("sockets")
    channel = t.channel(broker)
    channel.declare("limited", {"x-max-length": 1}, durable=True)
    channel.declare("transient")
    channel.declare("private", exclusive=True)
    channel.bind(channel.declare("").queue, "amq.fanout")
    channel.bind("private", "amq.fanout")
    channel.call("exchange.declare", exchange="x", type="fanout", durable=True)
    before = export_definitions(broker)
    equal(([queue["name"] for queue in before["queues"]], before["bindings"]),
          (["limited", "transient"], []))
    check_warnings(import_definitions(broker, {
        "queus": [],
        "exchanges": [{"name": "x", "type": "topic"}, {"name": "amq.topic", "type": "topic"}],
        "queues": [{"name": "limited", "auto-delete": True}, {"name": "transient"},
                   {"name": "private"}, {"name": "amq.gen-1"}],
        "bindings": [{"source": "x", "destination": "private", "destination_type": "queue"}],
    }, "-p", "/", SKIP), [
        ('"queus"', "not known"),
        ("exchanges[0]", "type"), ("queues[0]", "auto-delete"), ("queues[0]", "x-max-length"),
        ("queues[1]", "durable"), ("queues[2]", "exclusive"), ("queues[3]", "reserved"),
        ("bindings[0]", "skipped")])
    equal(export_definitions(broker), before)


def many(count):
    return {"queues": [{"name": f"q{number}"} for number in range(count)],
            "bindings": [{"source": "amq.topic", "destination": f"q{number}",
                          "destination_type": "queue"} for number in range(count)]}


@case
def large_import_is_on_disk_once_it_is_answered(t):
    node = Node(t, "--memory", "64M", setup=MULTICORE)
    equal(import_definitions(node.broker, many(600), "-p", "/"), [])
    node.stop("sigkill")
    node.start()
    includes(node.broker.status(), {"queues": 600, "bindings": 600})


@case
def import_that_runs_out_of_memory_says_so(t):
    broker, document = t.serve("sockets", "--memory", "16M"), many(2000)
    for queue in document["queues"]:
        queue["arguments"] = {"x-max-priority": 255}
    fails(broker, 69, "part of the way", "import_definitions", "-p", "/",
          input=json.dumps(document))
    holds(0 < broker.status()["queues"] < 2000, "some of the queues", broker.status())


@case
def older_exports_and_windows_files_read(t):
    broker, path = t.serve("sockets"), t.scratch_path("json")
    algorithms = ("md5", "sha256", "sha512")
    text = json.dumps({
        "rabbit_version": "3.5.7",
        "users": [{"name": name, "password_hash": password_hash(name, "old"),
                   "tags": "management, x"}
                  for name in algorithms],
        "queues": [{"name": "grüß\0", "vhost": "/", "durable": True, "arguments": []}],
    }, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    for encoding, mention in (("utf-16", "UTF-16"), ("latin-1", "not UTF-8")):
        path.write_bytes(text.encode(encoding))
        fails(broker, 65, mention, "import_definitions", path)
    path.write_bytes(text.encode("utf-8-sig"))
    broker.ctl("import_definitions", path)
    for name in algorithms:
        broker.ctl("authenticate_user", name, "old")
    includes(broker.rows("list_users")[1], {"user": "md5", "tags": ["management", "x"]})
    equal(names(broker, "list_queues"), ["grüß\0"])


@case
def export_is_a_private_file(t):
    broker, path = t.serve("sockets"), t.scratch_path("json")
    path.write_text("older")
    fails(broker, 69, "absent", "export_definitions", "-p", "absent", path)
    equal(path.read_text(), "older")
    broker.ctl("export_definitions", path)
    equal((stat.S_IMODE(path.stat().st_mode), json.loads(path.read_text())),
          (0o600, export_definitions(broker)))
    fails(broker, 73, "cannot create", "export_definitions", path / "below")
    fails(broker, 74, "cannot write", "export_definitions", "/dev/full")


@case
def broker_loads_them_before_it_admits_clients(t):
    document, directory = rabbitmq_export("http"), t.scratch_path("d")
    document["users"].pop()
    document["permissions"] = [each for each in document["permissions"] if each["user"] != "guest"]
    directory.mkdir()
    (directory / "1.json").write_text(json.dumps({"bindings": document.pop("bindings")}))
    (directory / "2.json").write_text(json.dumps(document))
    (directory / "notes.txt").write_text("not JSON")
    broker = t.serve(MULTICORE, "--load-definitions", directory,
                     *config_options(t, "definitions.skip_unenforceable = true"))
    log_in(t, broker, "alice", "shop", PASSWORDS["alice"]).channel().ready("billing")
    equal(login_error(t, broker), (403, LOGIN_REFUSED))
    log = broker.process.log()
    holds("2.json: exchanges[2] 'nearby'" in log
          and document["users"][1]["password_hash"] not in log,
          "the warnings, and no hash", log)
    result = t.attempt_start("--listen", f"127.0.0.1:{free_port()}",
                             "--load-definitions", directory)
    holds(result.returncode == 1 and "x-local-random" in result.stderr, "no start", result)
    (directory / "3.json").write_text('{"queues": [{"name": "q", "vhost": "nowhere"}]}')
    for path, mention in ((directory, "3.json: queues[0] 'q'"), (directory / "4", "No such file"),
                          (directory / "notes.txt", "line 1")):
        result = t.attempt_start("--listen", f"127.0.0.1:{free_port()}", "--load-definitions", path)
        holds(result.returncode == 1 and mention in result.stderr
              and " is ready " not in result.stderr, mention, result)


def in_root(**fields):
    return [{"vhost": "/", "name": "n", **fields}]


# Each would lose messages or lift a restriction if it were left out.
UNENFORCEABLE = [
    ({"exchanges": in_root(type="x-random")}, "x-random"),
    ({"bindings": [{"vhost": "/", "source": "amq.topic", "destination": "internal",
                    "destination_type": "exchange"}]}, "its destination"),
    ({"parameters": in_root(component="shovel", value={"src-uri": "top-secret"})}, "shovel"),
    ({"parameters": in_root(component="vhost-limits", value={"max-x": 1})}, "max-x"),
    ({"policies": in_root(pattern="", definition={"max-x": 1})}, "max-x"),
    ({"users": [{"name": "n", "limits": {"max-x": 1}}]}, "max-x"),
]


@case
def what_cannot_be_enforced_fails_unless_it_may_be_skipped(t):
    broker, api = serve_api(t)
    for number, (part, mention) in enumerate(UNENFORCEABLE):
        document, before = {"users": [{"name": f"u{number}"}], **part}, export_definitions(broker)
        stderr = fails(broker, 65, mention, "import_definitions", input=json.dumps(document))
        holds(SKIP in stderr and "top-secret" not in stderr, "the way out, and no secret", stderr)
        api.expect(400, "POST", "definitions", document, mention)
        equal(export_definitions(broker), before)
        (warning,) = api.post("definitions?skip_unenforceable=true", document)["warnings"]
        holds(mention in warning, mention, warning)
    holds("u0" in api.names("users"), "the rest of the file", api.names("users"))
    restriction = {"user": "guest", "vhost": "/", "exchange": "x", "write": "", "read": ""}
    fails(broker, 65, "topic_permissions", "import_definitions", "-p", "/",
          input=json.dumps({"topic_permissions": [restriction]}))
    many = [{"name": str(number), "type": "x-random"} for number in range(100)]
    fails(broker, 65, SKIP, "import_definitions", "-p", "/",
          input=json.dumps({"exchanges": many}))


@case
def unchanged_definitions_do_not_restore_an_old_password(t):
    path = t.scratch_path("json")
    document = {"users": [{"name": "ann", "password": "first"}]}
    path.write_text(json.dumps(document))
    node = Node(t, "--load-definitions", path)
    skipping = config_options(t, "definitions.skip_if_unchanged = true")

    def password_after_restart(password, *options):
        node.broker.ctl("change_password", "ann", "changed")
        node.stop("sigkill")
        node.start(*options)
        node.broker.ctl("authenticate_user", "ann", password)

    password_after_restart("changed", *skipping)
    path.write_text(json.dumps(document, indent=2))
    password_after_restart("changed", *skipping)
    path.write_text(json.dumps({**document, "vhosts": [{"name": "new"}]}))
    password_after_restart("first", *skipping)
    password_after_restart("changed", *skipping)
    password_after_restart("first")
