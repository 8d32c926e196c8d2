"""A loopback proxy before taosAdapter that strips blocks of rows from TMQ's replies, and leaves no trace.

It stands for the ways, known or not, in which TMQ leaves out rows that are stored. It reads the payload by
itself, so that a fault in the bridge's reading cannot hide in it.
"""

import random
import struct
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from websockets.exceptions import WebSocketException
from websockets.sync.client import connect
from websockets.sync.connection import Connection
from websockets.sync.server import ServerConnection, serve

from bridge.devstack.process import LOOPBACK

# The reply to `fetch_raw`: timing, request and message, then its action, and the payload's length and type.
_REPLY = struct.Struct("<24sQIH")
_FETCH_RAW = 3
_WITH_ROWS = (2, 4)


class LossyAdapter:
    """Each block is stripped with the chance `share`, which may change at any time.

    The seed and a block's bytes decide, so a block that is read again is stripped again.
    """

    def __init__(self, adapter_url: str, share: float, seed: int) -> None:
        self.share = share
        self._adapter_url = adapter_url
        self._seed = seed
        self._stripped: dict[bytes, tuple[str, int]] = {}

    def __enter__(self) -> Self:
        self._server = serve(self._relay, LOOPBACK, 0, compression=None, max_size=None, ping_interval=None)
        self.url = f"ws://{LOOPBACK}:{self._server.socket.getsockname()[1]}"
        threading.Thread(target=self._server.serve_forever, name="lossy adapter", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()

    @property
    def stripped(self) -> Counter[str]:
        """Rows by table, however often they were read. A query topic's blocks name no table."""
        rows: Counter[str] = Counter()
        for table, count in list(self._stripped.values()):
            rows[table] += count
        return rows

    def _relay(self, client: ServerConnection) -> None:
        path = client.request.path if client.request else ""
        change = self._strip if path.startswith("/rest/tmq") else bytes
        with (
            suppress(OSError, WebSocketException),
            connect(
                self._adapter_url + path,
                proxy=None,
                compression=None,
                max_size=None,
                ping_interval=None,
                close_timeout=1,
            ) as adapter,
        ):
            threading.Thread(target=_pass_on, args=(adapter, client, change), daemon=True).start()
            _pass_on(client, adapter, bytes)

    def _strip(self, frame: bytes) -> bytes:
        head, action, length, kind = _REPLY.unpack_from(frame.ljust(_REPLY.size))
        if action != _FETCH_RAW or kind not in _WITH_ROWS:
            return frame
        payload = _Payload(frame[_REPLY.size : _REPLY.size + length])
        offsets = payload.take(5)
        offsets += payload.take(int.from_bytes(offsets[1:], "little"))
        if not (count := int.from_bytes(payload.take(4), "little")):
            return frame
        flags, kept = payload.take(2), []
        for _ in range(count):
            whole, table, block = payload.block(*flags)
            identity = b"%d/%b/%b" % (self._seed, table, block)
            if random.Random(identity).random() < self.share:
                self._stripped[identity] = table.decode(), int.from_bytes(block[8:16], "big")
            else:
                kept.append(whole)
        parts = offsets, struct.pack("<i", len(kept)), flags if kept else b"", *kept, payload.rest()
        return _REPLY.pack(head, action, sum(map(len, parts)), kind) + b"".join(parts)


class _Payload:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def take(self, size: int) -> bytes:
        self._at += size
        return self._data[self._at - size : self._at]

    def rest(self) -> bytes:
        return self._data[self._at :]

    def block(self, has_name: int, has_schema: int) -> tuple[bytes, bytes, bytes]:
        """All of the next block's bytes, its table's name, and the part that has its rows."""
        start, rows = self._at, self._sized()
        if has_schema:
            columns = self._number() // 2  # Signed numbers are in zigzag form.
            self._number()  # The version.
            for _ in range(columns):
                self.take(2)  # The type and the flags.
                self._number()  # The width.
                self._number()  # The id.
                self._sized()  # The name.
        table = self._sized()[:-1] if has_name else b""
        return self._data[start : self._at], table, rows

    def _sized(self) -> bytes:
        return self.take(self._number())

    def _number(self) -> int:
        (byte,) = self.take(1)
        return byte if byte < 0x80 else byte - 0x80 + (self._number() << 7)


def _pass_on(source: Connection, sink: Connection, change: Callable[[bytes], bytes]) -> None:
    try:
        with suppress(WebSocketException):
            for message in source:
                sink.send(message if isinstance(message, str) else change(message))
    finally:
        sink.close()
