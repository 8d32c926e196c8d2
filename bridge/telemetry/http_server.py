"""Tornado's HTTP server on a thread of its own, with limits on what clients can take of the process."""

import asyncio
import logging
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, cast

from tornado.http1connection import HTTP1ServerConnection
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPConnection, HTTPHeaders, HTTPServerRequest, ResponseStartLine
from tornado.iostream import IOStream

log = logging.getLogger(__name__)
# Tornado logs a traceback for some malformed requests, with which any client could fill the log.
logging.getLogger("tornado").setLevel(logging.CRITICAL)

TEXT = "text/plain; charset=utf-8"

Answer = tuple[int, str, bytes]
"""The status code, the content type and the body."""

_CLOSE_S = 5


@dataclass(frozen=True, slots=True)
class HttpLimits:
    header_bytes: int = 32 << 10
    """For the request line and the headers together. A body, which no route reads, has the same limit."""
    connections: int = 128
    request_s: float = 10
    """From accepting a connection until its answer is sent. A connection carries one request."""


class HttpServer:
    """Answers GET and HEAD on `listener`, which it takes over. A client that exceeds a limit is hung up on.

    Thread: one serves every connection, and calls `answer` with the path. So `answer` must not block.
    """

    def __init__(self, listener: socket.socket, answer: Callable[[str], Answer], limits: HttpLimits) -> None:
        self._answer = answer
        self._limits = limits
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=(listener,), name="http", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Frees the port and ends every connection. Call it once, from another thread."""
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join(_CLOSE_S)

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        server = _LimitedServer(self._respond, self._limits)
        listener.setblocking(False)
        server.add_socket(listener)
        await self._closing.wait()
        server.stop()
        await server.close_all_connections()

    def _respond(self, request: HTTPServerRequest) -> None:
        code, content_type, body = self._answer_to(request)
        connection = cast(HTTPConnection, request.connection)
        connection.write_headers(
            ResponseStartLine("HTTP/1.1", code, HTTPStatus(code).phrase),
            HTTPHeaders({"Content-Type": content_type, "Content-Length": str(len(body))}),
            None if request.method == "HEAD" else body,
        )
        connection.finish()

    def _answer_to(self, request: HTTPServerRequest) -> Answer:
        if request.method not in ("GET", "HEAD"):
            return 501, TEXT, b"Only GET and HEAD are answered.\n"
        try:
            return self._answer(request.path)
        except Exception:
            log.debug("An HTTP request failed", exc_info=True)
            return 500, TEXT, b"The route failed. With `log.level: debug`, the log says why.\n"


class _LimitedServer(HTTPServer):
    """Tornado limits sizes. This adds the number of connections, and one deadline for all of a request."""

    def initialize(self, respond: Callable[[HTTPServerRequest], None], limits: HttpLimits) -> None:  # type: ignore[override]
        size = limits.header_bytes
        super().initialize(respond, no_keep_alive=True, max_header_size=size, max_body_size=size)
        self._limits = limits
        # The open connections, oldest first.
        self._deadlines: dict[IOStream, asyncio.TimerHandle] = {}

    def handle_stream(self, stream: IOStream, address: tuple[Any, ...]) -> None:
        if len(self._deadlines) >= self._limits.connections:
            # The oldest gives way. If the newest were refused, a few idle clients could make the liveness
            # probe fail, and so have the bridge restarted.
            self._hang_up(next(iter(self._deadlines)))
        loop = asyncio.get_running_loop()
        self._deadlines[stream] = loop.call_later(self._limits.request_s, self._hang_up, stream)
        super().handle_stream(stream, address)

    def on_close(self, server_conn: object) -> None:
        super().on_close(server_conn)
        self._hang_up(cast(HTTP1ServerConnection, server_conn).stream)

    def _hang_up(self, stream: IOStream) -> None:
        if deadline := self._deadlines.pop(stream, None):
            deadline.cancel()
        stream.close()
