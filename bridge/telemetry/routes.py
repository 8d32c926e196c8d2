"""The HTTP routes for probes, Prometheus and people."""

import errno
import json
import logging
import socket
import socketserver
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Any

from prometheus_client import generate_latest

from bridge.config.services import HttpSettings
from bridge.errors import StopError

log = logging.getLogger(__name__)

_TEXT = "text/plain; charset=utf-8"
_NOT_READY = ("starting", "stopped")


class Routes(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True

    def __init__(
        self, settings: HttpSettings, status: Callable[[], dict[str, Any]], stuck: Callable[[], list[str]]
    ) -> None:
        self._status = status
        self._stuck = stuck
        self.address_family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        try:
            super().__init__((settings.host, settings.port), _Handler)
        except OSError as error:
            remedy = (
                "Set another `http.port`, or 0 for any free one."
                if error.errno in (errno.EADDRINUSE, errno.EACCES)
                else "Set `http.host` to an address of this machine."
            )
            raise StopError(
                f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. {remedy}"
            ) from None
        threading.Thread(target=self.serve_forever, args=(3600,), name="http", daemon=True).start()
        log.info("Health, metrics and status are at http://%s:%d", settings.host, self.server_address[1])

    def close(self) -> None:
        # Shutting the socket wakes the loop, which then needs no polling.
        stopper = threading.Thread(target=self.shutdown, daemon=True)
        stopper.start()
        self.socket.shutdown(socket.SHUT_RDWR)
        stopper.join(1)
        self.socket.close()

    def answer(self, path: str) -> tuple[int, str, bytes]:
        match path:
            case "/healthz":
                stuck = self._stuck()
                return (
                    (503, _TEXT, f"stuck: {', '.join(stuck)}\n".encode()) if stuck else (200, _TEXT, b"ok\n")
                )
            case "/readyz":
                state = self._status()["state"]
                return 503 if state in _NOT_READY else 200, _TEXT, f"{state}\n".encode()
            case "/status":
                return 200, "application/json", json.dumps(self._status()).encode()
            case "/metrics":
                return 200, "text/plain; version=0.0.4; charset=utf-8", generate_latest()
        return 404, _TEXT, b"The routes are /healthz, /readyz, /metrics and /status.\n"

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("An HTTP request failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: Routes
    timeout = 10

    def do_GET(self) -> None:
        code, content_type, body = self.server.answer(self.path.partition("?")[0])
        self.send_response(code)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Probes would fill the log."""
