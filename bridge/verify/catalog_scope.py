"""Asks TDengine's catalog what a mapping should have put into Kafka."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

from bridge.columns.choice import Choice
from bridge.columns.lineage import Declared
from bridge.config.mapping import MappingSettings
from bridge.config.settings import Settings
from bridge.errors import StopError
from bridge.verify.choices import TableChoices
from bridge.verify.connector import Connector, NoColumnError
from bridge.verify.definition import Definition, kind_of
from bridge.verify.names import quoted, record_name, text_literal, topic_name
from bridge.verify.scope import UNITS, Column, Family, Scope

_LONGEST_VARBINARY = 65517
_RENAMES_STABLE_COLUMNS = (3, 4, 3)
_SECONDS = {"m": 60, "h": 3600, "d": 86400}
_VOLATILE = re.compile(r"\b(now|today|rand|timezone)\s*\(", re.IGNORECASE)


class _Declared(NamedTuple):
    name: str
    type: str
    length: int
    note: str


class CatalogScope:
    def __init__(self, connector: Connector, settings: Settings, mapping: MappingSettings) -> None:
        self._connector = connector
        self._site = settings.name
        self._mapping = mapping
        if mapping.format.startswith("tdengine-") and mapping.key != "table":
            raise StopError(
                f"{mapping.name} cannot be verified: in `format: {mapping.format}`, only the key can name a "
                "record's table. Set `key: table`."
            )
        if mapping.database is not None:
            found: list[tuple[Any, ...]] = [(mapping.database, "", "", "db")]
        else:
            found = self._topic(mapping.source)
        if not found:
            raise StopError(
                f"The TMQ topic {mapping.source!r} does not exist. Create it, or correct `tmq_topic`."
            )
        self._database, self._sql, self._schema, self._kind = found[0]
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
        """One table for each of the family's Kafka topics."""
        if not (self._mapping.has_table_topics and family.stable):
            return [family.table]
        found = self._system("ins_tables", "table_name", db_name=scope.database, stable_name=family.stable)
        return [table for (table,) in found if self._mapping.tables.allows(table)]

    def _surveyed(self) -> Scope:
        found = self._system("ins_databases", "precision keep wal_retention_period", name=self._database)
        if not found:
            raise StopError(
                f"TDengine does not list the database {self._database!r}. "
                "Correct its name, or grant READ on it."
            )
        unit, keep, retention_s = found[0]
        longest = keep.rpartition(",")[2]
        scope = Scope(
            kind="database" if self._kind == "db" else "stable" if self._kind == "stable" else "query",
            database=self._database,
            precision=UNITS.index(unit),
            wal_retention_s=retention_s,
            keep_s=int(longest.rstrip("mhd")) * _SECONDS.get(longest[-1], _SECONDS["d"]),
            vgroups=frozenset(v for (v,) in self._system("ins_vgroups", "vgroup_id", db_name=self._database)),
        )
        if scope.kind == "database":
            self._add_database(scope)
            return scope
        try:
            definition = Definition.parse(self._sql)
        except ValueError:
            raise self._refusal("TDengine's copy of its SQL names no table") from None
        if problem := self._connector.zone_problem(definition.condition):
            raise StopError(
                f"The filter of the topic {self._mapping.source!r} cannot be verified: {problem}."
            )
        if scope.kind == "query":
            scope.families.append(self._query(definition, scope))
        elif self._mapping.stables.allows(definition.table):
            scope.families.append(self._table(definition))
        else:
            scope.excluded_stables.append(definition.table)
        return scope

    def _add_database(self, scope: Scope) -> None:
        mapping, owners = self._mapping, {}
        tables = self._system("ins_tables", "table_name stable_name type", db_name=self._database)
        for table, stable, kind in tables:
            if kind == "VIRTUAL_NORMAL_TABLE":
                scope.virtual.append(table)
            elif kind in ("CHILD_TABLE", "NORMAL_TABLE") and mapping.tables.allows(table):
                owners[table] = stable or table
            elif kind in ("CHILD_TABLE", "NORMAL_TABLE"):
                scope.excluded_tables.add(table)
        stables = dict(self._system("ins_stables", "stable_name isvirtual", db_name=self._database))
        families = {}
        for name in sorted({*stables, *owners.values()}):
            if not mapping.stables.allows(name):
                scope.excluded_stables.append(name)
            elif stables.get(name):
                scope.virtual.append(name)
            else:
                families[name] = self._table(Definition(name))
        scope.families += families.values()
        scope.family_of = {table: families[name] for table, name in owners.items() if name in families}

    def _table(self, definition: Definition) -> Family:
        name = definition.table
        declared = self._describe(name)
        ids = self._column_ids(name, declared)
        choice = self._choices.of_table(name, [_in_lineage(entry, ids) for entry in declared])
        columns, tags = [], []
        for place, entry in enumerate(declared, 1):
            column = self._column(entry, quoted(entry.name), choice)
            if entry.note == "TAG":
                tags += [column] * self._mapping.tags
            else:
                # Ids are never reused, so a column whose id is its place is the first of its name.
                columns.append(replace(column, maybe_readded=ids.get(entry.name) != place))
        key = columns.pop(1) if _has_key(declared) else None
        return self._family(name, definition, declared, choice, columns[0], key, columns[1:], tags)

    def _query(self, definition: Definition, scope: Scope) -> Family:
        declared = self._describe(definition.table)
        tag_names = {entry.name for entry in declared if entry.note == "TAG"}
        identity = ["tbname", *(entry.name for entry in declared[: 1 + _has_key(declared)])]
        known = [
            *(entry.name for entry in declared),
            *(name for item in definition.items for name in item.names),
        ]
        choice = self._choices.of_query(definition.table, known)
        own: dict[str, Column] = {}
        columns: list[Column] = []
        tags: list[Column] = []
        for column, plain, names in self._selected(definition, choice):
            if plain in identity and plain not in own and (plain != "tbname" or column.name == "tbname"):
                own[plain] = column
            elif _VOLATILE.search(column.sql):
                scope.unchecked.append(f"`{column.label}`, whose value depends on when it is read")
            elif problem := self._connector.zone_problem(column.sql):
                scope.unchecked.append(f"`{column.label}`, since {problem}")
            else:
                (tags if names & tag_names else columns).append(column)
        if absent := [name for name in identity if name not in own]:
            raise self._refusal(f"it does not select `{absent[0]}`, so its records name no row")
        key = own[identity[2]] if _has_key(declared) else None
        return self._family(
            self._mapping.source, definition, declared, choice, own[identity[1]], key, columns, tags
        )

    def _selected(
        self, definition: Definition, choice: Choice
    ) -> Iterator[tuple[Column, str | None, set[str]]]:
        """Each output, the column that it is a plain copy of, and the names in its SQL."""
        try:
            outputs = [_Declared(o["name"], o["type"], o["length"], "") for o in json.loads(self._schema)]
        except (ValueError, TypeError):
            raise self._refusal("TDengine cannot list its columns") from None
        # A star stands for the columns that the table had when the topic was made.
        stars = sum(item.is_star for item in definition.items)
        width = (len(outputs) - len(definition.items)) // (stars or 1) + 1
        items = [each for item in definition.items for each in ([None] * width if item.is_star else [item])]
        if len(items) != len(outputs):
            raise self._refusal("TDengine's copy of its SQL does not fit its columns")
        seen: Counter[str] = Counter()
        for item, output in zip(items, outputs, strict=True):
            seen[output.name] += 1
            bare = item and item.without_alias(output.name)
            column = self._column(output, bare.sql if bare else quoted(output.name), choice)
            if seen[output.name] > 1:
                column = replace(column, label=f"{column.label}_{seen[output.name]}")
            yield (column, bare.column, bare.names) if bare else (column, output.name, {output.name})

    def _family(
        self,
        name: str,
        definition: Definition,
        declared: list[_Declared],
        choice: Choice,
        time: Column,
        key: Column | None,
        columns: list[Column],
        tags: list[Column],
    ) -> Family:
        mapping, allows, table = self._mapping, choice.allows, definition.table
        if key and not allows(key.name):
            raise self._refusal(f"`columns` leaves out the composite key `{key.name}` of {table!r}")
        template = mapping.kafka_topic or ("{topic}.{stable}" if self._kind == "db" else "{topic}")
        parts = {"topic": mapping.source, "stable": table, "database": self._database, "name": self._site}
        topic = topic_name(template.replace("{table}", "{{table}}"), **parts)
        topic_of = cache(partial(_topic_of, template, parts)) if mapping.has_table_topics else lambda _: topic
        # From 3.4.2 on a normal table can have tags too.
        stable = table if table in self._stables else None
        return Family(
            name=name,
            stable=stable,
            table=table,
            kafka_topic=topic,
            topic_of=topic_of,
            record=record_name(mapping.record_name, name),
            source=f"{quoted(self._database, table)} {definition.alias}".strip(),
            condition=definition.condition,
            time_sql=quoted(declared[0].name),
            time=replace(time, label=mapping.timestamp_name or time.label),
            key=key,
            columns=tuple(column for column in columns if allows(column.name)),
            tags=tuple(tag for tag in tags if allows(tag.name)),
            may_rename_columns=stable is None or self._version >= _RENAMES_STABLE_COLUMNS,
        )

    @cached_property
    def _stables(self) -> set[str]:
        return {name for (name,) in self._system("ins_stables", "stable_name", db_name=self._database)}

    @cached_property
    def _version(self) -> tuple[int, ...]:
        ((text,),) = self._connector.rows("SELECT SERVER_VERSION()")
        return tuple(map(int, re.findall(r"\d+", text)))

    def _column(self, declared: _Declared, sql: str, choice: Choice) -> Column:
        kind = "VARCHAR" if declared.type in ("BINARY", "NULL") else declared.type.replace(", ", ",")
        # As bytes, since the text need not be UTF-8.
        if kind == "VARCHAR":
            sql = f"CAST({sql} AS VARBINARY({min(max(declared.length, 1), _LONGEST_VARBINARY)}))"
        return Column(declared.name, choice.patterns.label(declared.name), kind, sql)

    def _topic(self, name: str) -> list[tuple[Any, ...]]:
        with suppress(NoColumnError):
            return self._system("ins_topics", "db_name sql schema type", topic_name=name)
        # From 3.4 on, only its statement tells its kind.
        found = self._system("ins_topics", "db_name sql schema", topic_name=name)
        return [(database, sql, schema, kind_of(sql)) for database, sql, schema in found]

    def _column_ids(self, table: str, declared: list[_Declared]) -> dict[str, int]:
        with suppress(NoColumnError):
            return dict(
                self._system("ins_columns", "col_name col_id", db_name=self._database, table_name=table)
            )
        # 3.3.6 lists no ids. They are known only for a supertable that was never altered.
        times = self._system(
            "ins_stables", "create_time last_update", db_name=self._database, stable_name=table
        )
        is_unaltered = any(created == updated for created, updated in times)
        return {entry.name: place for place, entry in enumerate(declared, 1) if is_unaltered}

    def _describe(self, table: str) -> list[_Declared]:
        rows = self._connector.rows(f"DESCRIBE {quoted(self._database, table)}")
        return [_Declared(*row[:4]) for row in rows]

    def _system(self, table: str, columns: str, **equal: str) -> list[tuple[Any, ...]]:
        selected = ", ".join(map(quoted, columns.split()))
        tests = " AND ".join(f"{quoted(name)} = {text_literal(value)}" for name, value in equal.items())
        return list(self._connector.rows(f"SELECT {selected} FROM information_schema.{table} WHERE {tests}"))

    def _refusal(self, reason: str) -> StopError:
        return StopError(
            f"The topic {self._mapping.source!r} cannot be verified: {reason}. Mirror the "
            "`database`, or a topic whose records hold `tbname`, the timestamp and any composite key."
        )


def _in_lineage(entry: _Declared, ids: dict[str, int]) -> Declared:
    word = entry.type.partition("(")[0]
    is_tag = entry.note == "TAG"
    return Declared(
        entry.name, "VARCHAR" if word == "BINARY" else word, is_tag, None if is_tag else ids.get(entry.name)
    )


def _topic_of(template: str, parts: dict[str, str], table: str) -> str:
    return topic_name(template, table=table, **parts)


def _has_key(declared: list[_Declared]) -> bool:
    return declared[1].note in ("COMPOSITE KEY", "PRIMARY KEY")
