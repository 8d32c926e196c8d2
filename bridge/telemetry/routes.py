"""The HTTP routes for probes, Prometheus and people."""

import errno
import json
import logging
import socket
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from prometheus_client import generate_latest

from bridge.config.services import HttpSettings
from bridge.errors import StopError
from bridge.telemetry.http_server import TEXT, Answer, HttpLimits, HttpServer
from bridge.telemetry.page.document import Page
from bridge.telemetry.page.overview import Overview

log = logging.getLogger(__name__)

_NOT_READY = ("starting", "stopped")


class Routes:
    """Listens from its making until `close`, or raises StopError.

    Thread: `status` and `stuck` are called on the HTTP server's only thread, and must not block.
    """

    def __init__(
        self,
        settings: HttpSettings,
        status: Callable[[], dict[str, Any]],
        stuck: Callable[[], list[str]],
        overview: Overview | None = None,
    ) -> None:
        self._page = Page(overview or Overview())
        self._status = status
        self._stuck = stuck
        try:
            listener = _listen(settings.host, settings.port)
        except OSError as error:
            remedy = (
                "Set another `http.port`, or 0 for any free one."
                if error.errno in (errno.EADDRINUSE, errno.EACCES)
                else "Set `http.host` to an address of this machine."
            )
            raise StopError(
                f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. {remedy}"
            ) from None
        self.port: int = listener.getsockname()[1]
        self._server = HttpServer(listener, self.answer, HttpLimits())
        log.info("Health, metrics and status are at http://%s:%d", settings.host, self.port)

    def close(self) -> None:
        self._server.close()

    def answer(self, path: str) -> Answer:
        match path:
            case "/":
                return 200, "text/html; charset=utf-8", self._page.html()
            case "/healthz":
                stuck = self._stuck()
                return (503, TEXT, f"stuck: {', '.join(stuck)}\n".encode()) if stuck else (200, TEXT, b"ok\n")
            case "/readyz":
                state = self._status()["state"]
                return 503 if state in _NOT_READY else 200, TEXT, f"{state}\n".encode()
            case "/status":
                return 200, "application/json", json.dumps(self._status()).encode()
            case "/metrics":
                return 200, "text/plain; version=0.0.4; charset=utf-8", generate_latest()
        return 404, TEXT, b"The routes are /, /healthz, /readyz, /metrics and /status.\n"


def _listen(host: str, port: int) -> socket.socket:
    # `socket.create_server` and Tornado's own binding would make `::` refuse IPv4 clients.
    with ExitStack() as on_failure:
        listener = on_failure.enter_context(socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
        listener.listen()
        on_failure.pop_all()
    return listener
