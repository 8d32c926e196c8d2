"""SQL through the native client."""

from collections.abc import Iterator
from ctypes import byref, c_int, c_void_p, string_at
from urllib.parse import urlsplit

from bridge.config.tdengine import TDengineSettings
from bridge.errors import RetryError
from bridge.tdengine.dialect import Dialect
from bridge.tdengine.errors import translate
from bridge.tdengine.libtaos import library
from bridge.tdengine.logins import Credentials, log_in
from bridge.tdengine.sql import TIME_ZONE_OPTION, Block


class NativeSql:
    def __init__(self, settings: TDengineSettings, url: str) -> None:
        self.url = url
        self._lib = library()
        self._connection: int | None = None
        client = Dialect.of(self._lib.taos_get_client_info().decode(errors="replace"))
        self.credentials = log_in(settings, client, self._send_login)

    def _send_login(self, login: Credentials) -> None:
        lib, url = self._lib, urlsplit(self.url)
        host = str(url.hostname).encode()
        if login.token:
            self._connection = lib.taos_connect_token(host, login.token.encode(), None, url.port)
        else:
            self._connection = lib.taos_connect(
                host, login.user.encode(), login.password.encode(), None, url.port
            )
        if not self._connection:
            error = lib.error(lib.taos_errno(None))
            if isinstance(error, RetryError):
                raise RetryError(f"TDengine at {self.url} is unreachable. {error}")
            raise error

    def set_zone(self, name: str | None) -> None:
        """With None, the session has the client library's time zone again."""
        value = None if name is None else name.encode()
        if code := self._lib.taos_options_connection(self._connection, TIME_ZONE_OPTION, value):
            raise self._lib.error(code)

    def query(self, sql: str) -> list[Block]:
        return list(self.stream(sql))

    def stream(self, sql: str, timeout_s: float | None = None) -> Iterator[Block]:
        """Fetches each block when it is wanted. The library has deadlines of its own, not `timeout_s`."""
        lib = self._lib
        result = lib.taos_query(self._connection, sql.encode())
        try:
            rows, data = c_int(), c_void_p()
            code = lib.taos_errno(result)
            while not code and lib.taos_field_count(result):
                code = lib.taos_fetch_raw_block(result, byref(rows), byref(data)) or lib.taos_errno(result)
                if code or not rows.value:
                    break
                length = int.from_bytes(string_at(data, 8)[4:], "little")
                yield Block(string_at(data, length), lib.taos_result_precision(result))
            if code:
                raise translate(code, lib.taos_errstr(result).decode(errors="replace"))
        finally:
            lib.taos_free_result(result)

    def close(self) -> None:
        if self._connection:
            self._lib.taos_close(self._connection)
            self._connection = None
