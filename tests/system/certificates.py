"""Certificates for the tests and benchmarks, made on the spot by the openssl program."""

from pathlib import Path
from typing import NamedTuple

from rig import BROKER_IP, LOCAL, Rig, Word

EC_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
RSA_KEY = ("-newkey", "rsa:2048")


class Credential(NamedTuple):
    certificate: Path
    key: Path

    def options(self) -> list[Word]:
        return ["--tls-cert", self.certificate, "--tls-key", self.key]

    def locked(self, password: str) -> "Credential":
        """With an encrypted copy of its key."""
        key = self.key.with_suffix(".locked")
        LOCAL.run("openssl", "pkey", "-in", self.key, "-aes128", "-passout", f"pass:{password}",
                  "-out", key)
        return self._replace(key=key)


class Authority:
    def __init__(self, rig: Rig, name: str = "authority") -> None:
        self.rig = rig
        self.certificate, self.key = rig.scratch_path("pem"), rig.scratch_path("key")
        LOCAL.run("openssl", "req", "-x509", *EC_KEY, "-noenc", "-subj", f"/CN={name}",
                  "-keyout", self.key, "-out", self.certificate)

    def issue(self, subject: str, *extra: Word, days: int = 1,
              kind: tuple[str, ...] = EC_KEY) -> Credential:
        """With negative `days` it has expired. `extra` goes to `openssl req`."""
        made = Credential(self.rig.scratch_path("pem"), self.rig.scratch_path("key"))
        request = LOCAL.run("openssl", "req", "-new", *kind, "-noenc", "-utf8", "-subj", subject,
                            "-keyout", made.key, *extra)
        LOCAL.run("openssl", "x509", "-req", "-CA", self.certificate, "-CAkey", self.key,
                  "-days", days, "-copy_extensions", "copy", "-out", made.certificate,
                  input=request)
        return made

    def issue_to_broker(self, name: str = "broker", aliases: int = 0,
                        kind: tuple[str, ...] = EC_KEY) -> Credential:
        """For the addresses that a rig gives brokers. `aliases` make it large."""
        names = ["IP:127.0.0.1", f"IP:{BROKER_IP}"]
        names += [f"DNS:alias-{number}.example" for number in range(aliases)]
        return self.issue(f"/CN={name}", "-addext", f"subjectAltName={','.join(names)}", kind=kind)
