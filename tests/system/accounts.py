"""Users, virtual hosts, policies and definitions: setting them up, and the refusals to expect."""

import base64
import contextlib
import hashlib
import json

from checks import equal, has, holds
from client import CAPABILITIES, Closed
from rig import LOCAL

MULTICORE = "sockets_multicore"
ALL = (".*", ".*", ".*")
LOGIN_REFUSED = ("ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN. "
                 "For details see the broker logfile.")


def password_of(user):
    return "guest" if user == "guest" else f"{user}-secret"


def hashed(algorithm, password, salt=b"\xff\0ab"):
    digest = hashlib.new(algorithm, salt + password.encode()).digest()
    return base64.b64encode(salt + digest).decode()


def add_user(broker, user, vhost="/", rights=ALL):
    broker.ctl("add_user", user, password_of(user))
    grant(broker, user, vhost, rights)


def grant(broker, user, vhost="/", rights=ALL):
    broker.ctl("set_permissions", "-p", vhost, user, *rights)


def add_vhost(broker, vhost):
    broker.ctl("add_vhost", vhost)
    grant(broker, "guest", vhost)


def set_policy(broker, name, pattern, definition, *options):
    broker.ctl("set_policy", name, pattern, json.dumps(definition), *options)


def set_operator_policy(broker, name, pattern, definition, *options):
    broker.ctl("set_operator_policy", name, pattern, json.dumps(definition), *options)


def configured(t, *lines):
    """The options for a configuration file with these lines."""
    path = t.scratch_path("conf")
    path.write_text("".join(f"{line}\n" for line in lines))
    return "--config", path


def log_in(t, broker, user="guest", vhost="/", password=None):
    connection = t.dial(broker)
    connection.greet()
    connection.login(response=f"\0{user}\0{password_of(user) if password is None else password}",
                     client_properties={"capabilities": CAPABILITIES})
    connection.tune()
    connection.open(vhost)
    return connection


def refusal_of(t, broker, *who, **how):
    """The code and the text with which the handshake ends, or None if it succeeds."""
    try:
        log_in(t, broker, *who, **how).end("close")
    except Closed as closed:
        return closed.close.reply_code, closed.close.reply_text
    return None


@contextlib.contextmanager
def closes(endpoint, code, text):
    """The block has the broker close a channel, which is then opened again, or a connection."""
    with contextlib.suppress(Closed):
        yield
    has(endpoint.await_close(), reply_code=code, reply_text=text)
    endpoint.accept_close()


def denied(channel, right, kind, name, user, vhost="/"):
    return closes(channel, 403, f"ACCESS_REFUSED - {right} access to {kind} '{name}' in vhost "
                                f"'{vhost}' refused for user '{user}'")


def confirmed(channel, key, bodies, **options):
    """Publishes on a new channel beside this one, and returns "ack" or "nack" for each body."""
    publisher = channel.connection.channel()
    publisher.call("confirm.select")
    publisher.publish_all(key, bodies, **options)
    outcomes = publisher.confirms(len(bodies))
    publisher.close()
    return outcomes


def attempt(broker, *words, **options):
    """Runs wirehare-ctl, which may fail."""
    return LOCAL.attempt(*broker.ctl_command, *words, **options)


def fails(broker, status, culprit, *words, **options):
    """wirehare-ctl must end so, and print nothing but its complaint, which is returned."""
    result = attempt(broker, *words, **options)
    holds((result.returncode, result.stdout) == (status, "") and culprit in result.stderr,
          f"status {status} and a mention of {culprit}", result)
    return result.stderr


def exported(broker, *options):
    return json.loads(broker.ctl("export_definitions", "-", *options))


def imported(broker, document, *options):
    """Returns the warnings."""
    result = attempt(broker, "import_definitions", "--formatter", "json", *options,
                     input=json.dumps(document))
    equal((result.returncode, result.stderr), (0, ""))
    return json.loads(result.stdout)["warnings"]
