"""wirehare-ctl against a mock admin socket, for replies and failures that a broker rarely gives."""

import json
import os
import shutil
import socket
import subprocess

from checks import equal, holds
from fixture import LOCAL, TIMEOUT_SECONDS, require_root
from harness import case

TABLE = {"columns": ["name", "arguments"],
         "rows": [{"name": "a\nb\x9b", "arguments": {"k": ["\t\x7f\x9b", 1]}}, {"name": "c"}]}
TABLE_ROWS = 'a\\nb\\u009b\t{"k":["\\t\\u007f\\u009b",1]}\nc\t\n'


def bound_socket(t):
    server = t.enter_context(socket.socket(socket.AF_UNIX))
    server.settimeout(TIMEOUT_SECONDS)
    server.bind(str(t.scratch_path("sock")))
    return server


def run_against_mock(t, answer, *args):
    """Returns the request that wirehare-ctl sent, and its status, stdout and stderr."""
    server = bound_socket(t)
    server.listen()
    command = [t.build / "wirehare-ctl", *args, "--admin-socket", server.getsockname()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          encoding="utf-8") as ctl:
        with server.accept()[0] as sock, sock.makefile("rb") as reader:
            request = json.loads(reader.readline())
            sock.sendall(answer if isinstance(answer, bytes) else json.dumps(answer).encode())
        output, errors = ctl.communicate(timeout=TIMEOUT_SECONDS)
    return request, ctl.returncode, output, errors


def command_fails(status, mention, *args):
    result = LOCAL.attempt(*args)
    holds(result.returncode == status and mention in result.stderr,
          f"status {status} and a mention of {mention}", result)


@case
def options_may_stand_anywhere(t):
    request, *outcome = run_against_mock(t, TABLE, "-q", "list_queues", "name", "-t", "90",
                                         "arguments")
    equal(request, {"command": "list_queues", "arguments": ["name", "arguments"]})
    equal(outcome, [0, "name\targuments\n" + TABLE_ROWS, ""])


@case
def headers_can_be_left_out(t):
    for option in ("-s", "--silent", "--no-table-headers"):
        equal(run_against_mock(t, TABLE, "list_queues", option)[1:], (0, TABLE_ROWS, ""))


@case
def json_holds_no_raw_control_character(t):
    output = run_against_mock(t, TABLE, "list_queues", "--formatter", "json")[2]
    equal(json.loads(output), TABLE["rows"])
    holds(output.removesuffix("\n").isprintable(), "printable text", output)


@case
def errors_from_the_broker_are_escaped(t):
    for usage, status in ((True, 64), (False, 69)):
        equal(run_against_mock(t, {"error": "no \x1b[2J", "usage": usage}, "status")[1:],
              (status, "", "wirehare-ctl: no \\u001b[2J\n"))


@case
def broken_answers_print_nothing(t):
    for answer, mention in ((b"", "hung up"), (b'{"rows":[', "hung up"), (b"AMQP", "not JSON"),
                            (b"[]", "make sense"), (b'{"rows":1}', "make sense")):
        _, status, output, errors = run_against_mock(t, answer, "status")
        holds((status, output) == (69, "") and mention in errors, mention, (status, errors))


@case
def absent_or_silent_broker_is_explained(t):
    ctl, server = [t.build / "wirehare-ctl", "status", "--admin-socket"], bound_socket(t)
    command_fails(69, "no broker listens", *ctl, t.scratch_path("sock"))
    command_fails(69, "no broker listens", *ctl, server.getsockname())
    command_fails(69, "too long", *ctl, t.scratch / ("x" * 200))
    server.listen()
    command_fails(69, "did not answer within 1 s", *ctl, server.getsockname(), "--timeout", 1)


@case
def bad_command_lines_are_explained(t):
    ctl = [t.build / "wirehare-ctl", "--admin-socket", t.scratch_path("sock")]
    command_fails(64, "no command", *ctl)
    command_fails(64, "--colour", *ctl, "status", "--colour")
    command_fails(64, "yaml", *ctl, "status", "--formatter", "yaml")
    command_fails(64, "soon", *ctl, "status", "--timeout", "soon")
    command_fails(64, "UTF-8", *ctl, "purge_queue", "\udcff")
    command_fails(64, "UTF-8", *ctl, "\udcff")


@case
def socket_of_another_user_is_refused(t):
    require_root("to become other users")
    t.scratch.chmod(0o755)
    server = bound_socket(t)
    os.chmod(server.getsockname(), 0o777)
    os.seteuid(65533)
    try:
        server.listen()  # The peer's credentials are those in force here.
    finally:
        os.seteuid(0)
    ctl = [shutil.copy(t.build / "wirehare-ctl", t.scratch), "status", "--timeout", 1,
           "--admin-socket", server.getsockname()]
    command_fails(69, "neither you nor root", "setpriv", "--reuid=65534", *ctl)
    command_fails(69, "did not answer", "setpriv", "--reuid=65533", *ctl)
    command_fails(69, "did not answer", *ctl)
