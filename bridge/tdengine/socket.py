"""One WebSocket to taosAdapter, with one request in flight and a deadline on each."""

import json
import ssl
import struct
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from websockets.exceptions import InvalidStatus, WebSocketException

from bridge.config.tdengine import TDengineSettings
from bridge.errors import BridgeError, RetryError, StopError
from bridge.tdengine.errors import DisconnectedError, translate
from bridge.tdengine.websocket import WebSocket


class Socket:
    def __init__(self, settings: TDengineSettings, url: str, route: str) -> None:
        self._url = url
        self._timeout_s = settings.request_timeout_s
        self._request_id = 0
        token = settings.cloud_token()
        try:
            self._socket = WebSocket(
                url + route + (f"?token={quote(token, safe='')}" if token else ""),
                settings.tls.context() if settings.tls else None,
                min(self._timeout_s, 10),
            )
        except ssl.SSLCertVerificationError as error:
            raise StopError(
                f"TDengine at {self._url} has an untrusted certificate ({error.verify_message}). "
                "Set `tdengine.tls.ca_file`, and use the host name that the certificate has."
            ) from None
        except InvalidStatus as error:
            status = error.response.status_code
            if status in (401, 403):
                raise StopError(
                    f"TDengine at {self._url} refused the connection (HTTP {status}). "
                    "Correct `tdengine.token`."
                ) from None
            raise RetryError(f"TDengine at {self._url} answered HTTP {status}, and no WebSocket") from None
        except (OSError, WebSocketException) as error:
            raise self._unreachable(error) from None

    def next_id(self) -> int:
        self._request_id += 1
        return self._request_id

    def ask(self, action: str, timeout_s: float | None = None, **args: Any) -> dict[str, Any]:
        """The reply, whatever its code."""
        return self._json(self._request(action, args, timeout_s))

    def call(self, action: str, **args: Any) -> dict[str, Any]:
        return checked(self.ask(action, **args))

    def version(self) -> str:
        """Of taosAdapter's client library. It needs no login. Older adapters' replies have no `req_id`."""
        with suppress(ValueError, KeyError, TypeError):
            return str(json.loads(self._request("version", {}, None))["version"])
        raise self.confused()

    def fetch(self, action: str, **args: Any) -> bytes:
        return self._binary(self._request(action, args, None))

    def send_binary(self, frame: bytes, timeout_s: float | None = None) -> bytes:
        return self._binary(self._exchange(frame, timeout_s))

    def unpack(self, layout: str, frame: bytes, at: int) -> tuple[Any, ...]:
        try:
            return struct.unpack_from(layout, frame, at)
        except struct.error:
            raise self.confused() from None

    def confused(self) -> BridgeError:
        return RetryError(f"TDengine at {self._url} sent a reply that is not taosAdapter's protocol")

    def close(self) -> None:
        self._socket.close()

    def _request(self, action: str, args: dict[str, Any], timeout_s: float | None) -> str | bytes:
        return self._exchange(
            json.dumps({"action": action, "args": {"req_id": self.next_id(), **args}}), timeout_s
        )

    def _exchange(self, frame: str | bytes, timeout_s: float | None) -> str | bytes:
        try:
            return self._socket.exchange(frame, timeout_s or self._timeout_s)
        except (OSError, WebSocketException) as error:
            # A late reply would be taken for the answer to the next request.
            self.close()
            raise self._unreachable(error) from None

    def _json(self, frame: str | bytes) -> dict[str, Any]:
        with suppress(ValueError):
            reply = json.loads(frame)
            if isinstance(reply, dict) and reply.get("req_id") == self._request_id and "code" in reply:
                return reply
        raise self.confused()

    def _binary(self, frame: str | bytes) -> bytes:
        if isinstance(frame, str):
            checked(self._json(frame))
            raise self.confused()
        return frame

    def _unreachable(self, error: Exception) -> RetryError:
        # The library's own texts can quote the URL with its token.
        cause = "no reply in time" if isinstance(error, TimeoutError) else getattr(error, "strerror", None)
        kind = RetryError if isinstance(error, TimeoutError) else DisconnectedError
        return kind(f"TDengine at {self._url} is unreachable: {cause or type(error).__name__}")


def checked(reply: dict[str, Any]) -> dict[str, Any]:
    if reply["code"]:
        raise translate(reply["code"], reply.get("message", ""))
    return reply
