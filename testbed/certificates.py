"""A private certificate authority for the secured services."""

import ssl
from dataclasses import dataclass
from pathlib import Path

from bridge.devstack.process import LOOPBACK, program, run


@dataclass(frozen=True)
class Identity:
    """PEM files. `bundle` holds the key and then the certificate, as Java wants them."""

    certificate: Path
    key: Path
    bundle: Path


class Certificates:
    """Makes, in `folder`, an authority, a server identity for loopback, and a client identity."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # The system's openssl.cnf adds extensions of its own, which differ between systems.
        self._config = folder / "openssl.cnf"
        self._config.write_text("[req]\ndistinguished_name = name\n[name]\n")
        self._authority = self._create(
            "ca", ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign,cRLSign"]
        )
        self.ca = self._authority.certificate
        self.server = self.issue("server", f"subjectAltName=DNS:localhost,IP:{LOOPBACK}")
        self.client = self.issue("client")

    def issue(self, name: str, *extensions: str) -> Identity:
        """An identity whose subject is `CN=<name>`."""
        return self._create(name, ["basicConstraints=CA:FALSE", *extensions], self._authority)

    def client_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.ca)
        context.load_cert_chain(self.client.certificate, self.client.key)
        return context

    def server_context(self) -> ssl.SSLContext:
        """A context that demands a client certificate."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.ca)
        context.load_cert_chain(self.server.certificate, self.server.key)
        context.verify_mode = ssl.CERT_REQUIRED
        return context

    def _create(self, name: str, extensions: list[str], signer: Identity | None = None) -> Identity:
        identity = Identity(*(self._folder / f"{name}.{suffix}" for suffix in ("crt", "key", "pem")))
        command: list[str | Path] = [program("openssl"), "req", "-x509", "-config", self._config]
        command += ["-newkey", "rsa:2048", "-nodes", "-days", "30", "-subj", f"/CN={name}"]
        command += ["-keyout", identity.key, "-out", identity.certificate]
        for extension in ["subjectKeyIdentifier=hash", *extensions]:
            command += ["-addext", extension]
        if signer:
            command += ["-CA", signer.certificate, "-CAkey", signer.key]
            command += ["-addext", "authorityKeyIdentifier=keyid"]
        run(command, self._folder / "openssl.log")
        identity.bundle.write_bytes(identity.key.read_bytes() + identity.certificate.read_bytes())
        return identity
