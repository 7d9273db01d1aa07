"""drivers/etcd against a real etcd, through tests/system/etcd_contract.c."""

import http.server
import json
import os
import socket
import subprocess
import threading
import time

from certificates import Authority
from checks import equal, holds
from etcd import LOOPBACK, Etcd
from fixture import LOCAL, MIB, TIMEOUT_SECONDS, wait_for
from harness import case

READ, SWAP, HOLD = range(3)
RECORD, ALIVE = "wirehare/test/record", "wirehare/test/alive"
RECORD_BYTES_MAX = 3583
PASSWORD = 'pass "wörd" \\ '
QUICK = ("--heartbeat-interval", 20, "--election-timeout", 200)


def command(t, endpoints, **settings):
    settings = {"endpoints": endpoints, "cluster_name": "test", "node_name": "a"} | settings
    return [t.build / "tests/system/etcd-contract", json.dumps(settings, default=str)]


def file_with(t, content):
    path = t.scratch_path("txt")
    path.write_bytes(content)
    return path


def bound_socket(t):
    """It refuses connections until it listens. Returns it with its URL."""
    bound = t.enter_context(socket.socket())
    bound.bind(("127.0.0.1", 0))
    return bound, "http://{}:{}".format(*bound.getsockname())


class Driver:
    def __init__(self, t, endpoints, env=None, **settings):
        self.popen = subprocess.Popen(command(t, endpoints, **settings), text=True, env=env,
                                      stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        t.callback(self.popen.kill)
        t.callback(self.stop)

    def stop(self):
        self.popen.stdin.close()
        equal(self.popen.wait(TIMEOUT_SECONDS), 0)

    def submit(self, op, expected="", desired="", **more):
        print(json.dumps({"op": op, "expected": expected, "desired": desired} | more),
              file=self.popen.stdin, flush=True)

    def attempt(self, *request):
        """Returns the record and whether `alive` exists, or the text of an error."""
        self.submit(*request)
        return json.loads(self.popen.stdout.readline())

    def ask(self, *request):
        """Repeats a request that timed out, as any may on a busy machine."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            answer = self.attempt(*request)
            is_late = "no answer within" in answer or "too slowly" in answer
            if not (is_late or "lease not found" in answer) or time.monotonic() > deadline:
                return answer

    def fails(self, *words):
        answer = self.ask(READ)
        holds(isinstance(answer, str) and any(word in answer for word in words),
              f"an error with one of {words}", answer)
        return answer


@case
def swap_compares_the_whole_record(t):
    etcd = Etcd(t, options=QUICK)
    driver = Driver(t, etcd.endpoints)
    longest = "é" + "x" * (RECORD_BYTES_MAX - 2)
    equal(driver.ask(READ), ["", False])
    equal(driver.ask(SWAP, "absent", "lost"), ["", False])
    equal(driver.ask(SWAP, "", "one\n"), ["one\n", False])
    equal(driver.ask(SWAP, "", "lost"), ["one\n", False])
    equal(driver.ask(SWAP, "one", "lost"), ["one\n", False])
    equal(driver.ask(SWAP, "one\n", longest), [longest, False])
    equal(etcd.get(RECORD), longest)
    equal(Driver(t, etcd.endpoints, cluster_name="other").ask(READ), ["", False])
    equal(driver.ask(SWAP, longest, ""), ["", False])

    for value, fault in ((longest + "x", "too long"), (longest * 2, "too long"),
                         (longest * 100, "too long"), ("a\0b", "zero byte")):
        etcd.ctl("put", RECORD, input=value)
        driver.fails(fault)
    etcd.ctl("put", RECORD, "")
    driver.fails("is empty")


@case
def hold_keeps_the_key_only_while_the_record_is_as_expected(t):
    etcd = Etcd(t, options=QUICK)
    a, b = Driver(t, etcd.endpoints), Driver(t, etcd.endpoints, node_name="b")
    a.ask(SWAP, "", "a leads")
    equal(b.ask(HOLD, "b leads"), ["a leads", False])

    def holds_without_revisions():
        """Outlasts the lease. A stall of the machine lets that lapse, and so costs a retry."""
        equal(a.ask(HOLD, "a leads"), ["a leads", True])
        revision, end = etcd.revision(), time.monotonic() + 3
        while time.monotonic() < end:
            equal(a.ask(HOLD, "a leads"), ["a leads", True])
            time.sleep(0.1)
        return etcd.revision() == revision

    wait_for("steady holds make no revision", holds_without_revisions)
    b.ask(SWAP, "a leads", "b leads")
    wait_for("a's lease lapses", lambda: a.ask(HOLD, "a leads"), ["b leads", False])
    for driver, name in ((a, "a"), (b, "b"), (a, "a")):
        wait_for("the holder", lambda: (driver.ask(HOLD, "b leads"), etcd.get(ALIVE)),
                 (["b leads", True], name))
    etcd.ctl("del", ALIVE)
    equal(a.ask(HOLD, "b leads"), ["b leads", True])


@case
def etcd_may_be_down_restarted_or_wiped(t):
    etcd = Etcd(t, options=QUICK)
    driver = Driver(t, etcd.endpoints)
    driver.ask(SWAP, "", "one")
    equal(driver.ask(HOLD, "one"), ["one", True])
    etcd.stop()
    driver.fails(f"{etcd.endpoints}: Connection refused")
    etcd.start()
    equal(driver.ask(HOLD, "one"), ["one", True])
    etcd.wipe()
    equal(driver.ask(HOLD, "one"), ["", False])
    equal(driver.ask(SWAP, "one", "two"), ["", False])
    driver.ask(SWAP, "", "anew")
    equal(driver.ask(HOLD, "anew"), ["anew", True])


@case
def one_member_of_three_may_die_and_a_lone_one_gives_no_answer(t):
    etcd = Etcd(t, [LOOPBACK] * 3)
    driver = Driver(t, etcd.endpoints)
    equal(driver.ask(SWAP, "", "one"), ["one", False])
    etcd.members[0].kill()
    wait_for("a hold", lambda: driver.attempt(HOLD, "one"), ["one", True])
    etcd.members[1].kill()
    answer = driver.attempt(READ)
    holds(isinstance(answer, str), "an error", answer)


@case
def dead_endpoints_and_proxies_are_passed_over(t):
    etcd = Etcd(t, options=QUICK)
    (_, refusing), (silent, silent_url) = bound_socket(t), bound_socket(t)
    silent.listen()
    driver = Driver(t, f"{refusing}, {silent_url},{etcd.endpoints}/",
                    env=os.environ | {"http_proxy": refusing, "no_proxy": "", "NO_PROXY": ""})
    for _ in range(20):
        equal(driver.ask(READ), ["", False])
    silent.setblocking(False)
    attempts = 0
    try:
        while True:
            silent.accept()[0].close()
            attempts += 1
    except BlockingIOError:
        holds(0 < attempts < 10, "the endpoint that answered to be kept", attempts)


@case
def stop_abandons_a_call(t):
    """Had the request gone on, it would have reached the second endpoint."""
    (first, first_url), (second, second_url) = bound_socket(t), bound_socket(t)
    first.listen()
    first.settimeout(TIMEOUT_SECONDS)
    second.listen()
    second.setblocking(False)

    def is_abandoned():
        driver = Driver(t, f"{first_url},{second_url}")
        driver.submit(READ, abandon=True)
        with first.accept()[0]:
            driver.stop()
        try:
            second.accept()[0].close()
        except BlockingIOError:
            return True
        return False

    wait_for("a stop within a call", is_abandoned)


@case
def a_server_that_is_not_etcd_is_not_believed(t):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            request = self.rfile.read(int(self.headers["Content-Length"]))
            body = request if reply is None else reply
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.request.send(body)

        def log_message(self, *_):
            pass

    server = t.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    t.callback(server.shutdown)
    url = "http://{}:{}".format(*server.server_address)
    driver = Driver(t, url)
    for status, reply, error in ((200, b"{}", "not an answer of etcd"),
                                 (200, b'{"header": {}}', "lacks the keys"),
                                 (200, b" " * (MIB // 8), "too long"),
                                 (307, b"\x1b[2J\xff", "HTTP status 307: ?[2J?")):
        driver.fails(error)
    status, reply = 400, None
    error = Driver(t, url, user="u", password_file=file_with(t, b"hunter2")).fails("login failed")
    holds("hunter2" not in error, "no password", error)


@case
def tls_needs_the_right_authority_and_certificate(t):
    authority, other = Authority(t), Authority(t, "other")
    etcd = Etcd(t, authority=authority, options=QUICK)

    def driver(trusted, credential, **settings):
        if credential:
            settings |= {"certificate_file": credential.certificate, "key_file": credential.key}
        return Driver(t, etcd.endpoints, ca_file=trusted.certificate, **settings)

    named, unnamed = authority.issue("/CN=node"), authority.issue("/O=wirehare")
    equal(driver(authority, named).ask(HOLD), ["", True])
    driver(other, named).fails("SSL certificate problem")
    driver(authority, None).fails("certificate")
    driver(authority, other.issue("/CN=node")).fails("certificate")
    Driver(t, etcd.endpoints.replace("https", "http")).fails("https", "HTTPS")

    etcd.require_user("node", "secret", "wirehare/test/")
    login = {"user": "node", "password_file": file_with(t, b"secret")}
    equal(driver(authority, unnamed, **login).ask(HOLD), ["", True])
    driver(authority, named, **login).fails("common name")


@case
def users_log_in_again_as_needed(t):
    etcd = Etcd(t, options=(*QUICK, "--auth-token-ttl", 1))
    login = {"user": "node", "password_file": file_with(t, f"\ufeff{PASSWORD}\r\n".encode())}
    driver = Driver(t, etcd.endpoints, **login)
    equal(driver.ask(SWAP, "", "one"), ["one", False])
    etcd.require_user("node", PASSWORD, "wirehare/test/")
    equal(driver.ask(HOLD, "one"), ["one", True])

    Driver(t, etcd.endpoints).fails("requires a user and a password")
    Driver(t, etcd.endpoints, cluster_name="other", **login).fails("prefix wirehare/other/")
    wrong = Driver(t, etcd.endpoints, user="node", password_file=file_with(t, b"hunter2\n"))
    error = wrong.fails("refuses the user 'node' or its password")
    holds("hunter2" not in error, "no password", error)

    def outlives_its_token():
        time.sleep(2.2)  # Each use prolongs a token.
        equal(driver.ask(HOLD, "one"), ["one", True])
        return "invalid auth token" in etcd.members[0].process.log()

    wait_for("an expired token", outlives_its_token)
    etcd.restart()
    equal(driver.ask(HOLD, "one"), ["one", True])
    etcd.wipe()
    equal(driver.ask(READ), ["", False])


@case
def mistaken_settings_are_refused_at_start(t):
    def refused(error, endpoints="https://127.0.0.1:1", **settings):
        result = LOCAL.attempt(*command(t, endpoints, **settings), input="")
        holds(result.returncode == 1 and error in result.stderr and "hunter2" not in result.stderr,
              f"a refusal with {error!r}", result)

    for endpoints in ("", "127.0.0.1:1", "ftp://127.0.0.1:1", "http://", "http://127.0.0.1:1,",
                      "http://127.0.0.1:99999", "http://127.0.0.1:1/v3", "http://a b:1",
                      "http://[::1:1", "http://" + "x" * 300):
        refused("must be http://HOST:PORT", endpoints)
    refused("cannot have a user", "http://root:hunter2@127.0.0.1:1")
    refused("over 16", ",".join(["http://127.0.0.1:1"] * 17))
    refused("no slash", cluster_name="a/b")

    refused("must be given together", user="node")
    refused("No such file", user="node", password_file=t.scratch_path("absent"))
    for content, error in ((b"\n", "one line"), (b"hunter2\nmore", "one line"),
                           ("hunter2".encode("utf-16"), "UTF-8"), (b"x" * 2000, "has over")):
        refused(error, user="node", password_file=file_with(t, content))

    authority = Authority(t)
    certificate, key = credential = authority.issue("/O=wirehare")
    refused("Is a directory", ca_file=t.scratch)
    refused("has no certificate", ca_file=key)
    refused("write https://", "http://127.0.0.1:1", ca_file=authority.certificate)
    refused("needs its certificate", key_file=key)
    refused("has no private key", certificate_file=certificate)
    refused("passphrase", certificate_file=certificate, key_file=credential.locked("hunter2").key)
    refused("does not belong", certificate_file=certificate, key_file=authority.key)
