"""Presents a client certificate on behalf of taos-ws-py, which cannot.

The connector speaks plain WebSocket to a port on loopback. That is served by a process of its own, since the
connector keeps Python's lock while it waits for a reply. It uses asyncio, because the library's threads would
read and write one TLS socket at the same time, which now and then breaks the connection.
"""

import asyncio
import multiprocessing
import secrets
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from multiprocessing.connection import Connection as Pipe
from urllib.parse import urlencode

from websockets.asyncio.client import connect
from websockets.asyncio.connection import Connection
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import WebSocketException
from websockets.http11 import Request, Response

from bridge.config.tdengine import TDengineSettings

_LOOPBACK = "127.0.0.1"


@contextmanager
def tunnel(settings: TDengineSettings) -> Iterator[tuple[str, str]]:
    """Gives a URL and its token. Without that, no other user of this machine can borrow the certificate."""
    # A refusal has its reason here. Through the tunnel it would be only a closed connection.
    asyncio.run(_try(settings))
    context, token = multiprocessing.get_context("spawn"), secrets.token_hex(16)
    ours, theirs = context.Pipe()
    process = context.Process(target=_run, args=(settings, token, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        yield f"ws://{_LOOPBACK}:{ours.recv()}", token
    finally:
        ours.close()
        process.kill()
        process.join()


async def _try(settings: TDengineSettings) -> None:
    async with _connect(settings):
        pass


def _connect(settings: TDengineSettings) -> connect:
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


def _run(settings: TDengineSettings, token: str, parent: Pipe) -> None:
    # Ctrl-C reaches the whole process group.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    asyncio.run(_serve(settings, token, parent))


async def _serve(settings: TDengineSettings, token: str, parent: Pipe) -> None:
    """It ends by itself if the parent dies."""

    def admit(client: ServerConnection, request: Request) -> Response | None:
        if secrets.compare_digest(request.path.partition("token=")[2][: len(token)].encode(), token.encode()):
            return None
        return client.respond(HTTPStatus.UNAUTHORIZED, "")

    async def relay(client: ServerConnection) -> None:
        with suppress(OSError, WebSocketException):
            async with _connect(settings) as server:
                await asyncio.gather(_pass_on(server, client), _pass_on(client, server))

    async with serve(
        relay, _LOOPBACK, 0, process_request=admit, compression=None, max_size=None, ping_interval=None
    ) as listener:
        parent.send(next(iter(listener.sockets)).getsockname()[1])
        with suppress(EOFError):
            await asyncio.to_thread(parent.recv)


async def _pass_on(source: Connection, sink: Connection) -> None:
    with suppress(WebSocketException):
        async for message in source:
            await sink.send(message)
    await sink.close()
