"""A client for the HTTP management API, and a way to start a broker that serves it."""

import base64
import http.client
import json
from typing import NamedTuple
from urllib.parse import quote

from admin import password_of
from checks import equal, holds
from fixture import LOCAL, TIMEOUT_SECONDS, free_port

EVERYTHING = {"configure": ".*", "write": ".*", "read": ".*"}


def segment(name):
    """Escapes a name for use as one segment of a path."""
    return quote(name, safe="")


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def message(key, payload="", encoding="string", **properties):
    """The body of a request to publish."""
    return {"routing_key": key, "payload": payload, "payload_encoding": encoding,
            "properties": properties}


def fetch(count=1, mode="ack_requeue_true", **more):
    """The body of a request to get messages."""
    return {"count": count, "ackmode": mode, "encoding": "auto", **more}


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def value(self):
        return json.loads(self.body.decode()) if self.body else None


class Api(NamedTuple):
    """Paths without a leading slash are under /api. Each request has a connection of its own."""

    port: int
    login: str | None = basic("guest", "guest")
    host: object = LOCAL
    ip: str = "127.0.0.1"
    tls: object = None

    def logged_in(self, user, password):
        return self._replace(login=basic(user, password))

    def dial(self):
        if self.tls:
            connection = http.client.HTTPSConnection(self.ip, self.port, timeout=TIMEOUT_SECONDS,
                                                     context=self.tls)
        else:
            connection = http.client.HTTPConnection(self.ip, self.port, timeout=TIMEOUT_SECONDS)
        with self.host.entered():
            connection.connect()
        return connection

    def send(self, method, path, body=None, headers=None, connection=None):
        """A header whose value is None is left out."""
        headers = {"Authorization": self.login, "Content-Type": "application/json",
                   **(headers or {})}
        active = connection or self.dial()
        try:
            active.request(method, path if path.startswith("/") else f"/api/{path}",
                           json.dumps(body) if isinstance(body, dict) else body,
                           {name: value for name, value in headers.items() if value is not None})
            response = active.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            if connection is None:
                active.close()

    def expect(self, status, method, path, body=None, mention="", **options):
        reply = self.send(method, path, body, **options)
        holds(reply.status == status and mention.encode() in reply.body,
              f"{status} {mention!r} for {method} {path[:200]}", (reply.status, reply.body))
        return reply

    def get(self, path):
        return self.expect(200, "GET", path).value

    def names(self, path, key="name"):
        return [item[key] for item in self.get(path)]

    def create(self, path, body=None):
        self.expect(201, "PUT", path, body)

    def post(self, path, body):
        return self.expect(200, "POST", path, body).value

    def delete(self, path):
        """Deletes a resource, and checks that it is gone."""
        self.expect(204, "DELETE", path)
        self.expect(404, "GET", path)
        self.expect(404, "DELETE", path)

    def publish(self, vhost, *args, **properties):
        equal(self.post(f"exchanges/{vhost}/amq.default/publish", message(*args, **properties)),
              {"routed": True})

    def add_user(self, name, tags, vhost=None, pattern=".*"):
        """Creates a user, and returns a client that is logged in as that user."""
        self.create(f"users/{name}", {"password": password_of(name), "tags": tags})
        if vhost:
            self.create(f"permissions/{vhost}/{name}", dict.fromkeys(EVERYTHING, pattern))
        return self.logged_in(name, password_of(name))


def serve_api(t, *options, setup="sockets"):
    port = free_port()
    return t.serve(setup, "--http", f"127.0.0.1:{port}", *options), Api(port)
