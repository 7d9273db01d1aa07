"""A key or a variable that sets a credential, or restricts TLS, is honoured or refused."""

import os
import ssl

from accounts import add_user
from certificates import Authority
from checks import equal, holds
from harness import case
from rig import LOCAL, free_port
from secured import Secured
from stored import refusal

SECRET = "hunter2"
ANN = {"RABBITMQ_DEFAULT_USER": "ann", "RABBITMQ_DEFAULT_PASS": SECRET,
       "RABBITMQ_DEFAULT_VHOST": "shop"}


def write(t, text):
    path = t.scratch_path("text")
    path.write_bytes(text.encode())
    return path


def log_in(t, broker, user, password, vhost):
    connection = t.dial(broker)
    connection.greet()
    connection.login(response=f"\0{user}\0{password}")
    connection.tune()
    connection.open(vhost)
    connection.close()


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
    log_in(t, broker, "ann", SECRET, "shop")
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

    for variables, words in [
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
        holds(result.returncode == 2 and words in result.stderr, f"{words} for {variables}", result)
    result = check({"CONFIG_FILE": "any", "MNESIA_BASE": "/volume", "SERVER_ERL_ARGS": "+S 2"},
                   "--config", write(t, "data_dir = $(RABBITMQ_MNESIA_BASE)"))
    equal((result.returncode, result.stderr), (0, ""))


class Store:
    def __init__(self, t):
        self.t, self.directory = t, t.scratch_path("data")

    def start(self, **variables):
        return self.t.serve("sockets", "--data-dir", self.directory, env=os.environ | variables)

    def change(self, *words, **variables):
        broker = self.start(**variables)
        broker.ctl(*words)
        broker.process.stop()

    def refuses(self, user, **variables):
        said = refusal(self.t, self.directory, f"lets {user} in", "change_password",
                       env=os.environ | variables)
        holds(SECRET not in said, "no password", said)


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
def changed_setting_is_refused_and_changed_account_stands(t):
    store = Store(t)
    store.start(**ANN).process.stop()
    store.refuses("ann", **ANN | {"RABBITMQ_DEFAULT_PASS": "rotated"})
    store.change("change_password", "ann", "newer", **ANN)
    broker = store.start(**ANN)
    log_in(t, broker, "ann", "newer", "shop")
    is_refused(t, broker, "ann", SECRET)
    broker.process.await_text("does not let ann in")


@case
def only_the_listed_ciphers_are_served(t):
    site = Secured(t, "sockets", "--config", write(t, """
        ssl_options.ciphers.1 = ECDHE-ECDSA-AES256-GCM-SHA384
        ssl_options.ciphers.2 = AES128-SHA"""))
    equal(site.connect().tls.cipher()[:2], ("ECDHE-ECDSA-AES256-GCM-SHA384", "TLSv1.2"))
    site = Secured(t, "sockets", "--config",
                   write(t, "ssl_options.ciphers.1 = TLS_CHACHA20_POLY1305_SHA256"))
    equal(site.connect().tls.cipher()[0], "TLS_CHACHA20_POLY1305_SHA256")
    site.await_failure(site.dial(site.context(version=ssl.TLSVersion.TLSv1_2)).shake(),
                       "unsupported protocol")
    result = t.attempt_start("--tls-only", "--tls-listen", f"127.0.0.1:{free_port()}", "--config",
                             write(t, "ssl_options.ciphers.1 = AES128-SHA"),
                             *site.credential.options())
    holds(result.returncode == 1 and "none is served" in result.stderr, "a refusal", result)


@case(depth=[0, 1])
def chain_of_a_client_is_held_to_the_depth(t, depth):
    site = Secured(t, "sockets", "--config", write(t, f"ssl_options.depth = {depth}"),
                   verify="required")
    site.connect(site.context(site.authority.issue("/CN=near")))
    middle = Authority(t)
    middle.certificate, middle.key = site.authority.issue(
        "/CN=middle", "-addext", "basicConstraints=critical,CA:TRUE")
    far = middle.issue("/CN=far")
    chain = write(t, far.certificate.read_text() + middle.certificate.read_text())
    context = site.context(far._replace(certificate=chain))
    if depth == 0:
        site.await_failure(site.dial(context).shake(), "certificate chain too long")
    else:
        site.connect(context)


@case(mechanism=["AMQPLAIN", "EXTERNAL"])
def certificate_logs_in_only_if_the_list_of_mechanisms_allows(t, mechanism):
    site = Secured(t, "sockets", "--config",
                   write(t, f"auth_mechanisms.1 = PLAIN\nauth_mechanisms.2 = {mechanism}"),
                   verify="required")
    add_user(site.broker, "CN=ann")
    connection = site.dial(site.context(site.authority.issue("/CN=ann"))).shake()
    equal("EXTERNAL" in str(connection.greet().mechanisms), mechanism == "EXTERNAL")
