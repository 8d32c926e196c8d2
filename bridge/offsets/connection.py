"""A Redis client whose failures are told by remedy."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.exceptions import NoPermissionError, RedisClusterException
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, Sentinel

from bridge.config.services import RedisSettings
from bridge.errors import RetryError, StopError

_TIMEOUT_S = 2
_GRANT = "Grant what `tmq-bridge check --requirements` prints"

# What a server says when `redis.mode` does not describe it.
_OTHER_MODES = {
    r"^\d+ \S+:\d+$|^MOVED|SELECT is not allowed": "is a Redis Cluster. Set `redis.mode: cluster`",
    r"hash to the same slot": "is sharded. Set `redis.mode` to `cluster`, or to `proxy` behind one address",
    r"Cluster mode is not enabled": f"does not list a cluster's slots. Correct `redis.mode`. Or: {_GRANT}",
    r"unknown command .(SENTINEL)": "is not a Sentinel. Give the Sentinels' addresses in `redis.url`",
    r"unknown command .(EVAL|SET|SMEMBERS)": "lacks a command. For a Sentinel, set `redis.mode: sentinel`",
    r"read only replica": "is a replica. Name the master in `redis.url`, or set `redis.mode: sentinel`",
}


class Connection:
    """Safe to share between threads. No failure stops a mapping: Kafka holds the checkpoints too.

    A failure ends the client. The next call makes a new one, which reads the passwords' files again, and
    asks the Sentinels or the cluster where the master is now.
    """

    def __init__(self, settings: RedisSettings) -> None:
        self.failure: RetryError | None = None
        """The error of the last call, or None if it succeeded."""
        self.is_sharded = settings.mode in ("cluster", "proxy")
        """Whether one command can reach only the keys of one hash slot."""
        self._settings = settings
        self._client: redis.Redis | redis.RedisCluster | None = None

    @contextmanager
    def client(self) -> Iterator[Any]:
        try:
            client = self._client = self._client or _connect(self._settings)
            yield client
        except (redis.RedisError, RedisClusterException, OSError, StopError) as error:
            self._client = None
            self.failure = RetryError(f"Redis at {self._settings.url} {_explain(error, self._settings)}")
            raise self.failure from None
        self.failure = None


def _connect(settings: RedisSettings) -> redis.Redis | redis.RedisCluster:
    transport = _transport(settings)
    options: dict[str, Any] = transport | {"username": settings.user, "password": settings.secret()}
    if settings.mode == "cluster":
        nodes = [ClusterNode(*address) for address in settings.addresses]  # type: ignore[no-untyped-call]
        # A shard that is down need not be one that has the bridge's keys.
        return redis.RedisCluster(startup_nodes=nodes, require_full_coverage=False, **options)
    if sentinel := settings.sentinel:
        login = {"username": sentinel.user, "password": sentinel.secret()}
        sentinels = Sentinel(settings.addresses, sentinel_kwargs=transport | login)
        master: redis.Redis = sentinels.master_for(sentinel.master_name, db=settings.database, **options)
        return master
    return redis.Redis(*settings.addresses[0], db=settings.database, **options)


def _transport(settings: RedisSettings) -> dict[str, Any]:
    options: dict[str, Any] = {
        "protocol": 2,
        "socket_timeout": _TIMEOUT_S,
        "socket_connect_timeout": _TIMEOUT_S,
        "retry": Retry(NoBackoff(), 0),
    }
    if settings.url.startswith("rediss://"):
        options |= {"ssl": True, "ssl_check_hostname": True}
    if tls := settings.tls:
        files = {"ssl_ca_certs": tls.ca_file, "ssl_certfile": tls.cert_file, "ssl_keyfile": tls.key_file}
        options |= {option: str(path) for option, path in files.items() if path}
    return options


def _explain(error: BaseException, settings: RedisSettings) -> str:
    # The cluster's client wraps what the last node that it tried has said.
    if isinstance(error, RedisClusterException) and error.__cause__:
        error = error.__cause__
    text = str(error)
    if isinstance(error, redis.AuthenticationError):
        return settings.naming_its_file("refuses the login. Correct `redis.user` and `redis.password`")
    if isinstance(error, NoPermissionError):
        return f"refuses a command ({error}). {_GRANT}"
    for pattern, explanation in _OTHER_MODES.items():
        if re.search(pattern, text):
            return explanation
    if isinstance(error, MasterNotFoundError) and settings.sentinel:
        # Its text has "<client> - error" for each Sentinel that failed. It keeps no error itself.
        if "AuthenticationError" in text or "NoPermissionError" in text:
            return "has Sentinels that refuse the login. Correct `redis.sentinel.user` and its password"
        if text.count("> - ") < len(settings.addresses):
            return (
                f"has no master {settings.sentinel.master_name!r} that is up. "
                "Wait for the failover, or correct `redis.sentinel.master_name`"
            )
        # The rest of the text describes the clients.
        text = " ".join(dict.fromkeys(re.findall(r"\w*CERTIFICATE\w*|reset|closed|Broken pipe|EOF", text)))
    if "CERTIFICATE" in text:
        return f"fails TLS ({text}). Correct `redis.tls`"
    if isinstance(error, redis.ConnectionError | redis.TimeoutError | OSError):
        # A server that wants TLS or a client certificate often just hangs up.
        if re.search("reset|closed|Broken pipe|EOF|SSL", text):
            return "is unreachable: it hangs up. If it is running, check `redis.tls` and the URL's scheme"
        return "is unreachable"
    return f"fails: {error}"
