"""A broker with TLS, and the conformance client over TLS, with its records in reach."""

import contextlib
import shutil
import ssl

from certificates import Authority
from checks import Deadline, holds
from client import Connection
from rig import AMQPS_PORT, SETUPS, free_port


class SecureConnection(Connection):
    """Nothing is said until `shake`."""

    def __init__(self, address, context):
        super().__init__(address)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=address[0])
        self.is_secure = self.said_goodbye = False
        self.alert = None

    def step(self):
        """What the handshake has to send next."""
        try:
            self.tls.do_handshake()
            self.is_secure = True
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError as error:
            self.alert, self.at_end = error.reason, True
        return self._outgoing.read()

    def shake_but_for_last_flight(self):
        """In TLS 1.3 the client has the last word, which this returns."""
        flight = self.step()
        while not self.is_secure and not self.at_end:
            self.write_raw(flight)
            holds(self.read(Deadline()), "the broker's part of the handshake", None)
            flight = self.step()
        return flight

    def shake(self):
        self.write_raw(self.shake_but_for_last_flight())
        return self

    def seal(self, data):
        self.tls.write(data)
        return self._outgoing.read()

    def close_notify(self):
        with contextlib.suppress(ssl.SSLWantReadError):
            self.tls.unwrap()
        return self._outgoing.read()

    def write_raw(self, data):
        super().write(data)

    def write(self, data):
        super().write(data if self._batch is not None else self.seal(data))

    def _fill(self):
        decrypted = len(self.unparsed)
        super()._fill()
        self._incoming.write(self.unparsed[decrypted:])
        del self.unparsed[decrypted:]
        try:
            while self.is_secure and (plain := self.tls.read(1 << 14)):
                self.unparsed += plain
            self.said_goodbye = self.is_secure
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            self.said_goodbye = True
        except ssl.SSLError as error:
            self.alert, self.at_end = error.reason, True


class Secured:
    """With `verify`, the authority of its own certificate is that of its clients' too."""

    def __init__(self, t, setup, *options, verify=None, aliases=0, password=None):
        self.t, self.authority = t, Authority(t)
        self.trusted = shutil.copy(self.authority.certificate, t.scratch_path("pem"))
        self.credential = self.authority.issue_to_broker(aliases=aliases)
        if password:
            self.credential = self.credential.locked(password)
        port = AMQPS_PORT if SETUPS[setup].driver else free_port()
        options += tuple(self.credential.options())
        if not SETUPS[setup].driver:
            options += ("--tls-listen", f"127.0.0.1:{port}")
        if verify:
            options += ("--tls-verify", verify, "--tls-ca", self.trusted)
        self.broker = t.serve(setup, *options)
        self.address = (self.broker.address[0], port)
        self.default_context = self.context()

    def context(self, credential=None, version=None):
        context = ssl.create_default_context(cafile=self.authority.certificate)
        if credential:
            context.load_cert_chain(*credential)
        if version:
            context.minimum_version = context.maximum_version = version
        return context

    def dial(self, context=None):
        with self.broker.client.entered():
            connection = SecureConnection(self.address, context or self.default_context)
        self.t.callback(connection.socket.close)
        return connection

    def connect(self, context=None):
        return self.dial(context).shake().handshake()

    def channel(self, context=None):
        return self.connect(context).channel()

    def await_log(self, text):
        self.broker.process.await_text(text)

    def await_failure(self, connection, why):
        """The broker drops it, and tells the operator why."""
        host, port = connection.socket.getsockname()
        connection.await_disconnect(parse=False)
        self.await_log(f"TLS with {host}:{port} failed: {why}")
