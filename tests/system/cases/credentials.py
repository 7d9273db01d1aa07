"""A key or a variable that sets a credential, or restricts TLS, is honoured or refused."""

import os
import ssl

from admin import add_user, log_in
from checks import equal, holds
from fixture import LOCAL, free_port
from harness import case
from node import start_fails
from tls_broker import TlsBroker
from certificates import Authority

SECRET = "hunter2"
ANN = {"RABBITMQ_DEFAULT_USER": "ann", "RABBITMQ_DEFAULT_PASS": SECRET,
       "RABBITMQ_DEFAULT_VHOST": "shop"}


def write(t, text):
    path = t.scratch_path("text")
    path.write_bytes(text.encode())
    return path


def is_refused(t, broker, user, password):
    connection = t.dial(broker)
    connection.greet()
    with connection.fails("ACCESS_REFUSED"):
        connection.login(response=f"\0{user}\0{password}")


@case(form=["values", "files"])
def variables_make_the_first_user_and_override_the_keys(t, form):
    variables = ANN if form == "values" else {
        f"{name}_FILE": str(write(t, f"{value}\r\n")) for name, value in ANN.items()}
    broker = t.serve("sockets", "--config", write(t, "default_pass = other"),
                     env=os.environ | variables)
    log_in(t, broker, "ann", "shop", SECRET).close()
    is_refused(t, broker, "ann", "other")
    is_refused(t, broker, "guest", "guest")
    log = broker.process.log()
    holds("overridden by RABBITMQ_DEFAULT_PASS" in log and SECRET not in log, "a warning", log)


@case
def variables_that_cannot_be_honoured_are_refused(t):
    def check(variables, *options):
        result = LOCAL.attempt(t.build / "wirehare", "--check", *options, env=os.environ | {
            f"RABBITMQ_{name}": str(value) for name, value in variables.items()})
        holds(SECRET not in result.stdout + result.stderr, "no password", result)
        return result

    for variables, mention in [
        ({"DEFAULT_USER": "ann"}, "needs a password"),
        ({"DEFAULT_PASS": ""}, "is empty"),
        ({"DEFAULT_PASS": SECRET, "DEFAULT_PASS_FILE": write(t, SECRET)}, "contradicts"),
        ({"DEFAULT_PASS_FILE": t.scratch / SECRET}, "No such file"),
        ({"DEFAULT_PASS_FILE": t.scratch}, "Is a directory"),
        ({"DEFAULT_PASS_FILE": "/dev/zero"}, "not text"),
        ({"DEFAULT_PASS_FILE": write(t, SECRET * 1000)}, "longer than"),
        ({"DEFAULT_PASS_FILE": write(t, f"{SECRET}\nmore\n")}, "control character"),
        ({"DEFAULT_VHOST": "x" * 256}, "longer than 255"),
        ({"CONFIG_FILE": "/etc/rabbitmq/rabbitmq"}, "--config"),
        ({"ADVANCED_CONFIG_FILE": "advanced.config"}, "cannot honour"),
        ({"SSL_VERIFY": "verify_peer"}, "ssl_options.verify"),
        ({"MNESIA_BASE": "/volume"}, "data_dir"),
        ({"SERVER_START_ARGS": f"-rabbit default_pass {SECRET}"}, "cannot honour"),
    ]:
        result = check(variables)
        holds(result.returncode == 2 and mention in result.stderr, f"{mention} for {variables}",
              result)
    result = check({"CONFIG_FILE": "any", "MNESIA_BASE": "/volume", "SERVER_ERL_ARGS": "+S 2"},
                   "--config", write(t, "data_dir = $(RABBITMQ_MNESIA_BASE)"))
    equal((result.returncode, result.stderr), (0, ""))


class Store:
    def __init__(self, t):
        self.t, self.directory = t, t.scratch_path("data")

    def start(self, **variables):
        return self.t.serve("sockets", "--data-dir", self.directory, env=os.environ | variables)

    def change(self, *args, **variables):
        broker = self.start(**variables)
        broker.ctl(*args)
        broker.process.stop()

    def refuses(self, user, **variables):
        stderr = start_fails(self.t, self.directory, f"lets {user} in", "change_password",
                             env=os.environ | variables)
        holds(SECRET not in stderr, "no password", stderr)


@case
def new_credentials_do_not_leave_guest_in_a_used_store(t):
    store = Store(t)
    store.start().process.stop()
    store.refuses("guest", **ANN)
    store.refuses("guest", RABBITMQ_DEFAULT_PASS=SECRET)
    store.change("add_user", "ann", SECRET)
    store.refuses("guest", **ANN)
    store.change("set_user_tags", "guest", "monitoring")
    store.refuses("guest", RABBITMQ_DEFAULT_PASS=SECRET)
    store.change("delete_user", "guest")
    broker = store.start(**ANN)
    is_refused(t, broker, "guest", "guest")
    broker.process.await_text("has no virtual host shop")


@case
def changed_setting_is_refused_and_changed_password_is_kept(t):
    store = Store(t)
    store.start(**ANN).process.stop()
    store.refuses("ann", **ANN | {"RABBITMQ_DEFAULT_PASS": "rotated"})
    store.change("change_password", "ann", "newer", **ANN)
    broker = store.start(**ANN)
    log_in(t, broker, "ann", "shop", "newer").close()
    is_refused(t, broker, "ann", SECRET)
    broker.process.await_text("does not let ann in")


@case
def only_the_listed_ciphers_are_served(t):
    server = TlsBroker(t, "sockets", "--config", write(t, """
        ssl_options.ciphers.1 = ECDHE-ECDSA-AES256-GCM-SHA384
        ssl_options.ciphers.2 = AES128-SHA"""))
    equal(server.connect().tls.cipher()[:2], ("ECDHE-ECDSA-AES256-GCM-SHA384", "TLSv1.2"))
    server = TlsBroker(t, "sockets", "--config",
                       write(t, "ssl_options.ciphers.1 = TLS_CHACHA20_POLY1305_SHA256"))
    equal(server.connect().tls.cipher()[0], "TLS_CHACHA20_POLY1305_SHA256")
    old_client = server.dial(server.context(version=ssl.TLSVersion.TLSv1_2))
    server.await_failure(old_client.tls_handshake(), "unsupported protocol")
    result = t.attempt_start("--tls-only", "--tls-listen", f"127.0.0.1:{free_port()}", "--config",
                             write(t, "ssl_options.ciphers.1 = AES128-SHA"),
                             *server.credential.options())
    holds(result.returncode == 1 and "none is served" in result.stderr, "a refusal", result)


@case(depth=[0, 1])
def chain_of_a_client_is_held_to_the_depth(t, depth):
    server = TlsBroker(t, "sockets", "--config", write(t, f"ssl_options.depth = {depth}"),
                       verify="required")
    server.connect(server.context(server.authority.issue("/CN=near")))
    middle = Authority(t)
    middle.certificate, middle.key = server.authority.issue(
        "/CN=middle", "-addext", "basicConstraints=critical,CA:TRUE")
    far = middle.issue("/CN=far")
    chain = write(t, far.certificate.read_text() + middle.certificate.read_text())
    context = server.context(far._replace(certificate=chain))
    if depth == 0:
        server.await_failure(server.dial(context).tls_handshake(), "certificate chain too long")
    else:
        server.connect(context)


@case(mechanism=["AMQPLAIN", "EXTERNAL"])
def certificate_logs_in_only_if_the_list_of_mechanisms_allows(t, mechanism):
    server = TlsBroker(t, "sockets", "--config",
                       write(t, f"auth_mechanisms.1 = PLAIN\nauth_mechanisms.2 = {mechanism}"),
                       verify="required")
    add_user(server.broker, "CN=ann")
    connection = server.dial(server.context(server.authority.issue("/CN=ann"))).tls_handshake()
    equal("EXTERNAL" in str(connection.greet().mechanisms), mechanism == "EXTERNAL")
