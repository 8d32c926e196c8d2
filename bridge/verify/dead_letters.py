"""Reads which rows the bridge has set aside."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from confluent_kafka import Message

from bridge.config.mapping import MappingSettings
from bridge.verify import values
from bridge.verify.row_loader import Converter
from bridge.verify.row_store import RowStore
from bridge.verify.scope import Column, Scope, Span

_ESCAPED_BYTES = re.compile(r"(?:\\x[89a-f][0-9a-f])+")


class DeadLetters:
    def __init__(
        self, prefix: bytes, mapping: MappingSettings, scope: Scope, span: Span, store: RowStore
    ) -> None:
        self.gaps = 0
        self._prefix = prefix
        self._mapping = mapping
        self._span = span
        self._store = store
        self._families = {None if scope.kind == "query" else f.name: f for f in scope.families}
        self._parts: dict[bytes | None, list[bytes]] = defaultdict(list)

    def read(self, messages: Iterable[Message]) -> None:
        for message in messages:
            headers: dict[str, Any] = dict(message.headers() or ())
            if not (headers.get("tmq.source") or b"").startswith(self._prefix):
                continue
            self._parts[message.key()].append(message.value() or b"")
            part, _, parts = (headers.get("tmq.part") or b"1/1").partition(b"/")
            if part == parts:
                # A letter that cannot be read excuses no row.
                with suppress(ValueError, LookupError, TypeError):
                    self._add(json.loads(b"".join(self._parts.pop(message.key()))))

    def _add(self, letter: dict[str, Any]) -> None:
        if letter["kind"] == "gap":
            self.gaps += 1
        # The audit's report of surplus records excuses nothing: those rows are judged like any other.
        if letter["kind"] in ("gap", "surplus"):
            return
        family = self._families[letter["stable"]]
        cells = {cell["name"]: cell for cell in reversed(letter["columns"])}
        table = _table_name(letter["table"]) if letter["table"] else cells["tbname"]["value"]
        if not self._mapping.tables.allows(table):
            return
        ticks = int(cells[family.time.name]["value"])
        if letter["topic"] == family.topic_of(table) and self._span.start <= ticks < self._span.end:
            key = family.key and self._key(family.key, cells[family.key.name])
            self._store.add_dead_letter(self._store.table_id(family, table), ticks, key)

    def _key(self, column: Column, cell: dict[str, Any]) -> Any:
        """A composite key is an integer or a VARCHAR."""
        if column.type != "VARCHAR":
            return int(cell["value"])
        data = base64.b64decode(cell["base64"]) if "base64" in cell else cell["value"].encode()
        return Converter([values.from_sql(column, self._mapping)])([data])[0]


def _table_name(shown: str) -> str:
    """Spells a name as a query does. A letter escapes the bytes of a name that are not UTF-8."""
    return _ESCAPED_BYTES.sub(
        lambda run: bytes.fromhex(run[0].replace("\\x", "")).decode(errors="replace"), shown
    )
