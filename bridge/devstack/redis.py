"""A Redis server on loopback."""

from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from bridge.devstack.process import LOOPBACK, Process, free_port, program
from bridge.devstack.service import Service


class Redis(Service):
    """Comes back from `kill` empty, or as of the last SAVE."""

    def __init__(self) -> None:
        self.port = free_port()
        self._process: Process | None = None

    @property
    def url(self) -> str:
        return f"redis://{LOOPBACK}:{self.port}/0"

    @property
    def pids(self) -> list[int]:
        return [self._process.pid] if self._process else []

    def client(self, **options: Any) -> redis.Redis:
        """A client that may do anything and decodes replies, unless `options` say otherwise."""
        defaults: dict[str, Any] = {"decode_responses": True, "retry": Retry(NoBackoff(), 1)}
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
        return {"bind": LOOPBACK, "port": self.port, "dir": self.folder, "save": ""}

    def _answers(self) -> bool:
        try:
            with self.client() as client:
                return bool(client.ping())
        except redis.ConnectionError:
            return False
