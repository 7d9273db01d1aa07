"""A broker with TLS, and the conformance client over TLS, with access to the raw TLS records."""

import contextlib
import shutil
import ssl

from certificates import Authority
from checks import Deadline, holds
from client import Connection
from fixture import AMQPS_PORT, SETUPS, free_port


class TlsConnection(Connection):
    """It sends nothing until `tls_handshake` or `write_raw` is called."""

    def __init__(self, address, context):
        super().__init__(address)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=address[0])
        self.is_established = self.got_close_notify = False
        self.alert = None

    def step(self):
        """Advances the TLS handshake, and returns the bytes to send next."""
        try:
            self.tls.do_handshake()
            self.is_established = True
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError as error:
            self.alert, self.at_end = error.reason, True
        return self._outgoing.read()

    def start_tls_handshake(self):
        """Returns the client's last flight unsent. In TLS 1.3 that flight ends the handshake."""
        flight = self.step()
        while not self.is_established and not self.at_end:
            self.write_raw(flight)
            holds(self.read(Deadline()), "the broker's part of the handshake", None)
            flight = self.step()
        return flight

    def tls_handshake(self):
        self.write_raw(self.start_tls_handshake())
        return self

    def encrypt(self, data):
        self.tls.write(data)
        return self._outgoing.read()

    def close_notify(self):
        with contextlib.suppress(ssl.SSLWantReadError):
            self.tls.unwrap()
        return self._outgoing.read()

    def write_raw(self, data):
        super().write(data)

    def write(self, data):
        super().write(data if self._batch is not None else self.encrypt(data))

    def _fill(self):
        decrypted = len(self.unparsed)
        super()._fill()
        self._incoming.write(self.unparsed[decrypted:])
        del self.unparsed[decrypted:]
        try:
            while self.is_established and (plain := self.tls.read(1 << 14)):
                self.unparsed += plain
            self.got_close_notify = self.is_established
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            self.got_close_notify = True
        except ssl.SSLError as error:
            self.alert, self.at_end = error.reason, True


class TlsBroker:
    """With `verify`, the broker checks clients against the CA that issued its own certificate."""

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
            connection = TlsConnection(self.address, context or self.default_context)
        self.t.callback(connection.socket.close)
        return connection

    def connect(self, context=None):
        return self.dial(context).tls_handshake().handshake()

    def channel(self, context=None):
        return self.connect(context).channel()

    def await_log(self, text):
        self.broker.process.await_text(text)

    def await_failure(self, connection, why):
        """Waits until the broker has dropped the connection, and has logged `why`."""
        host, port = connection.socket.getsockname()
        connection.await_disconnect(parse=False)
        self.await_log(f"TLS with {host}:{port} failed: {why}")
