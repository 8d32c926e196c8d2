"""Reads a mapping's records into the row store."""

from collections import defaultdict
from collections.abc import Iterable

from confluent_kafka import Message

from bridge.config.mapping import MappingSettings
from bridge.verify.formats import Formats, UnreadableError, Writer
from bridge.verify.layout import Layout
from bridge.verify.origins import Origin, Origins
from bridge.verify.row_store import RowStore
from bridge.verify.scope import Family, Scope, Span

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
        self.records = self.foreign = self.unreadable = 0
        self.unreadable_examples: list[str] = []
        self.first_produced_ms: int | None = None
        """The earliest Kafka timestamp among those that begin a run of live records."""
        self._mapping = mapping
        self._scope = scope
        self._span = span
        self._formats = formats
        self._origins = origins
        self._store = store
        self._last_origin: Origin | None = None
        self._layouts: dict[tuple[Family | None, Writer], Layout] = {}
        self._routes: dict[tuple[Writer, str], tuple[Layout, int] | None] = {}
        self._sharing: dict[str, list[Family]] = defaultdict(list)
        for family in scope.families:
            self._sharing[family.kafka_topic].append(family)

    def read(self, messages: Iterable[Message]) -> None:
        for message in messages:
            topic, partition, offset = message.topic() or "", message.partition() or 0, message.offset() or 0
            origin = self._origins.of((topic, partition), offset, message)
            if origin.ours is False:
                self.foreign += 1
                continue
            try:
                self._add(topic, offset, message, origin)
            except UnreadableError as error:
                if origin.ours is None and self._mapping.source_header:
                    self.foreign += 1
                    continue
                self.unreadable += 1
                if len(self.unreadable_examples) < _EXAMPLES:
                    self.unreadable_examples.append(
                        f"{topic}, partition {partition}, offset {offset}: {error}"
                    )

    def _add(self, topic: str, offset: int, message: Message, origin: Origin) -> None:
        writer, value = self._formats.decode(topic, message.value() or b"")
        table = value.get("tbname")
        if not isinstance(table, str):
            raise UnreadableError("it names no table")
        try:
            route = self._routes[writer, table]
        except KeyError:
            route = self._routes[writer, table] = self._route(topic, writer, table)
        if route is None:
            return
        layout, table_id = route
        if origin.ours is None and layout.is_foreign(value):
            self.foreign += 1
            return
        if origin is not self._last_origin and not origin.copied:
            self._last_origin, produced_ms = origin, message.timestamp()[1]
            self.first_produced_ms = min(produced_ms, self.first_produced_ms or produced_ms)
        row = layout.row(value)
        if self._span.start <= row[0] < self._span.end:
            self.records += 1
            self._store.add_record(
                table_id,
                row[0],
                row[1] if layout.first == 2 else None,
                row[layout.first : layout.first_tag],
                row[layout.first_tag :],
                layout.shape(value.get("_unset")),
                layout.faults(message.key(), value, row),
                offset,
                origin.text,
            )

    def _route(self, topic: str, writer: Writer, table: str) -> tuple[Layout, int] | None:
        if not self._mapping.tables.allows(table):
            return None
        family = self._family(topic, writer, table)
        if (family, writer) not in self._layouts:
            self._layouts[family, writer] = Layout(self._mapping, self._scope, family, writer, self._store)
        return self._layouts[family, writer], self._store.table_id(family, table)

    def _family(self, topic: str, writer: Writer, table: str) -> Family | None:
        sharing = self._sharing[topic]
        if self._scope.kind != "database":
            return sharing[0]
        owner = self._scope.family_of.get(table)
        if owner and owner.kafka_topic == topic and writer.record in (None, owner.record):
            return owner
        # The table has been dropped, or made again under another supertable.
        named = [family for family in sharing if family.record == writer.record]
        if len(named) == 1:
            return named[0]
        return owner if owner and owner.kafka_topic == topic else None
