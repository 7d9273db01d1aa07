"""wirehare-ctl's commands for virtual hosts, users, permissions and policies. The columns, and the
exit statuses where rabbitmqctl has one, are those of RabbitMQ 4.2."""

import os
import pty
import re
import termios

from admin import add_vhost, attempt, export_definitions, fails, log_in, password_hash
from checks import equal, holds
from fixture import TIMEOUT_SECONDS, wait_for
from harness import case

# A command, and what it prints.
COMMANDS = [
    (["add_vhost", "shop", "--description", "The shop", "--tags", "eu,live"], None),
    (["add_vhost", "shop"], None),
    (["list_vhosts"], "name\n/\nshop\n"),
    (["-s", "list_vhosts", "name", "description", "tags"], "/\t\t[]\nshop\tThe shop\t[eu, live]\n"),
    (["add_user", "ann", "first"], None),
    (["add_user", "bob", password_hash("sha256", "second"), "--pre-hashed-password"], None),
    (["authenticate_user", "bob", "second"], None),
    (["set_user_tags", "ann", "monitoring", "policymaker"], None),
    (["authenticate_user", "ann", "first"], None),
    (["change_password", "ann", "--", "-third"], None),
    (["authenticate_user", "ann", "--", "-third"], None),
    (["set_user_tags", "guest"], None),
    (["list_users"], "user\ttags\nann\t[monitoring, policymaker]\nbob\t[]\nguest\t[]\n"),
    (["set_permissions", "-p", "shop", "ann", r"^ann\.", "", ".*"], None),
    (["set_permissions", "ann", "a", "b", "c"], None),
    (["list_permissions", "--vhost", "shop"], "user\tconfigure\twrite\tread\nann\t^ann\\.\t\t.*\n"),
    (["list_user_permissions", "ann"],
     "vhost\tconfigure\twrite\tread\n/\ta\tb\tc\nshop\t^ann\\.\t\t.*\n"),
    (["clear_permissions", "ann"], None),
    (["clear_permissions", "ann"], None),
    (["-s", "list_permissions"], "guest\t.*\t.*\t.*\n"),
    (["set_policy", "-p", "shop", "p", r"^q\.", '{"max-length": 5}', "--priority", "-3",
      "--apply-to", "queues"], None),
    (["set_policy", "p", "", '{"expires": 5}'], None),
    (["list_policies", "-p", "shop"], "vhost\tname\tpattern\tapply-to\tdefinition\tpriority\n"
                                      'shop\tp\t^q\\.\tqueues\t{"max-length":5}\t-3\n'),
    (["-s", "list_policies"], '/\tp\t\tall\t{"expires":5}\t0\n'),
    (["clear_policy", "p"], None),
    (["-s", "list_policies"], ""),
    (["delete_user", "bob"], None),
    (["delete_user", "bob"], None),
    (["delete_vhost", "shop"], None),
    (["-s", "list_user_permissions", "ann"], ""),
]

MISTAKES = [
    (70, "already exists", "add_user", "guest", "x"),
    (67, "nobody", "change_password", "nobody", "x"),
    (67, "nobody", "clear_password", "nobody"),
    (67, "nobody", "set_user_tags", "nobody"),
    (67, "nobody", "set_permissions", "nobody", "", "", ""),
    (67, "nobody", "clear_permissions", "nobody"),
    (69, "nobody", "list_user_permissions", "nobody"),
    (65, "password", "authenticate_user", "guest", "wrong"),
    (65, "password", "authenticate_user", "nobody", "wrong"),
    (65, "nowhere", "delete_vhost", "nowhere"),
    (69, "nowhere", "set_permissions", "-p", "nowhere", "guest", "", "", ""),
    (69, "nowhere", "clear_permissions", "-p", "nowhere", "guest"),
    (69, "nowhere", "list_queues", "-p", "nowhere"),
    (69, "absent", "clear_policy", "absent"),
    (69, "'write'", "set_permissions", "guest", "", "(", ""),
    (69, "ha-mode", "set_policy", "p", "", '{"ha-mode": "all"}'),
    (69, "max-length", "set_policy", "p", "", '{"max-length": -1}'),
    (69, "overflow", "set_policy", "p", "", '{"overflow": "spill"}'),
    (69, "not JSON", "set_policy", "p", "", "{"),
    (69, "object", "set_policy", "p", "", "[]"),
    (69, "empty", "set_policy", "p", "", "{}"),
    (69, "apply-to", "set_policy", "p", "", '{"expires": 1}', "--apply-to", "rabbits"),
    (64, "--priority", "set_policy", "p", "", '{"expires": 1}', "--priority", "high"),
    (64, "hash", "add_user", "ann", "short", "--pre-hashed-password"),
    (64, "empty", "add_vhost", ""),
    (64, "255", "add_user", "x" * 256, "x"),
    (64, "takes", "set_permissions", "guest", ".*"),
    (64, "takes", "export_definitions"),
    (64, "vhost", "delete_user", "guest", "-p", "/"),
    (64, "for add_vhost", "add_user", "ann", "x", "--tags", "administrator"),
]


@case
def commands_print_what_rabbitmqctl_does(t):
    broker = t.serve("sockets")
    for args, output in COMMANDS:
        equal((args, broker.ctl("-q", *args)), (args, output or ""))
    listed = set(re.findall(r"^  (\w+)", broker.ctl("--help"), re.MULTILINE))
    equal({next(word for word in args if word != "-s") for args, _ in COMMANDS} - listed, set())


@case
def mistakes_have_their_statuses_and_change_nothing(t):
    broker = t.serve("sockets")
    before = export_definitions(broker)
    for mistake in MISTAKES:
        fails(broker, *mistake)
    equal(export_definitions(broker), before)


@case
def vhost_option_chooses_the_queue(t):
    broker = t.serve("sockets")
    add_vhost(broker, "shop")
    default, shop = (log_in(t, broker, vhost=vhost).channel() for vhost in ("/", "shop"))
    for channel in (default, shop):
        channel.declare("q")
        channel.publish("q")
        channel.await_ready("q", 1)
    broker.ctl("purge_queue", "-p", "shop", "q")
    shop.consume("q")
    equal((default.ready("q"), shop.ready("q")), (1, 0))
    for listing in ("queues", "exchanges", "bindings", "consumers", "connections", "channels"):
        equal({row["vhost"] for row in broker.rows(f"list_{listing}", "-p", "shop", "vhost")},
              {"shop"})
    equal((broker.rows("list_consumers"), len(broker.rows("list_connections"))), ([], 2))
    broker.ctl("delete_queue", "-p", "shop", "q")
    equal((broker.rows("list_queues", "-p", "shop"), default.ready("q")), ([], 1))


@case
def password_comes_from_standard_input_without_echo(t):
    broker = t.serve("sockets")
    for text in ("two wörds", "two wörds\n", "two wörds\r\nmore\n"):
        broker.ctl("delete_user", "ann")
        equal(attempt(broker, "add_user", "ann", input=text).returncode, 0)
        broker.ctl("authenticate_user", "ann", "two wörds")
    fails(broker, 65, "password", "authenticate_user", "ann", input="two\n")
    for text in ("", "\n", "x" * 5000):
        fails(broker, 64, "standard input", "change_password", "ann", input=text)

    keyboard, terminal = pty.openpty()
    for descriptor in (keyboard, terminal):
        t.callback(os.close, descriptor)
    ctl = t.spawn(broker.client, "sh", "-c", 'exec "$@" <"$0"', os.ttyname(terminal),
                  *broker.ctl_command, "change_password", "ann")
    wait_for("the echo", lambda: termios.tcgetattr(terminal)[3] & termios.ECHO, 0)
    os.write(keyboard, b"typed\n")
    equal(ctl.popen.wait(TIMEOUT_SECONDS), 0)
    holds(termios.tcgetattr(terminal)[3] & termios.ECHO, "the echo back on", "none")
    broker.ctl("authenticate_user", "ann", "typed")


@case
def hostile_names_stay_text(t):
    broker, name = t.serve("sockets"), "a\x1b[2J\x9b\x7f\t\nb"
    queue = '{"queues": [{"name": "amq.\\u001b[2J\\u009b", "vhost": "/"}]}'
    results = [attempt(broker, *args, input=queue) for args in (
        ["add_vhost", name, "--description", name, "--tags", name], ["add_user", name, "x"],
        ["set_user_tags", name, name], ["set_permissions", "-p", name, name, "\x1b\n", "", ""],
        ["set_policy", "-p", name, name, "\x1b\n", '{"dead-letter-exchange": "\\u009b"}'],
        ["-s", "list_user_permissions", name], ["-s", "list_policies", "-p", name],
        ["-s", "list_permissions", "-p", name], ["add_user", name, "x"],
        ["-q", "import_definitions"])]
    for result in results:
        text = result.stdout + result.stderr
        holds("\\u001b" in text and text.removesuffix("\n").replace("\t", "").isprintable(),
              "one line of text", result)
    for args in (["list_users"], ["list_vhosts", "tags"], ["export_definitions", "-"]):
        text = broker.ctl(*args)
        holds("\\u009b" in text and re.sub("[\t\n]", "", text).isprintable(), "text", text)
