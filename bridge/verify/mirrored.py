"""Reads a mapping's records into the row store."""

from collections.abc import Callable, Iterable
from typing import Any

from confluent_kafka import Message

from bridge.config.mapping import MappingSettings
from bridge.verify.changelog import ChangelogIndex
from bridge.verify.formats import Formats, WriterSchema
from bridge.verify.layout import RecordLayout
from bridge.verify.origins import Origins, RecordOrigin
from bridge.verify.row_loader import Plan, RecordLoader, Route
from bridge.verify.row_store import RowStore
from bridge.verify.rows import RowDecoder
from bridge.verify.scope import Family, Scope, Span
from bridge.verify.values import UnreadableError

_EXAMPLES = 5


class MirroredRows:
    def __init__(
        self,
        mapping: MappingSettings,
        scope: Scope,
        span: Span,
        formats: Formats,
        origins: Origins,
        store: RowStore,
    ) -> None:
        self.unreadable = 0
        self.unreadable_examples: list[str] = []
        self._of_others = 0
        self._mapping = mapping
        self._scope = scope
        self._origins = origins
        self._store = store
        decode = RowDecoder(mapping, scope, formats)
        self.changelog = ChangelogIndex()
        self.stables: dict[str, str | None] = {}
        """For a changelog, each table's supertable as far as its records tell. The table may be gone."""
        delete = self._delete if mapping.changelog else None
        self._loader = RecordLoader(store.ledger, span, decode, self._route, self._refuse, delete)
        self._plans: dict[tuple[Family | None, WriterSchema], Plan] = {}

    @property
    def records(self) -> int:
        return self._loader.records

    @property
    def foreign(self) -> int:
        return self._of_others + self._loader.foreign

    @property
    def first_produced_ms(self) -> int | None:
        return self._loader.first_produced_ms

    def read(self, runs: Iterable[list[Message]], advance: Callable[[int], None]) -> None:
        for run in runs:
            topic = run[0].topic() or ""
            for origin, part in self._origins.parts((topic, run[0].partition() or 0), run):
                if origin.ours is False:
                    self._of_others += len(part)
                else:
                    self._loader.add(topic, part, origin)
            advance(len(run))

    def _delete(
        self, layout: RecordLayout, table: str, value: dict[str, Any], message: Message, origin: RecordOrigin
    ) -> None:
        self.changelog.add(table, *layout.delete_of(value), message.offset() or 0, origin)

    def _refuse(self, message: Message, origin: RecordOrigin, error: UnreadableError) -> None:
        if origin.ours is None and self._mapping.source_header:
            self._of_others += 1
            return
        self.unreadable += 1
        if len(self.unreadable_examples) < _EXAMPLES:
            self.unreadable_examples.append(
                f"{message.topic()}, partition {message.partition()}, offset {message.offset()}: {error}"
            )

    def _route(self, topic: str, writer: WriterSchema, table: str) -> Route | None:
        if not self._mapping.tables.allows(table):
            return None
        family = self._family(topic, writer, table)
        if self._mapping.has_table_topics and family and family.topic_of(table) != topic:
            raise UnreadableError("it is in the topic of another table")
        sharing = self._scope.topics[topic]
        if self._mapping.changelog and (family or len(sharing) == 1):
            self.stables[table] = (family or sharing[0]).stable
        if (family, writer) not in self._plans:
            self._plans[family, writer] = Plan(
                RecordLayout(self._mapping, self._scope, family, writer, self._store)
            )
        return Route(self._plans[family, writer], self._store.table_id(family, table), table)

    def _family(self, topic: str, writer: WriterSchema, table: str) -> Family | None:
        sharing = self._scope.topics[topic]
        if self._scope.kind != "database":
            return sharing[0]
        owner = self._scope.family_of.get(table)
        owner = owner if owner and owner.topic_of(table) == topic else None
        if owner and writer.record in (None, owner.record) and writer.measurement in (None, owner.table):
            return owner
        # The table has been dropped, or made again under another supertable.
        named = [f for f in sharing if f.record == writer.record or f.table == writer.measurement]
        return named[0] if len(named) == 1 else owner
