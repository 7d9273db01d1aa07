"""Helpers that set up users, virtual hosts, policies and definitions, and expect refusals."""

import base64
import contextlib
import hashlib
import json

from checks import equal, has, holds
from client import CAPABILITIES, Closed
from fixture import LOCAL

ALL = (".*", ".*", ".*")
LOGIN_REFUSED = ("ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN. "
                 "For details see the broker logfile.")


def password_of(user):
    return "guest" if user == "guest" else f"{user}-secret"


def password_hash(algorithm, password, salt=b"\xff\0ab"):
    digest = hashlib.new(algorithm, salt + password.encode()).digest()
    return base64.b64encode(salt + digest).decode()


def add_user(broker, user, vhost="/", permissions=ALL):
    broker.ctl("add_user", user, password_of(user))
    grant(broker, user, vhost, permissions)


def grant(broker, user, vhost="/", permissions=ALL):
    broker.ctl("set_permissions", "-p", vhost, user, *permissions)


def add_vhost(broker, vhost):
    broker.ctl("add_vhost", vhost)
    grant(broker, "guest", vhost)


def set_policy(broker, name, pattern, definition, *options):
    broker.ctl("set_policy", name, pattern, json.dumps(definition), *options)


def set_operator_policy(broker, name, pattern, definition, *options):
    broker.ctl("set_operator_policy", name, pattern, json.dumps(definition), *options)


def config_options(t, *lines):
    """Writes a configuration file with these lines, and returns the options that name it."""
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


def login_error(t, broker, *args, **options):
    """Tries to log in. Returns the refusal's reply code and text, or None on success."""
    try:
        log_in(t, broker, *args, **options).end("close")
    except Closed as closed:
        return closed.close.reply_code, closed.close.reply_text
    return None


@contextlib.contextmanager
def closes(endpoint, code, text):
    """The block must make the broker close this channel or connection. A channel is reopened."""
    with contextlib.suppress(Closed):
        yield
    has(endpoint.await_close(), reply_code=code, reply_text=text)
    endpoint.accept_close()


def denied(channel, permission, kind, name, user, vhost="/"):
    return closes(channel, 403, f"ACCESS_REFUSED - {permission} access to {kind} '{name}' in vhost "
                                f"'{vhost}' refused for user '{user}'")


def publish_confirmed(channel, key, bodies, **options):
    """Publishes on a new channel of the same connection. Returns "ack" or "nack" for each body."""
    publisher = channel.connection.channel()
    publisher.call("confirm.select")
    publisher.publish_all(key, bodies, **options)
    outcomes = publisher.confirms(len(bodies))
    publisher.close()
    return outcomes


def attempt(broker, *args, **options):
    """Runs wirehare-ctl, which may fail."""
    return LOCAL.attempt(*broker.ctl_command, *args, **options)


def fails(broker, status, mention, *args, **options):
    """wirehare-ctl must exit with `status`, print nothing on stdout, and have `mention` on stderr.
    Returns its stderr."""
    result = attempt(broker, *args, **options)
    holds((result.returncode, result.stdout) == (status, "") and mention in result.stderr,
          f"status {status} and a mention of {mention}", result)
    return result.stderr


def export_definitions(broker, *options):
    return json.loads(broker.ctl("export_definitions", "-", *options))


def import_definitions(broker, document, *options):
    """The import must succeed. Returns its warnings."""
    result = attempt(broker, "import_definitions", "--formatter", "json", *options,
                     input=json.dumps(document))
    equal((result.returncode, result.stderr), (0, ""))
    return json.loads(result.stdout)["warnings"]
