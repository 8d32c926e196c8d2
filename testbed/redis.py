"""Redis for tests, benchmarks and trials: it can be durable, or secured."""

import secrets
from typing import Any

import redis

from bridge.devstack import redis as devstack
from bridge.devstack.process import LOOPBACK
from testbed.certificates import Certificates


class DurableRedis(devstack.Redis):
    """Comes back from `kill` with every write."""

    def _settings(self) -> dict[str, object]:
        return super()._settings() | {"appendonly": "yes", "appendfsync": "always"}


class SecuredRedis(devstack.Redis):
    """Speaks only TLS. It demands a client certificate, and `password` or that of an ACL user."""

    def __init__(self, certificates: Certificates) -> None:
        super().__init__()
        self.password = secrets.token_hex(12)
        self._certificates = certificates

    @property
    def url(self) -> str:
        """Without credentials."""
        return f"rediss://{LOOPBACK}:{self.port}/0"

    def client(self, **options: Any) -> redis.Redis:
        credentials = {
            "password": self.password,
            "ssl": True,
            "ssl_ca_certs": str(self._certificates.ca),
            "ssl_certfile": str(self._certificates.client.certificate),
            "ssl_keyfile": str(self._certificates.client.key),
        }
        return super().client(**(credentials | options))

    def _settings(self) -> dict[str, object]:
        return super()._settings() | {
            "port": 0,
            "tls-port": self.port,
            "tls-ca-cert-file": self._certificates.ca,
            "tls-cert-file": self._certificates.server.certificate,
            "tls-key-file": self._certificates.server.key,
            "tls-auth-clients": "yes",
            "requirepass": self.password,
        }
