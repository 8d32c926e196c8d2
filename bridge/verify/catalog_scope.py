"""Asks TDengine's catalog what a mapping should have put into Kafka."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property, partial

from bridge.columns.choice import Choice
from bridge.columns.lineage import Declared
from bridge.config.mapping import MappingSettings
from bridge.config.settings import Settings
from bridge.errors import StopError
from bridge.tdengine.catalog import Declaration
from bridge.tdengine.sql import identifier
from bridge.tdengine.topic_sql import SelectItem, TopicSql
from bridge.tdengine.topics import find_topic
from bridge.verify.choices import TableChoices
from bridge.verify.names import record_name, topic_name
from bridge.verify.scope import UNITS, Column, Family, Scope
from bridge.verify.session import SqlSession

_LONGEST_VARBINARY = 65517
_RENAMES_STABLE_COLUMNS = (3, 4, 3)
_SECONDS = {"m": 60, "h": 3600, "d": 86400}
_VOLATILE = re.compile(r"\b(now|today|rand|timezone)\s*\(", re.IGNORECASE)
_WHOLE_DATABASE = TopicSql(table=None, table_alias=None, items=(), where=None, kind="database")


class CatalogScope:
    def __init__(self, session: SqlSession, settings: Settings, mapping: MappingSettings) -> None:
        self._session = session
        self._catalog = session.catalog
        self._site = settings.name
        self._mapping = mapping
        if mapping.format.startswith("tdengine-") and mapping.key != "table":
            raise StopError(
                f"{mapping.name} cannot be verified: in `format: {mapping.format}`, only the key can name a "
                "record's table. Set `key: table`."
            )
        if mapping.database is not None:
            self._database, self._sql = mapping.database, _WHOLE_DATABASE
        elif found := find_topic(self._catalog, mapping.source):
            self._database, _, self._sql = found
        else:
            raise StopError(
                f"The TMQ topic {mapping.source!r} does not exist. Create it, or correct `tmq_topic`."
            )
        self._choices = TableChoices(settings, mapping, self._database)

    def scope(self) -> Scope:
        scope = self._surveyed()
        if self._mapping.truncate_timestamps and (
            self._mapping.written_precision(scope.precision) < scope.precision
        ):
            raise StopError(
                f"{self._mapping.name} cannot be verified: with `truncate_timestamps`, a record does not "
                "tell which stored row it stands for. The audit still covers it."
            )
        for family in scope.families:
            for topic in dict.fromkeys(map(family.topic_of, self._tables_with_topics(scope, family))):
                scope.topics.setdefault(topic, []).append(family)
        return scope

    def _tables_with_topics(self, scope: Scope, family: Family) -> list[str]:
        """Gives one table for each of the family's Kafka topics."""
        if not (self._mapping.has_table_topics and family.stable):
            return [family.table]
        found = self._catalog.system(
            "ins_tables", ["table_name"], db_name=scope.database, stable_name=family.stable
        )
        return [table for (table,) in found if self._mapping.tables.allows(table)]

    def _surveyed(self) -> Scope:
        found = self._catalog.system(
            "ins_databases", ["precision", "keep", "wal_retention_period"], name=self._database
        )
        if not found:
            raise StopError(
                f"TDengine does not list the database {self._database!r}. "
                "Correct its name, or grant READ on it."
            )
        unit, keep, retention_s = found[0]
        longest = keep.rpartition(",")[2]
        vgroups = self._catalog.system("ins_vgroups", ["vgroup_id"], db_name=self._database)
        scope = Scope(
            kind=self._sql.kind or "query",
            database=self._database,
            precision=UNITS.index(unit),
            wal_retention_s=retention_s,
            keep_s=int(longest.rstrip("mhd")) * _SECONDS.get(longest[-1], _SECONDS["d"]),
            vgroups=frozenset(vgroup for (vgroup,) in vgroups),
        )
        if scope.kind == "database":
            self._add_database(scope)
            return scope
        table = self._sql.table
        if table is None or not self._sql.has_plain_source:
            raise self._refusal("TDengine's copy of its SQL names no table")
        if problem := self._session.zone_problem(self._sql.where or ""):
            raise StopError(
                f"The filter of the topic {self._mapping.source!r} cannot be verified: {problem}."
            )
        if scope.kind == "query":
            scope.families.append(self._query(table, scope))
        elif self._mapping.stables.allows(table):
            scope.families.append(self._table(table))
        else:
            scope.excluded_stables.append(table)
        return scope

    def _add_database(self, scope: Scope) -> None:
        mapping, system, owners = self._mapping, self._catalog.system, {}
        tables = system("ins_tables", ["table_name", "stable_name", "type"], db_name=self._database)
        for table, stable, kind in tables:
            if kind == "VIRTUAL_NORMAL_TABLE":
                scope.virtual.append(table)
            elif kind in ("CHILD_TABLE", "NORMAL_TABLE") and mapping.tables.allows(table):
                owners[table] = stable or table
            elif kind in ("CHILD_TABLE", "NORMAL_TABLE"):
                scope.excluded_tables.add(table)
        stables = dict(system("ins_stables", ["stable_name", "isvirtual"], db_name=self._database))
        families = {}
        for name in sorted({*stables, *owners.values()}):
            if not mapping.stables.allows(name):
                scope.excluded_stables.append(name)
            elif stables.get(name):
                scope.virtual.append(name)
            else:
                families[name] = self._table(name)
        scope.families += families.values()
        scope.family_of = {table: families[name] for table, name in owners.items() if name in families}

    def _table(self, name: str) -> Family:
        declared = self._catalog.declarations(self._database, name)
        by_id = self._catalog.columns_by_id(self._database, name) or {}
        ids = {column.name: id_ for id_, column in by_id.items()}
        choice = self._choices.of_table(name, [_in_lineage(entry, ids) for entry in declared])
        columns, tags = [], []
        for place, entry in enumerate(declared, 1):
            column = _column(entry.name, entry.type_name, entry.length, identifier(entry.name), choice)
            if not entry.is_tag:
                # Ids are never reused, so a column whose id is its place is the first of its name.
                columns.append(replace(column, maybe_readded=ids.get(entry.name) != place))
            elif self._mapping.tags:
                tags.append(column)
        key = columns.pop(1) if declared[1].is_key else None
        return self._family(name, name, declared, choice, columns[0], key, columns[1:], tags)

    def _query(self, table: str, scope: Scope) -> Family:
        declared = self._catalog.declarations(self._database, table)
        tag_names = {entry.name for entry in declared if entry.is_tag}
        identity = ["tbname", declared[0].name, *(entry.name for entry in declared if entry.is_key)]
        known = [
            *(entry.name for entry in declared),
            *(name for item in self._sql.items for name in item.names),
        ]
        choice = self._choices.of_query(table, known)
        own: dict[str, Column] = {}
        columns: list[Column] = []
        tags: list[Column] = []
        for column, item in self._selected(choice):
            # A word that still follows the column's name is an operator, such as ISNULL.
            plain = item.column if item.alias is None else None
            if plain in identity and plain not in own and (plain != "tbname" or column.name == "tbname"):
                own[plain] = column
            elif _VOLATILE.search(column.sql):
                scope.unchecked.append(f"`{column.label}`, whose value depends on when it is read")
            elif problem := self._session.zone_problem(column.sql):
                scope.unchecked.append(f"`{column.label}`, since {problem}")
            else:
                (tags if item.names & tag_names else columns).append(column)
        if absent := [name for name in identity if name not in own]:
            raise self._refusal(f"it does not select `{absent[0]}`, so its records name no row")
        key = own[identity[2]] if declared[1].is_key else None
        return self._family(
            self._mapping.source, table, declared, choice, own[identity[1]], key, columns, tags
        )

    def _selected(self, choice: Choice) -> Iterator[tuple[Column, SelectItem]]:
        """Gives each of a query topic's columns, with its entry in the select list less any alias."""
        try:
            ((schema,),) = self._catalog.system("ins_topics", ["schema"], topic_name=self._mapping.source)
            outputs = json.loads(schema)
        except (ValueError, TypeError):
            raise self._refusal("TDengine cannot list its columns") from None
        items = self._sql.expanded_items([output["name"] for output in outputs])
        if items is None:
            raise self._refusal("TDengine's copy of its SQL does not fit its columns")
        seen: Counter[str] = Counter()
        for item, output in zip(items, outputs, strict=True):
            name = output["name"]
            seen[name] += 1
            bare = item.without_alias(name)
            column = _column(name, output["type"], output["length"], bare.text, choice)
            if seen[name] > 1:
                column = replace(column, label=f"{column.label}_{seen[name]}")
            yield column, bare

    def _family(
        self,
        name: str,
        table: str,
        declared: list[Declaration],
        choice: Choice,
        time: Column,
        key: Column | None,
        columns: list[Column],
        tags: list[Column],
    ) -> Family:
        mapping, allows = self._mapping, choice.allows
        if key and not allows(key.name):
            raise self._refusal(f"`columns` leaves out the composite key `{key.name}` of {table!r}")
        template = mapping.kafka_topic or ("{topic}.{stable}" if self._sql.kind == "database" else "{topic}")
        parts = {"topic": mapping.source, "stable": table, "database": self._database, "name": self._site}
        topic = topic_name(template.replace("{table}", "{{table}}"), **parts)
        topic_of = cache(partial(_topic_of, template, parts)) if mapping.has_table_topics else lambda _: topic
        # From 3.4.2 on a normal table can have tags too.
        stable = table if table in self._stables else None
        source = identifier(self._database, table)
        if self._sql.table_alias:
            source += f" {identifier(self._sql.table_alias)}"
        return Family(
            name=name,
            stable=stable,
            table=table,
            kafka_topic=topic,
            topic_of=topic_of,
            record=record_name(mapping.record_name, name),
            source=source,
            condition=self._sql.where or "",
            time_sql=identifier(declared[0].name),
            time=replace(time, label=mapping.timestamp_name or time.label),
            key=key,
            columns=tuple(column for column in columns if allows(column.name)),
            tags=tuple(tag for tag in tags if allows(tag.name)),
            may_rename_columns=stable is None or self._version >= _RENAMES_STABLE_COLUMNS,
        )

    @cached_property
    def _stables(self) -> set[str]:
        return set(self._catalog.stables(self._database))

    @cached_property
    def _version(self) -> tuple[int, ...]:
        return self._catalog.dialect().numbers

    def _refusal(self, reason: str) -> StopError:
        return StopError(
            f"The topic {self._mapping.source!r} cannot be verified: {reason}. Mirror the "
            "`database`, or a topic whose records hold `tbname`, the timestamp and any composite key."
        )


def _column(name: str, type_name: str, length: int, sql: str, choice: Choice) -> Column:
    kind = "VARCHAR" if type_name in ("BINARY", "NULL") else type_name.replace(", ", ",")
    # As bytes, since the text need not be UTF-8.
    if kind == "VARCHAR":
        sql = f"CAST({sql} AS VARBINARY({min(max(length, 1), _LONGEST_VARBINARY)}))"
    return Column(name, choice.patterns.label(name), kind, sql)


def _in_lineage(entry: Declaration, ids: dict[str, int]) -> Declared:
    word = entry.type_name.partition("(")[0]
    id_ = None if entry.is_tag else ids.get(entry.name)
    return Declared(entry.name, "VARCHAR" if word == "BINARY" else word, entry.is_tag, id_)


def _topic_of(template: str, parts: dict[str, str], table: str) -> str:
    return topic_name(template, table=table, **parts)
