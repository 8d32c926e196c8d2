"""What taosAdapter's two WebSocket routes share: the form of requests and replies."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from bridge.devstack.admin import StatementError
from bridge.devstack.simulator.account import Account, Login
from bridge.devstack.simulator.model import Model
from bridge.devstack.simulator.values import to_bytes

Args = dict[str, Any]
Answer = dict[str, Any] | bytes | None


class Endpoint(ABC):
    """The state of one socket. Like the adapter, it gives no reply to a request that it cannot read."""

    def __init__(self, model: Model, account: Account) -> None:
        self._model = model
        self._account = account
        self._login = Login(None, None, None)

    def answer(self, frame: str | bytes) -> str | bytes | None:
        if isinstance(frame, bytes):
            return self._binary(frame)
        try:
            request = json.loads(frame)
            action = request["action"]
            if action == "version":
                version = self._model.dialect.version
                return json.dumps({"code": 0, "message": "", "action": action, "version": version})
            args = request["args"]
            head = {"code": 0, "message": "", "action": action, "req_id": args.get("req_id", 0), "timing": 0}
            handler = self._actions()[action]
        except (ValueError, KeyError, TypeError, AttributeError):
            return None
        try:
            answer = handler(args)
        except StatementError as error:
            answer = {"code": error.code, "message": error.text}
        if not isinstance(answer, dict):
            return answer
        # A text frame cannot carry the bytes of a name that is not UTF-8.
        return to_bytes(json.dumps(head | answer, ensure_ascii=False)).decode(errors="replace")

    @abstractmethod
    def close(self) -> None:
        """The socket is gone."""

    @abstractmethod
    def _actions(self) -> Mapping[str, Callable[[Args], Answer]]: ...

    def _binary(self, frame: bytes) -> str | bytes | None:
        return None

    def _log_in(self, args: Args, token: str | None) -> None:
        self._model.require_running()
        self._login = Login(args.get("user"), args.get("password"), token)
        self._account.log_in(self._login, self._model.dialect)

    def _check_session(self) -> None:
        self._account.check_session(self._login, self._model.dialect)
