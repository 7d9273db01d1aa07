"""The cluster commands without a cluster: on a lone broker, and against a mock admin socket."""

import json
import socket
import subprocess

from admin import fails
from api_client import serve_api
from checks import equal, holds
from fixture import TIMEOUT_SECONDS
from harness import case

BEGUN = {"message": "The change has begun"}
BUSY = {"error": "another change is under way", "status": 75}
HANG_UP = None


def node(name, state="current", in_sync=True, lag_bytes=0):
    return {"name": name, "address": f"{name}:5673", "client_address": "", "state": state,
            "in_sync": in_sync, "lag_bytes": lag_bytes}


def status(**changes):
    return {"fields": {
        "node": "a", "role": "primary", "primary": "a", "in_sync": ["a", "b"], "epoch": 3,
        "min_copies": 2, "copies": 2, "etcd": "ok", "too_few_copies": False, "problems": [],
        "nodes": [node("a"), node("b")], **changes}}


def run_against_mock(t, answers, *args, repeats_last=False):
    """Returns the requests other than cluster_status, and the exit status, stdout and stderr."""
    server = t.enter_context(socket.socket(socket.AF_UNIX))
    server.bind(str(t.scratch_path("sock")))
    server.listen()
    server.settimeout(0.05)
    answers, requests = list(answers), []
    command = [t.build / "wirehare-ctl", *args, "--admin-socket", server.getsockname()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          encoding="utf-8") as ctl:
        while answers and ctl.poll() is None:
            try:
                sock = server.accept()[0]
            except TimeoutError:
                continue
            with sock, sock.makefile("rb") as reader:
                requests.append(json.loads(reader.readline()))
                answer = answers[0] if repeats_last and len(answers) == 1 else answers.pop(0)
                if answer is not HANG_UP:
                    sock.sendall(json.dumps(answer).encode())
        server.close()
        output, errors = ctl.communicate(timeout=TIMEOUT_SECONDS)
    equal(len(answers), int(repeats_last))
    return ([request for request in requests if request["command"] != "cluster_status"],
            ctl.returncode, output, errors)


@case
def lone_broker_says_that_it_is_in_no_cluster(t):
    broker, api = serve_api(t)
    name = broker.status()["node"]
    equal(json.loads(broker.ctl("cluster_status", "--formatter", "json")), {
        "node": name, "role": "lone", "primary": name, "in_sync": [name], "epoch": 0,
        "min_copies": 1, "copies": 1, "etcd": None, "too_few_copies": False, "problems": [],
        "nodes": [{**node(name), "address": ""}]})
    equal(broker.ctl("cluster_status"), f"This broker, {name}, is not in a cluster.\n")
    for line in ("cluster_init", "cluster_restore", "cluster_promote --accept-loss",
                 "switchover b", "set_min_copies 1", "forget_cluster_node b"):
        fails(broker, 69, "not in a cluster", *line.split())
    for mention, line in (("--accept-loss", "cluster_promote"), ("a node", "switchover"),
                          ("no arguments", "cluster_status x"), ("1 to 7", "set_min_copies 0"),
                          ("1 to 7", "cluster_init --min-copies two"),
                          ("is for cluster_init", "status --min-copies 1"),
                          ("joins by itself", "join_cluster rabbit@b")):
        fails(broker, 64, mention, *line.split())

    equal(("cluster" in broker.status(), "cluster" in api.get("overview")), (False, False))
    equal(api.get("health/checks/cluster"), {"status": "ok"})
    api._replace(login=None).expect(401, "GET", "health/checks/ready-to-serve-clients")


@case
def status_is_a_summary_and_a_table(t):
    answer = status(nodes=[node("a"), node("second", "joining", False, 4096)],
                    problems=["etcd says \x1b[2J"])
    equal(run_against_mock(t, [answer], "cluster_status")[1:], (0, """\
This node  a (primary)
Primary    a
Epoch      3
Copies     2 (min_copies is 2)
etcd       ok

Node    State    In sync  Lag (bytes)  Address
a       current  yes                0  a:5673
second  joining  no              4096  second:5673

Problems:
* etcd says \\u001b[2J
""", ""))


def node_status(role, copies=2, **more):
    cluster = status(role=role, copies=copies)["fields"]
    return {"fields": {"node": "a", "cluster": cluster, "alarms": [], **more}}


@case
def standby_has_started_and_a_candidate_has_not(t):
    standby = node_status("standby", not_serving="it stands by", store_open=False)
    candidate = node_status("candidate", not_serving="it takes over")
    for answers, line, expected in (
            ([standby], "check_running", 0), ([standby], "check_virtual_hosts", 69),
            ([candidate], "ping", 0), ([candidate], "check_running", 69),
            ([HANG_UP, candidate, node_status("primary")], "await_startup", 0),
            ([standby], "await_online_nodes 2", 0), ([standby], "-n rabbit@a ping", 0),
            ([standby], "check_if_node_is_quorum_critical", 69),
            ([node_status("primary", copies=3)], "check_if_node_is_quorum_critical", 0),
            ([standby, node_status("standby", copies=3)], "await_online_quorum_plus_one", 0),
            ([standby], "-n b shutdown", 69), ([standby], "-n rabbit@b shutdown", 69)):
        requests, result, *_ = run_against_mock(t, answers, *line.split())
        equal((line, result, requests), (line, expected, [{"command": "status"}] * len(answers)))
    equal(run_against_mock(t, [standby], "await_online_nodes", "3", "-t", "1",
                           repeats_last=True)[1], 75)


@case
def switchover_outlasts_a_busy_broker_and_its_restart(t):
    answers = [status(), BUSY, HANG_UP, status(), HANG_UP, {"error": "the broker is stopping"},
               status(role="standby", primary=None), status(role="standby", primary="b")]
    equal(run_against_mock(t, answers, "switchover", "b"),
          (2 * [{"command": "switchover", "arguments": ["b"]}], 0, "The primary is 'b'\n", ""))


@case
def restore_waits_for_a_primary_of_a_later_epoch(t):
    answers = [status(etcd="no_record"), BEGUN, status(etcd="no_record"), status(),
               status(epoch=4, primary=None), status(epoch=4, primary="b")]
    equal(run_against_mock(t, answers, "cluster_promote", "--accept-loss", "--min-copies", "1"),
          ([{"command": "cluster_restore", "arguments": [], "min_copies": 1, "accept_loss": True}],
           0, "Restored the cluster. The primary is 'b'\n", ""))


@case
def change_without_an_outcome_says_what_is_missing(t):
    waiting = status(primary=None, problems=["it waits for 2 nodes"])
    for answers, args, expected, mention in (
            ([waiting, BEGUN, waiting], ["cluster_restore"], 69, "it waits for 2 nodes"),
            ([status(), BEGUN, HANG_UP], ["switchover", "b"], 69, "does not answer"),
            ([status(), BUSY], ["set_min_copies", "1"], 75, "another change"),
            ([waiting, BEGUN, waiting], ["cluster_init"], 0, "once a second node has joined")):
        _, code, output, errors = run_against_mock(t, answers, *args, "--timeout", "1",
                                                   repeats_last=True)
        holds(code == expected and mention in (errors if code else output), mention,
              (code, output, errors))


@case
def change_that_the_node_has_forgotten_is_asked_for_again(t):
    wiped = status(etcd="no_record", primary=None)
    requests = run_against_mock(t, [wiped, BEGUN, wiped], "cluster_restore", "--timeout", "5",
                                repeats_last=True)[0]
    holds(len(requests) > 1 and requests[0] == requests[-1], "the same request again", requests)
