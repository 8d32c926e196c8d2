"""Presents a client certificate on behalf of taos-ws-py, which cannot.

The connector speaks plain WebSocket to a port on loopback. That is served by a process of its own, since the
connector keeps Python's lock while it waits for a reply.
"""

import multiprocessing
import secrets
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from multiprocessing.connection import Connection as Pipe
from urllib.parse import urlencode

from websockets.exceptions import WebSocketException
from websockets.http11 import Request, Response
from websockets.sync.client import ClientConnection, connect
from websockets.sync.connection import Connection
from websockets.sync.server import ServerConnection, serve

from bridge.config.tdengine import TDengineSettings

_LOOPBACK = "127.0.0.1"


@contextmanager
def tunnel(settings: TDengineSettings) -> Iterator[tuple[str, str]]:
    """Gives a URL and its token. Without that, no other user of this machine can borrow the certificate."""
    # A refusal has its reason here. Through the tunnel it would be only a closed connection.
    with _connect(settings):
        pass
    context, token = multiprocessing.get_context("spawn"), secrets.token_hex(16)
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(settings, token, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        yield f"ws://{_LOOPBACK}:{ours.recv()}", token
    finally:
        ours.close()
        process.kill()
        process.join()


def _connect(settings: TDengineSettings) -> ClientConnection:
    token = settings.cloud_token()
    return connect(
        f"{settings.url.rstrip('/')}/ws" + (f"?{urlencode({'token': token})}" if token else ""),
        ssl=settings.tls.context() if settings.tls else None,
        open_timeout=settings.request_timeout_s,
        close_timeout=1,
        proxy=None,
        compression=None,
        max_size=None,
        ping_interval=None,
    )


def _serve(settings: TDengineSettings, token: str, parent: Pipe) -> None:
    """It ends by itself if the parent dies."""

    def admit(client: ServerConnection, request: Request) -> Response | None:
        if secrets.compare_digest(request.path.partition("token=")[2][: len(token)].encode(), token.encode()):
            return None
        return client.respond(HTTPStatus.UNAUTHORIZED, "")

    def relay(client: ServerConnection) -> None:
        with suppress(OSError, WebSocketException), _connect(settings) as server:
            threading.Thread(target=_pass_on, args=(server, client), daemon=True).start()
            _pass_on(client, server)

    # Ctrl-C reaches the whole process group.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    listener = serve(
        relay, _LOOPBACK, 0, process_request=admit, compression=None, max_size=None, ping_interval=None
    )
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    parent.send(listener.socket.getsockname()[1])
    with suppress(EOFError):
        parent.recv()
    listener.shutdown()


def _pass_on(source: Connection, sink: Connection) -> None:
    with suppress(WebSocketException):
        for message in source:
            sink.send(message)
    sink.close()
