"""A blocking WebSocket client with deadlines.

The library's own one reads on a second thread, so each reply would wait twice for the GIL.
"""

import logging
import socket
import ssl
import time
from collections import deque
from contextlib import suppress

from websockets.client import ClientProtocol
from websockets.exceptions import WebSocketException
from websockets.frames import DATA_OPCODES, Frame, Opcode
from websockets.protocol import State
from websockets.uri import parse_uri

# The library's debug log shows frames and the URL, so the password and the token.
_SILENT = logging.Logger("websockets", logging.CRITICAL + 1)
_READ_BYTES = 1 << 18


class WebSocket:
    """Raises OSError or WebSocketException, after which it must be closed. Pings are answered in a call."""

    def __init__(self, url: str, tls: ssl.SSLContext | None, timeout_s: float) -> None:
        uri, deadline = parse_uri(url), time.monotonic() + timeout_s
        self._protocol = ClientProtocol(uri, max_size=None, logger=_SILENT)
        self._frames: deque[Frame] = deque()
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._socket = socket.create_connection((uri.host, uri.port), timeout_s)
        try:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            if uri.secure:
                context = tls or ssl.create_default_context()
                self._socket = context.wrap_socket(self._socket, server_hostname=uri.host)
            self._protocol.send_request(self._protocol.connect())
            while self._protocol.state is State.CONNECTING and not self._protocol.handshake_exc:
                self._pump(deadline)
            if self._protocol.handshake_exc:
                raise self._protocol.handshake_exc
        except BaseException:
            self._socket.close()
            raise

    def exchange(self, request: str | bytes, timeout_s: float) -> str | bytes:
        deadline = time.monotonic() + timeout_s
        if isinstance(request, str):
            self._protocol.send_text(request.encode())
        else:
            self._protocol.send_binary(request)
        frames: list[Frame] = []
        while not (frames and frames[-1].fin):
            if self._frames:
                frames.append(self._frames.popleft())
            elif self._protocol.state is State.OPEN:
                self._pump(deadline)
            else:
                raise ConnectionResetError(0, "it closed the connection")
        data = b"".join([frame.data for frame in frames])
        return data.decode(errors="replace") if frames[0].opcode is Opcode.TEXT else data

    def close(self) -> None:
        with suppress(OSError, WebSocketException):
            self._protocol.send_close(1000)
            self._flush(time.monotonic() + 0.2)
        self._socket.close()

    def _pump(self, deadline: float) -> None:
        self._flush(deadline)
        self._allow(deadline)
        if size := self._socket.recv_into(self._buffer):
            self._protocol.receive_data(self._buffer[:size])  # type: ignore[arg-type]
        else:
            self._protocol.receive_eof()
        events = self._protocol.events_received()
        self._frames.extend(e for e in events if isinstance(e, Frame) and e.opcode in DATA_OPCODES)

    def _flush(self, deadline: float) -> None:
        if data := b"".join(self._protocol.data_to_send()):
            self._allow(deadline)
            self._socket.sendall(data)

    def _allow(self, deadline: float) -> None:
        if (left_s := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._socket.settimeout(left_s)
