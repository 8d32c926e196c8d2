"""A loopback TCP proxy that adds faults and distance."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, Self, TypeVar

from bridge.devstack.process import LOOPBACK, free_port

_T = TypeVar("_T")
_CHUNK_BYTES = 1 << 20


class Proxy:
    """Forwards any number of ports; a fault applies to all of them until `heal`.

    `delay_s` is added in each direction, so a round trip grows by twice that. It may change at any time.
    """

    def __init__(self, delay_s: float = 0) -> None:
        self.delay_s = delay_s
        self._refusing = False
        self._dropping_requests = False
        self._dropping_replies = False
        self._trigger: Callable[[bytes], bool] | None = None
        self.swallowed = threading.Event()
        """Set once a reply has been dropped, which shows that the server acted on a request."""
        self._servers: list[asyncio.Server] = []
        self._connections: set[asyncio.Task[None]] = set()

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="proxy", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._call(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def forward(self, target_port: int) -> int:
        """Start forwarding to a loopback port, and return the port to connect to instead."""

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            connection = asyncio.create_task(self._relay(reader, writer, target_port))
            self._connections.add(connection)
            connection.add_done_callback(self._connections.discard)
            connection.add_done_callback(lambda _: writer.close())

        port = free_port()
        self._servers.append(self._call(asyncio.start_server(accept, LOOPBACK, port, limit=_CHUNK_BYTES)))
        return port

    def cut(self) -> None:
        """Close the open connections. New ones are served."""
        self._call(self._cut())

    def refuse(self) -> None:
        """Close the open connections, and each new one at once."""
        self._refusing = True
        self.cut()

    def go_silent(self) -> None:
        """Keep connections open, and pass nothing either way."""
        self._dropping_requests = self._dropping_replies = True

    def swallow_replies(self, after: Callable[[bytes], bool] | None = None) -> None:
        """Pass requests and drop replies: from now, or once `after` accepts a client's bytes."""
        self.swallowed.clear()
        self._trigger = after
        self._dropping_replies = after is None

    def heal(self) -> None:
        """End every fault. Open connections are closed, since their streams may have holes."""
        self._trigger = None
        self._refusing = True
        self.cut()
        self._refusing = self._dropping_requests = self._dropping_replies = False

    def _call(self, coroutine: Coroutine[Any, Any, _T]) -> _T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _cut(self) -> None:
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def _close(self) -> None:
        for server in self._servers:
            server.close()
        await self._cut()

    def _passes_request(self, data: bytes) -> bool:
        if (trigger := self._trigger) and trigger(data):
            self._dropping_replies = True
        return not self._dropping_requests

    def _passes_reply(self, _: bytes) -> bool:
        if self._dropping_replies:
            self.swallowed.set()
            return False
        return True

    async def _relay(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter, port: int) -> None:
        if self._refusing:
            return
        try:
            replies, server = await asyncio.open_connection(LOOPBACK, port, limit=_CHUNK_BYTES)
        except OSError:
            return
        try:
            await asyncio.gather(
                self._pump(lambda: self._next_request(requests, port), server, self._passes_request),
                self._pump(lambda: replies.read(_CHUNK_BYTES), client, self._passes_reply),
            )
        finally:
            server.close()

    async def _next_request(self, client: asyncio.StreamReader, port: int) -> bytes:
        """The client's next bytes for the server at `port`. None at all end the connection."""
        return await client.read(_CHUNK_BYTES)

    async def _pump(
        self,
        read: Callable[[], Awaitable[bytes]],
        sink: asyncio.StreamWriter,
        passes: Callable[[bytes], bool],
    ) -> None:
        # Reading goes on while earlier bytes wait, so the delay does not cap throughput.
        in_flight: asyncio.Queue[tuple[float, bytes] | None] = asyncio.Queue()

        async def deliver() -> None:
            with suppress(OSError):
                while chunk := await in_flight.get():
                    due, data = chunk
                    await asyncio.sleep(due - self._loop.time())
                    sink.write(data)
                    await sink.drain()
            sink.close()

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(deliver())
            with suppress(OSError):
                while data := await read():
                    if passes(data):
                        in_flight.put_nowait((self._loop.time() + self.delay_s, data))
            in_flight.put_nowait(None)
