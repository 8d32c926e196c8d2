"""A Redis client whose failures are told by remedy."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from bridge.config.services import RedisSettings
from bridge.errors import RetryError, StopError

_TIMEOUT_S = 2


class Connection:
    """Safe to share between threads. No failure stops a mapping: Kafka holds the checkpoints too."""

    def __init__(self, settings: RedisSettings) -> None:
        self.failure: RetryError | None = None
        """The error of the last call, or None if it succeeded."""
        self._settings = settings
        self._client: redis.Redis | None = None

    @contextmanager
    def client(self) -> Iterator[Any]:
        try:
            client = self._client = self._client or self._connect()
            yield client
        except (redis.RedisError, OSError, StopError) as error:
            # Drop the client, so that the next call reads the password's file again. It may have changed.
            self._client = None
            self.failure = RetryError(f"Redis at {self._settings.url} {_explain(error)}")
            raise self.failure from None
        self.failure = None

    def _connect(self) -> redis.Redis:
        settings = self._settings
        options: dict[str, Any] = {}
        if settings.url.startswith("rediss://"):
            options["ssl_check_hostname"] = True
        if tls := settings.tls:
            files = {"ssl_ca_certs": tls.ca_file, "ssl_certfile": tls.cert_file, "ssl_keyfile": tls.key_file}
            options |= {option: str(path) for option, path in files.items() if path}
        return redis.Redis.from_url(
            settings.url,
            username=settings.user,
            password=settings.secret(),
            protocol=2,
            socket_timeout=_TIMEOUT_S,
            socket_connect_timeout=_TIMEOUT_S,
            retry=Retry(NoBackoff(), 0),
            **options,
        )


def _explain(error: Exception) -> str:
    if isinstance(error, redis.AuthenticationError):
        return "refuses the login. Correct `redis.user` and `redis.password`"
    if isinstance(error, redis.exceptions.NoPermissionError):
        return f"refuses a command ({error}). Grant what `tmq-bridge check --requirements` prints"
    if "CERTIFICATE" in str(error):
        return f"fails TLS ({error}). Correct `redis.tls`"
    if isinstance(error, redis.ConnectionError | redis.TimeoutError | OSError):
        # A server that wants TLS or a client certificate often just hangs up.
        if re.search("reset|closed|Broken pipe|EOF|SSL", str(error)):
            return "is unreachable: it hangs up. If it is running, check `redis.tls` and the URL's scheme"
        return "is unreachable"
    return f"fails: {error}"
