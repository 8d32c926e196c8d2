"""A loopback WebSocket server in front of a model."""

import logging
import socket
import ssl
import threading
from contextlib import suppress
from http import HTTPStatus
from typing import Self
from urllib.parse import parse_qs, urlsplit

from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.sync.server import Server, ServerConnection, serve

from bridge.devstack.process import LOOPBACK, free_port
from bridge.devstack.simulator.account import Account
from bridge.devstack.simulator.model import Model
from bridge.devstack.simulator.sql_endpoint import SqlEndpoint
from bridge.devstack.simulator.tmq_endpoint import TmqEndpoint

_ROUTES: dict[str, type[SqlEndpoint | TmqEndpoint]] = {"/ws": SqlEndpoint, "/rest/tmq": TmqEndpoint}
# The library would log frames, so passwords, into the output that tests search for them.
_SILENT = logging.Logger("simulator", logging.CRITICAL + 1)
_log = logging.getLogger(__name__)


class Simulator:
    """Serves inside a `with` block. `stop` and `start` act like the adapter's: the model keeps its data."""

    def __init__(
        self,
        model: Model | None = None,
        *,
        tls: ssl.SSLContext | None = None,
        user: str = "root",
        password: str = "taosdata",
        token: str | None = None,
        port: int | None = None,
    ) -> None:
        self.model = model or Model()
        self.account = Account(user, password)
        self.token = token
        """TDengine Cloud's, which is part of the URL."""
        self.port = port or free_port()
        self.url = f"{'wss' if tls else 'ws'}://{LOOPBACK}:{self.port}"
        self._tls = tls
        self._running: tuple[Server, threading.Thread] | None = None
        self._handlers: dict[ServerConnection, threading.Thread] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def statements(self) -> list[str]:
        with self.model.locked():
            return list(self.model.statements)

    def start(self) -> None:
        with self._lock:
            if self._running:
                return
            server = serve(
                self._handle,
                LOOPBACK,
                self.port,
                ssl=self._tls,
                process_request=self._admit,
                compression=None,
                max_size=None,
                ping_interval=None,
                close_timeout=0.2,
                logger=_SILENT,
            )
            thread = threading.Thread(target=_accept, args=(server,), name="simulator", daemon=True)
            self._running = server, thread
            thread.start()

    def stop(self) -> None:
        with self._lock:
            running, self._running = self._running, None
        if running:
            self.disconnect()
            running[0].shutdown()
            running[1].join()

    def disconnect(self) -> None:
        """Cuts every socket with no close frame, and waits until their consumers have left."""
        with self._lock:
            handlers = dict(self._handlers)
        for connection in handlers:
            with suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)
        for thread in handlers.values():
            thread.join()

    def _admit(self, connection: ServerConnection, request: Request) -> Response | None:
        url = urlsplit(request.path)
        if url.path not in _ROUTES:
            return connection.respond(HTTPStatus.NOT_FOUND, "404 page not found")
        if self.token is not None and parse_qs(url.query).get("token") != [self.token]:
            return connection.respond(HTTPStatus.UNAUTHORIZED, "invalid token")
        return None

    def _handle(self, connection: ServerConnection) -> None:
        with self._lock:
            if not self._running or connection.request is None:
                return
            self._handlers[connection] = threading.current_thread()
        endpoint = _ROUTES[urlsplit(connection.request.path).path](self.model, self.account)
        try:
            for frame in connection:
                if (reply := endpoint.answer(frame)) is not None:
                    connection.send(reply)
        except ConnectionClosed:
            pass
        except Exception:
            _log.exception("The simulator failed on a request")
        finally:
            endpoint.close()
            with self._lock:
                del self._handlers[connection]


def _accept(server: Server) -> None:
    # A stop straight after the start closes the socket before the loop has looked at it.
    with suppress(OSError, ValueError):
        server.serve_forever()
