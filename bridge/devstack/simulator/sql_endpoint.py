"""taosAdapter's `/ws`."""

import json
import struct
from collections.abc import Callable, Iterator, Mapping
from itertools import count

from bridge.devstack.simulator.account import Account
from bridge.devstack.simulator.codes import Code, adapter_error
from bridge.devstack.simulator.columns import SIZED
from bridge.devstack.simulator.endpoint import Answer, Args, Endpoint
from bridge.devstack.simulator.model import Model
from bridge.devstack.simulator.sql import Connection
from bridge.devstack.simulator.zones import Zone

_FETCH = struct.Struct("<QQQH")
_QUERY, _FETCH_BLOCK = 6, 7


class SqlEndpoint(Endpoint):
    def __init__(self, model: Model, account: Account) -> None:
        super().__init__(model, account)
        self._connection: Connection | None = None
        self._results: dict[int, Iterator[bytes]] = {}
        self._ids = count(1)

    def close(self) -> None:
        self._results.clear()

    def _actions(self) -> Mapping[str, Callable[[Args], Answer]]:
        queries = dict.fromkeys(("query", "binary_query"), self._query)
        return {
            "conn": self._connect,
            "options_connection": self._set_zone,
            "free_result": self._free,
            **queries,
        }

    def _connect(self, args: Args) -> Answer:
        self._log_in(args, args.get("bearer_token"))
        connection = self._model.connection()
        if args.get("db"):
            connection.database = self._model.database(args["db"]).name
        self._connection = connection
        return {}

    def _set_zone(self, args: Args) -> Answer:
        """The time zone is the only option that the bridge sets."""
        if self._connection is None:
            raise adapter_error("server not connected")
        (option,) = args["options"]
        self._connection.zone = Zone(option["value"] or "UTC", self._model.client_has_tzdata)
        return {}

    def _query(self, args: Args) -> Answer:
        if self._connection is None:
            raise adapter_error("server not connected")
        self._check_session()
        result = self._connection.execute(args.get("sql", ""))
        columns, result_id = result.columns, 0
        if columns:
            result_id = next(self._ids)
            self._results[result_id] = result.blocks()
        return {
            "id": result_id,
            "is_update": not columns,
            "affected_rows": result.affected,
            "fields_count": len(columns),
            "fields_names": [column.name for column in columns],
            "fields_types": [int(column.type) for column in columns],
            "fields_lengths": [c.length if c.type in SIZED else c.width for c in columns],
            "fields_precisions": [column.precision for column in columns],
            "fields_scales": [column.scale for column in columns],
            "precision": result.precision,
        }

    def _free(self, args: Args) -> None:
        self._results.pop(args.get("id", 0), None)

    def _binary(self, frame: bytes) -> str | bytes | None:
        if len(frame) < _FETCH.size:
            return None
        request_id, result_id, action, _ = _FETCH.unpack_from(frame)
        if action == _QUERY:
            args = {"req_id": request_id, "sql": frame[_FETCH.size + 4 :].decode(errors="surrogateescape")}
            return self.answer(json.dumps({"action": "binary_query", "args": args}))
        if action != _FETCH_BLOCK:
            return None
        code, text = (0, b"") if result_id in self._results else (0xFFFF, b"result is nil")
        if not self._model.running:
            code, text = Code.UNREACHABLE.value[0], Code.UNREACHABLE.value[1].encode()
        block = None if code else next(self._results[result_id], None)
        head = struct.pack("<QQHQQII", 2**64 - 1, action, 1, 0, request_id, code, len(text)) + text
        head += struct.pack("<Q?", result_id, block is None)
        if block is None:
            self._results.pop(result_id, None)
            return head
        return head + struct.pack("<I", len(block)) + block
