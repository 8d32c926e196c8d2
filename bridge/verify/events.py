"""What a mapping's `meta_topic` tells about deletes, drops and changes of tags."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from confluent_kafka import Message

from bridge.verify.formats import Formats
from bridge.verify.scope import Family, Span
from bridge.verify.topics import Offsets
from bridge.verify.values import UnreadableError

_ANY_STABLE = ""


@dataclass(frozen=True, slots=True)
class Removal:
    span: Span
    vgroup: int | None
    offset: int
    """In the vgroup's WAL for an event, and in the partition for a changelog's record."""
    late: bool
    partition_id: int | None = None


class Events:
    def __init__(self, prefix: bytes, formats: Formats, marks: Offsets) -> None:
        self._prefix = prefix
        self._formats = formats
        self._marks = marks
        self._removals: dict[str, list[Removal]] = defaultdict(list)
        self._retagged: set[str] = set()

    def read(self, messages: Iterable[Message]) -> None:
        for message in messages:
            headers: dict[str, Any] = dict(message.headers() or ())
            if (source := headers.get("tmq.source") or b"").startswith(self._prefix):
                topic = message.topic() or ""
                late = (message.offset() or 0) >= self._marks.get((topic, message.partition() or 0), 0)
                # An event that cannot be read excuses no row.
                with suppress(UnreadableError, LookupError, TypeError, ValueError):
                    event = self._formats.decode(topic, message.value() or b"")[1]
                    # The event is its range's last WAL entry. Before it, the range may span entries that
                    # this reading did not show, and whose rows another reading supplied.
                    self._add(event, int(source.rpartition(b"-")[2]) - 1, late)

    def removals(self, family: Family | None, table: str, ticks: int) -> list[Removal]:
        if not self._removals:
            return []
        names = {table, family.stable if family else _ANY_STABLE}
        found = (removal for name in names if name is not None for removal in self._removals.get(name, ()))
        return [removal for removal in found if removal.span.start <= ticks < removal.span.end]

    def retagged(self, family: Family | None, table: str) -> bool:
        return table in self._retagged or (family is not None and family.stable in self._retagged)

    def _add(self, event: dict[str, Any], offset: int, late: bool) -> None:
        kind, table = event["kind"], event["table"] or _ANY_STABLE
        # A table that is dropped can return with other tags.
        if kind in ("set_tag", "drop") or "tag" in (event["change"] or ""):
            self._retagged.add(table)
        # The rows that an inexact delete has left are sent again. One without a table is of dropped tables.
        if kind not in ("delete", "drop") and not (kind == "inexact_delete" and table):
            return
        first, last = event["from_time"], event["to_time"]
        span = Span(
            Span().start if first is None else int(first), Span().end if last is None else int(last) + 1
        )
        removal = Removal(span, event["vgroup"], offset, late)
        for name in {table, _ANY_STABLE if event["table_type"] == "super" else table}:
            self._removals[name].append(removal)
