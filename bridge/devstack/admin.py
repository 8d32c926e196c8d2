"""A small client that runs write statements on a real TDengine or on the simulator."""

import json
import time
from contextlib import ExitStack
from typing import Any, Self
from urllib.parse import quote, urlsplit

from pydantic import SecretStr
from websockets.sync.client import ClientConnection, connect

from bridge.config.tdengine import TDengineSettings
from bridge.tdengine.own_topics import changes_topic, rows_topic
from bridge.tdengine.sql import identifier

_REPLY_TIMEOUT_S = 120
_BUSY = 0x03D3
# It has a consumer, or one is joining or leaving.
_TOPIC_IN_USE = {0x03EB, 0x03EF}


class StatementError(Exception):
    """The server refused a statement or the login."""

    def __init__(self, code: int, text: str) -> None:
        self.code = code & 0xFFFF
        self.text = text
        super().__init__(f"{text} (0x{self.code:04X})")


class Admin:
    """One connection, for one thread. `USE` lasts as long as it does."""

    def __init__(
        self, server: str | TDengineSettings, user: str = "root", password: str = "taosdata"
    ) -> None:
        """`server` is a URL, or settings with one address and a login of their own."""
        if isinstance(server, str):
            server = TDengineSettings(url=server, user=user, password=SecretStr(password))
        self._native: Any = None
        with ExitStack() as stack:
            if server.native:
                url = urlsplit(server.url)
                self._native = _connect_native(url.hostname, url.port or 6030, server.user, server.secret())
                stack.callback(self._native.close)
            else:
                self._socket = stack.enter_context(_connect_socket(server))
                if token := server.login_token():
                    self._call("conn", user=server.user, password="", bearer_token=token)
                else:
                    self._call("conn", user=server.user, password=server.secret())
            self._stack = stack.pop_all()

    def execute(self, sql: str) -> None:
        """A real server refuses to drop a topic while it rebalances, so that is waited out."""
        self._insist(sql, {_BUSY})

    def drop_topic(self, topic: str) -> None:
        """Waits for its consumers to leave. With FORCE, 3.3.6 would evict those of every other topic too."""
        self._insist(f"DROP TOPIC IF EXISTS {identifier(topic)}", {_BUSY, *_TOPIC_IN_USE})

    def _insist(self, sql: str, passing: set[int]) -> None:
        deadline = time.monotonic() + _REPLY_TIMEOUT_S
        while True:
            try:
                return self.execute_once(sql)
            except StatementError as error:
                if error.code not in passing or time.monotonic() > deadline:
                    raise
            time.sleep(0.2)

    def drop_topics(self, database: str, *topics: str) -> None:
        """These TMQ topics and the bridge's own two. A database that has a topic cannot be dropped."""
        for topic in (*topics, rows_topic(database).name, changes_topic(database).name):
            self.drop_topic(topic)

    def drop_database(self, database: str, *topics: str) -> None:
        self.drop_topics(database, *topics)
        self.execute(f"DROP DATABASE IF EXISTS {database}")

    def execute_once(self, sql: str) -> None:
        if self._native is not None:
            _execute_native(self._native, sql)
            return
        reply = self._call("query", sql=sql)
        if not reply["is_update"]:
            self._send("free_result", id=reply["id"])

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, action: str, **args: object) -> None:
        self._socket.send(json.dumps({"action": action, "args": {"req_id": 0, **args}}))

    def _call(self, action: str, **args: object) -> Any:
        self._send(action, **args)
        reply = json.loads(self._socket.recv(_REPLY_TIMEOUT_S))
        if reply["code"]:
            raise StatementError(reply["code"], reply["message"])
        return reply


def _connect_socket(server: TDengineSettings) -> ClientConnection:
    token = server.cloud_token()
    return connect(
        f"{server.url}/ws" + (f"?token={quote(token, safe='')}" if token else ""),
        ssl=server.tls.context() if server.tls else None,
        proxy=None,
        max_size=None,
        compression=None,
        close_timeout=1,
    )


# taospy loads libtaos on import, so only a taos:// URL may import it.
def _connect_native(host: str | None, port: int, user: str, password: str) -> Any:
    import taos

    try:
        return taos.connect(host=host, port=port, user=user, password=password)
    except taos.Error as error:
        raise StatementError(error.errno, error.msg) from None


def _execute_native(connection: Any, sql: str) -> None:
    import taos

    try:
        connection.execute(sql)
    except taos.Error as error:
        raise StatementError(error.errno, error.msg) from None
