"""Apicurio Registry, in memory, through its Confluent-compatible API."""

from pathlib import Path
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient

from bridge.devstack.process import LOOPBACK, Process, free_port, is_listening, program, run
from bridge.devstack.service import Service
from testbed import maven
from testbed.certificates import Certificates

_ARCHIVE = "io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"
_STORE_PASSWORD = "devstack"


class Registry(Service):
    """Checks BACKWARD compatibility, as Confluent's does by default.

    With `certificates` it speaks only TLS, and demands a client certificate.
    """

    def __init__(self, certificates: Certificates | None = None) -> None:
        self.port = free_port()
        self._certificates = certificates
        self._process: Process | None = None

    @property
    def url(self) -> str:
        return f"{'https' if self._certificates else 'http'}://{LOOPBACK}:{self.port}/apis/ccompat/v6"

    @property
    def pids(self) -> list[int]:
        return [self._process.pid] if self._process else []

    def fetch(self) -> Path:
        """The runnable jar, downloaded on first use."""
        return next(maven.unpacked(_ARCHIVE).glob("*-runner.jar"))

    def client(self) -> SchemaRegistryClient:
        """A new client, so with nothing cached."""
        settings: dict[str, Any] = {"url": self.url, "timeout": 60}
        if self._certificates:
            settings |= {
                "ssl.ca.location": str(self._certificates.ca),
                "ssl.certificate.location": str(self._certificates.client.certificate),
                "ssl.key.location": str(self._certificates.client.key),
            }
        return SchemaRegistryClient(settings)

    def _open(self) -> None:
        runner = self.fetch()
        properties: dict[str, object] = {
            "java.io.tmpdir": self.folder,
            "java.net.preferIPv4Stack": "true",
            "quarkus.http.host": LOOPBACK,
            "quarkus.http.port": self.port,
        }
        if self._certificates:
            properties |= self._tls_properties(self._certificates)
        options = ["-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
        options += [f"-D{key}={value}" for key, value in properties.items()]
        self._process = Process([program("java"), *options, "-jar", runner], self.folder / "registry.log")
        self._process.wait_until(lambda: is_listening(self.port))
        with self.client() as client:
            client.set_compatibility(level="BACKWARD")

    def _close(self) -> None:
        if self._process:
            self._process.kill()
            self._process = None

    def _tls_properties(self, certificates: Certificates) -> dict[str, object]:
        # This Quarkus takes its own identity as PEM, but whom it trusts only as a Java key store.
        store = self.folder / "trust.p12"
        arguments = ["-importcert", "-noprompt", "-file", str(certificates.ca), "-storepass", _STORE_PASSWORD]
        run([program("keytool"), *arguments, "-keystore", store], self.folder / "keytool.log")
        return {
            "quarkus.http.insecure-requests": "disabled",
            "quarkus.http.ssl-port": self.port,
            "quarkus.http.ssl.client-auth": "required",
            "quarkus.http.ssl.certificate.file": certificates.server.certificate,
            "quarkus.http.ssl.certificate.key-file": certificates.server.key,
            "quarkus.http.ssl.certificate.trust-store-file": store,
            "quarkus.http.ssl.certificate.trust-store-password": _STORE_PASSWORD,
        }
