"""SQL over taosAdapter's `/ws`, which keeps NaN and reports a failed fetch. REST does neither."""

import struct
from collections.abc import Iterator

from bridge.config.tdengine import TDengineSettings
from bridge.errors import BridgeError
from bridge.tdengine.dialect import Dialect
from bridge.tdengine.errors import translate
from bridge.tdengine.logins import Credentials, log_in
from bridge.tdengine.socket import Socket
from bridge.tdengine.sql import TIME_ZONE_OPTION, Block

_FETCH_BLOCK = 7


class WebSocketSql:
    def __init__(self, settings: TDengineSettings, url: str) -> None:
        self.url = url
        self._socket = Socket(settings, url, "/ws")
        try:
            self.credentials = log_in(settings, Dialect.of(self._socket.version()), self._send_login)
        except BridgeError:
            self.close()
            raise

    def _send_login(self, credentials: Credentials) -> None:
        token = {"bearer_token": credentials.token} if credentials.token else {}
        self._socket.call("conn", user=credentials.user, password=credentials.password, db="", **token)

    def set_zone(self, name: str | None) -> None:
        """With None, the session has taosAdapter's time zone again."""
        self._socket.call("options_connection", options=[{"option": TIME_ZONE_OPTION, "value": name}])

    def query(self, sql: str) -> list[Block]:
        return list(self.stream(sql))

    def stream(self, sql: str, timeout_s: float | None = None) -> Iterator[Block]:
        """Fetches each block when it is wanted. `timeout_s` takes the place of `request_timeout_s`."""
        result = self._socket.call("query", sql=sql, timeout_s=timeout_s)
        while not result["is_update"] and (data := self._fetch(result["id"], timeout_s)) is not None:
            yield Block(data, result["precision"])

    def _fetch(self, result_id: int, timeout_s: float | None) -> bytes | None:
        socket = self._socket
        frame = socket.send_binary(
            struct.pack("<QQQH", socket.next_id(), result_id, _FETCH_BLOCK, 1), timeout_s
        )
        code, text_length = socket.unpack("<II", frame, 34)
        if code:
            raise translate(code, frame[42 : 42 + text_length].decode(errors="replace"))
        (finished,) = socket.unpack("<B", frame, 50 + text_length)
        if finished:
            return None
        (length,) = socket.unpack("<I", frame, 51 + text_length)
        return frame[55 + text_length : 55 + text_length + length]

    def close(self) -> None:
        self._socket.close()
