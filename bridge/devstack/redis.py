"""A Redis server, plain or secured."""

import secrets
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from bridge.devstack.process import LOOPBACK, Process, free_port, program
from bridge.devstack.service import Service
from testbed.certificates import Certificates


class Redis(Service):
    """Comes back empty from `kill`, or as of the last SAVE; if `durable`, with every write.

    With `certificates` it speaks only TLS, and demands a client certificate and `password`, or an ACL user's.
    """

    def __init__(self, certificates: Certificates | None = None, durable: bool = False) -> None:
        self.port = free_port()
        self.password = secrets.token_hex(12) if certificates else None
        self._certificates = certificates
        self._durable = durable
        self._process: Process | None = None

    @property
    def url(self) -> str:
        """Without credentials."""
        return f"{'rediss' if self._certificates else 'redis'}://{LOOPBACK}:{self.port}/0"

    @property
    def pids(self) -> list[int]:
        return [self._process.pid] if self._process else []

    def client(self, **options: Any) -> redis.Redis:
        """A client that may do anything and decodes replies, unless `options` say otherwise."""
        defaults: dict[str, Any] = {"decode_responses": True, "retry": Retry(NoBackoff(), 1)}
        if self._certificates:
            defaults |= {
                "password": self.password,
                "ssl": True,
                "ssl_ca_certs": str(self._certificates.ca),
                "ssl_certfile": str(self._certificates.client.certificate),
                "ssl_keyfile": str(self._certificates.client.key),
            }
        return redis.Redis(LOOPBACK, self.port, **(defaults | options))

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process = None

    def start(self) -> None:
        """Start on the same port, if it is down."""
        if self._process is None:
            arguments = [str(part) for key, value in self._settings().items() for part in (f"--{key}", value)]
            self._process = Process([program("redis-server"), *arguments], self.folder / "redis.log")
            self._process.wait_until(self._answers)

    def _open(self) -> None:
        self.start()

    def _close(self) -> None:
        self.kill()

    def _settings(self) -> dict[str, object]:
        settings: dict[str, object] = {"bind": LOOPBACK, "port": self.port, "dir": self.folder, "save": ""}
        if self._durable:
            settings |= {"appendonly": "yes", "appendfsync": "always"}
        if self._certificates:
            settings |= {
                "port": 0,
                "tls-port": self.port,
                "tls-ca-cert-file": self._certificates.ca,
                "tls-cert-file": self._certificates.server.certificate,
                "tls-key-file": self._certificates.server.key,
                "tls-auth-clients": "yes",
                "requirepass": self.password,
            }
        return settings

    def _answers(self) -> bool:
        try:
            with self.client() as client:
                return bool(client.ping())
        except redis.ConnectionError:
            return False
