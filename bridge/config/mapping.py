"""Settings of one mapping from a database or a TMQ topic to Kafka."""

import codecs
import hashlib
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ByteSize, Field, field_validator, model_validator

from bridge.config.base import KafkaTopic, Lowered, OneOrMany, Section, Text, is_kafka_topic

MAPPING_NAME = re.compile(r"[A-Za-z0-9_-]{1,100}")

_PLACEHOLDER = re.compile(r"\{(topic|stable|table|name|database)\}")
_UNITS = ("ms", "us", "ns")
_AVRO_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
COMMITS_PER_S = 45
DISTANT_COMMIT_BYTES = 32 << 20
NOTE_TOPICS = ("meta_topic", "heartbeat_topic", "dead_letter_topic")
_MAX_HEADER_BYTES = 4096


def _name_for(source: str) -> str:
    """The source's name, or its legal letters and a hash where a group or a Kafka topic could not hold it."""
    if MAPPING_NAME.fullmatch(source):
        return source
    words = "_".join(re.findall(r"[A-Za-z0-9]+", source))[:64] or "mapping"
    return f"{words}_{hashlib.sha256(source.encode(errors='replace')).hexdigest()[:8]}"


def check_rows_template(template: str) -> None:
    if not is_kafka_topic(_PLACEHOLDER.sub("x", template)) or not template.strip("."):
        raise ValueError(
            "use letters, digits, '.', '_', '-', {topic}, {stable}, {table}, {database} and {name}"
        )


class Patterns(Section):
    include: Annotated[tuple[Text, ...], OneOrMany] = Field(
        ("*",), min_length=1, description="Names to mirror, with `*`, `?` and `[a-z]`. Case matters."
    )
    exclude: Annotated[tuple[Text, ...], OneOrMany] = Field((), description="Names to leave out of those.")

    def allows(self, name: str) -> bool:
        return self.allows_all or (_matches(name, self.include) and not _matches(name, self.exclude))

    @property
    def allows_all(self) -> bool:
        return "*" in self.include and not self.exclude


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


class Columns(Patterns):
    include: Annotated[tuple[Text, ...], OneOrMany] = Field(
        ("*",), min_length=1, description="`name` or `supertable.name`, with `*`, `?` and `[a-z]`."
    )
    rename: dict[Text, Text] = Field({}, description="Field names, by `name` or `supertable.name`.")

    @field_validator("rename")
    @classmethod
    def _distinct(cls, rename: dict[str, str]) -> dict[str, str]:
        # Columns of different supertables may share a name.
        if len({(old.rpartition(".")[0], new) for old, new in rename.items()}) < len(rename):
            raise ValueError(
                "two columns get the same name. Give each its own, or for timestamps set `timestamp_name`"
            )
        if {"tbname", "_unset"} & set(rename.values()):
            raise ValueError("`tbname` and `_unset` are the bridge's own fields. Choose another name")
        return rename


class TopicSettings(Section):
    partitions: int | None = Field(None, ge=1, description="The broker's default if unset.")
    replication_factor: int | None = Field(None, ge=1, description="`kafka.replication_factor` if unset.")
    config: dict[str, str] = Field({}, description="Kafka topic settings, such as `retention.ms`.")
    allow_compaction: bool = Field(False, description="Accept a compacted topic, which keeps one row a key.")

    @model_validator(mode="after")
    def _keeps_rows(self) -> Self:
        if "compact" in self.config.get("cleanup.policy", "") and not self.allow_compaction:
            raise ValueError(
                "a compacted topic keeps one row a key. Set `allow_compaction: true` to accept that"
            )
        return self


class AuditSettings(Section):
    mode: Annotated[Literal["repair", "report", "off"], Lowered] = Field(
        "repair", description="`report` finds the rows that Kafka lacks, and does not send them."
    )
    interval_s: float = Field(
        150, ge=1, le=86_400, description="Between two passes over recent rows, and new or doubted tables."
    )
    sweep_period_s: float = Field(
        43_200, ge=1, le=86_400, description="Between two sweeps over the rows with any timestamp."
    )
    journal_topic: KafkaTopic | None = Field(
        None, description="For this mapping alone. Default `tmq-bridge.<name>.audit.<mapping>`."
    )

    @model_validator(mode="before")
    @classmethod
    def _mode_alone(cls, data: Any) -> Any:
        """`audit: off` is what people type."""
        if isinstance(data, bool | str):
            data = {"mode": data}
        if isinstance(data, dict) and (word := str(data.get("mode")).strip().lower()) in _SWITCH_MODES:
            return data | {"mode": _SWITCH_MODES[word]}
        return data


_SWITCH_MODES = {"true": "repair", "yes": "repair", "on": "repair", "false": "off", "no": "off"}


def _key(value: Any) -> Any:
    if isinstance(value, str):
        if value.lower() not in ("table", "none"):
            raise ValueError("use `table`, `none`, or a list of fields such as [site, tbname]")
        return value.lower()
    if not (isinstance(value, list | tuple) and value and all(isinstance(v, str) and v for v in value)):
        raise ValueError("use `table`, `none`, or a list of fields such as [site, tbname]")
    return value


class MappingSettings(Section):
    database: Text | None = Field(
        None, description="The database to mirror: every supertable and normal table, those made later too."
    )
    tmq_topic: Text | None = Field(None, description="A TMQ topic to mirror, in place of `database`.")
    name: Text = Field(
        "",
        description="Names the mapping's groups and stored state. Default: the database's or topic's name, "
        "or its ASCII letters and a hash if it has other characters.",
    )
    kafka_topic: Text | None = Field(
        None,
        description="Template with `{topic}`, `{stable}`, `{table}`, `{database}` and `{name}`. "
        "Default `{topic}.{stable}` for a database or a database topic, and else `{topic}`. "
        "With `database`, `{topic}` is the database's name.",
    )
    max_table_topics: int = Field(
        1000,
        ge=1,
        description="Stop rather than give a table or supertable a topic once so many fit the template.",
    )
    start: Annotated[Literal["earliest", "latest", "history", "none"], Lowered] = Field(
        default_factory=lambda fields: "history" if fields.get("database") else "earliest",
        description="Where the first start begins. `history`, the default for a `database`, is `latest` with "
        "a copy of the stored rows. `earliest`, the default for a `tmq_topic`, is the WAL's beginning. "
        "`none` refuses to start without a checkpoint.",
    )
    key: Annotated[Literal["table", "none"] | tuple[str, ...], BeforeValidator(_key)] = Field(
        "table", description="Or a list of columns, tags and constant fields."
    )
    format: Annotated[
        Literal["avro", "json", "connect-json", "line", "tdengine-json", "tdengine-line"], Lowered
    ] = Field("avro", description="Encoding of the value.")
    changelog: bool = Field(
        False,
        description="Add `_op` and `_until` to each record, and send deletes and new tags among the rows.",
    )
    json_numbers: bool = Field(
        False, description="In `json`, write 64-bit integers and decimals as numbers, not as strings."
    )
    fields: dict[Text, str] = Field({}, description="Text constants added to each record.")
    tags: bool = Field(True, description="Add the child table's tags.")
    tag_refresh_s: float = Field(300, gt=0, description="Longest time for which looked-up tags are reused.")
    tag_cache_tables: int = Field(100_000, ge=1, description="Most tables cached for one vgroup.")
    tables: Patterns = Field(Patterns(), description="Which child and normal tables to mirror.")
    stables: Patterns = Field(
        Patterns(), description="Which supertables to mirror. A normal table stands for itself."
    )
    columns: Columns = Field(Columns(), description="Which columns and tags to mirror, and their names.")
    charset: Annotated[str, Lowered] = Field(
        "utf-8", description="Encoding of VARCHAR values, such as `gbk`; `bytes` leaves them undecoded."
    )
    timestamps: Annotated[Literal["logical", "long"], Lowered] = Field(
        "logical", description="`long` gives plain counts."
    )
    timestamp_name: Text | None = Field(
        None, description="One field name for the primary timestamp, whatever each table calls it."
    )
    timestamp_unit: Annotated[Literal["ms", "us", "ns"] | None, Lowered] = Field(
        None, description="Default: the database's precision, and `ns` for `line`."
    )
    truncate_timestamps: bool = Field(
        False, description="Drop the digits that are finer than `timestamp_unit`. Otherwise the row is bad."
    )
    kafka_timestamp: Annotated[Literal["produce", "row"], Lowered] = Field(
        "produce", description="The Kafka record's own timestamp."
    )
    source_header: bool = Field(True, description="Add the `tmq.source` header.")
    headers: dict[Text, str] = Field(
        {}, description="Constant headers for each row, event, heartbeat and dead letter."
    )
    record_name: Text | None = Field(
        None, description="Full name of the Avro record; may hold `{stable}`. Default `tdengine.{stable}`."
    )
    subject_strategy: Annotated[Literal["topic_name", "record_name", "topic_record_name"] | None, Lowered] = (
        Field(
            None,
            description="Default `topic_name`, or `topic_record_name` if record types share a Kafka topic.",
        )
    )
    auto_register: bool = Field(
        True, description="Register new schemas; if false, stop until they are there."
    )
    topic: TopicSettings = Field(
        TopicSettings(), description="For the Kafka topics that the mapping creates."
    )
    meta_topic: Text | None = Field(
        None,
        description="Kafka topic for the events of a `database`, or of a `WITH META` topic. "
        "May hold `{name}` and `{topic}`.",
    )
    meta_key: Text = Field(
        "{table}", description="An event's key, with `{table}`, `{database}` and `{name}`."
    )
    heartbeat_topic: Text | None = Field(
        None,
        description="Kafka topic for records that tell up to when each vgroup's mirror is complete. "
        "May hold `{name}` and `{topic}`.",
    )
    heartbeat_interval_s: float = Field(10, ge=1, le=3600, description="Between a vgroup's heartbeats.")
    on_partial: Annotated[Literal["keep", "fill"], Lowered] = Field(
        "keep", description="`fill` completes an insert that names only some columns from the stored row."
    )
    on_bad_row: Annotated[Literal["stop", "dead_letter"], Lowered] = Field(
        "dead_letter", description="What a row that cannot be converted, or is too large, leads to."
    )
    max_dead_letter_share: float = Field(
        1, gt=0, le=1, description="Stop when more than this share of 10,000 rows of a vgroup is bad."
    )
    on_gap: Annotated[Literal["stop", "skip", "backfill"], Lowered] = Field(
        "stop", description="What WAL that expired unread leads to."
    )
    gap_window_s: float | None = Field(
        None,
        ge=0,
        description="How late a row can be written. `on_gap: backfill` then leaves out older rows.",
    )
    history_rows_per_s: int | None = Field(
        None, ge=1, description="Most rows a second that one vgroup copies from storage."
    )
    dead_letter_topic: Text | None = Field(
        None,
        description="For bad rows, gaps and surplus records. May hold `{name}` and `{topic}`. "
        "Default `tmq-bridge.{name}.dead-letters`.",
    )
    audit: AuditSettings = Field(
        AuditSettings(), description="Compares the mirror with the stored rows, and repairs it."
    )
    commit_interval_ms: int = Field(
        100,
        ge=0,
        le=60_000,
        description="Least time between a vgroup's small transactions. Unless you set it, it grows with the "
        f"busy vgroups, which share about {COMMITS_PER_S} transactions a second. 0 gives the lowest latency.",
    )
    commit_bytes: ByteSize = Field(
        ByteSize(4 << 20),
        ge=1,
        description="Size at which a transaction is committed at once. Unless you set it, it grows while "
        f"Kafka is distant, up to {DISTANT_COMMIT_BYTES >> 20} MiB for all vgroups together.",
    )
    queue_bytes: ByteSize = Field(ByteSize(4 << 20), ge=1, description="Payload read ahead for one vgroup.")

    @model_validator(mode="before")
    @classmethod
    def _default_name(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.get("name") is not None:
            return data
        source = data.get("tmq_topic") or data.get("database")
        if not source or isinstance(source, list | dict):
            return data
        return data | {"name": _name_for(source) if isinstance(source, str) else source}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.database is None and self.tmq_topic is None:
            raise ValueError("it names nothing to mirror. Set `database` or `tmq_topic`")
        if self.database is not None and self.tmq_topic is not None:
            raise ValueError("it has both `database` and `tmq_topic`. Remove one of them")
        return self

    @model_validator(mode="after")
    def _fits_format(self) -> Self:
        if self.json_numbers and self.format != "json":
            raise ValueError("`json_numbers` is for `format: json`. Set that, or remove it")
        if self.timestamp_name in ("tbname", "_unset", *self.fields):
            raise ValueError("`timestamp_name` is the name of another field. Choose one such as `ts`")
        if self.truncate_timestamps and self.timestamp_unit is None:
            raise ValueError("`truncate_timestamps` needs a `timestamp_unit`. Set one, or remove it")
        return self

    @model_validator(mode="after")
    def _carries_changelog(self) -> Self:
        if self.changelog and (obstacle := next(self._changelog_obstacles(), None)):
            raise ValueError(f"it cannot be a `changelog`: {obstacle}")
        return self

    def _changelog_obstacles(self) -> Iterator[str]:
        if not self.has_schema:
            yield f"`format: {self.format}` has no record for a delete. Use avro, json or connect-json"
        if self.key != "table" and (self.key == "none" or set(self.key) - set(self.fields) != {"tbname"}):
            yield (
                "a delete must reach its table's partition, and knows only the table's name. Use "
                "`key: table`, or a list of `tbname` and constant `fields`"
            )
        if self.topic.allow_compaction:
            yield "compaction would keep one record of each table. Remove `topic.allow_compaction`"
        if self.truncate_timestamps:
            yield "a delete could not tell two rows apart that get one time. Remove `truncate_timestamps`"
        if self.gap_window_s is not None:
            yield "a delete within a gap can remove rows of any age. Remove `gap_window_s`"
        if self.audit.mode != "repair":
            yield "only the audit removes rows that TDengine logged and rejected. Remove `audit.mode`"
        if taken := {"_op", "_until"} & {*self.fields, *self.columns.rename.values(), self.timestamp_name}:
            yield f"`{min(taken)}` is then the bridge's own field. Choose another name"

    @field_validator("database", mode="before")
    @classmethod
    def _one_database(cls, database: Any) -> Any:
        if isinstance(database, list):
            raise ValueError("a mapping mirrors one database. Give each its own '- database:' line")
        if isinstance(database, str) and "." in database:
            raise ValueError("a database's name has no '.'. Choose supertables with `stables.include`")
        if isinstance(database, str) and database.startswith("`") and database.endswith("`"):
            raise ValueError("write the name without backticks. Its letter case is kept")
        return database

    @field_validator("name")
    @classmethod
    def _plain_name(cls, name: str) -> str:
        if not MAPPING_NAME.fullmatch(name):
            raise ValueError("a mapping's name has up to 100 ASCII letters, digits, '_' or '-'")
        return name

    @field_validator("kafka_topic")
    @classmethod
    def _template(cls, template: str) -> str:
        check_rows_template(template)
        return template

    @field_validator(*NOTE_TOPICS)
    @classmethod
    def _note_template(cls, template: str) -> str:
        if not is_kafka_topic(re.sub(r"\{(name|topic)\}", "x", template)):
            raise ValueError(
                "a Kafka topic's name has 1 to 249 letters, digits, '.', '_' or '-'. "
                "It may hold {name} and {topic}"
            )
        return template

    @field_validator("meta_key")
    @classmethod
    def _key_template(cls, template: str) -> str:
        if re.search(r"[{}]", re.sub(r"\{(name|database|table)\}", "", template)):
            raise ValueError("use braces only in {table}, {database} and {name}")
        return template

    @field_validator("headers")
    @classmethod
    def _own_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        if any(name.startswith("tmq.") for name in headers):
            raise ValueError("names that begin with `tmq.` are the bridge's own. Choose another")
        if any("\0" in name for name in headers):
            raise ValueError("a header's name cannot hold a NUL. Remove it")
        if len("".join([*headers, *headers.values()]).encode()) > _MAX_HEADER_BYTES:
            raise ValueError(f"every record carries them, so keep them to {_MAX_HEADER_BYTES} bytes in all")
        return headers

    @field_validator("record_name")
    @classmethod
    def _record_name(cls, name: str) -> str:
        if not re.fullmatch(rf"{_AVRO_NAME}(\.{_AVRO_NAME})*", name.replace("{stable}", "x")):
            raise ValueError("use an Avro name such as plant.Reading or plant.{stable}")
        return name

    @field_validator("fields")
    @classmethod
    def _own_fields(cls, fields: dict[str, str]) -> dict[str, str]:
        if {"tbname", "_unset"} & set(fields):
            raise ValueError("`tbname` and `_unset` are the bridge's own fields. Choose another name")
        return fields

    @field_validator("charset")
    @classmethod
    def _codec(cls, charset: str) -> str:
        if charset == "bytes":
            return charset
        try:
            "a".encode(charset)
        except (LookupError, ValueError):
            raise ValueError(
                "unknown charset. Use a name such as utf-8, gbk or latin-1, or `bytes`"
            ) from None
        return codecs.lookup(charset).name

    @property
    def source(self) -> str:
        """The name of the TMQ topic or the database, as in `{topic}`, Redis keys and `tmq.source`."""
        return self.tmq_topic or self.database or ""

    @property
    def has_schema(self) -> bool:
        """Whether a published schema names its records' fields."""
        return self.format in ("avro", "json", "connect-json")

    @property
    def own_fields(self) -> tuple[str, ...]:
        """The names that no column's field can have."""
        return ("tbname", "_unset", "_op", "_until") if self.changelog else ("tbname", "_unset")

    @property
    def has_table_topics(self) -> bool:
        return "{table}" in (self.kafka_topic or "")

    def with_kafka_topic(self, template: str) -> Self:
        return self.model_copy(update={"kafka_topic": template})

    def written_precision(self, stored: int) -> int:
        """Of the records' timestamps. 0 stands for milliseconds, 1 for microseconds and 2 for nanoseconds."""
        unit = self.timestamp_unit or ("ns" if self.format == "line" else None)
        return stored if unit is None else _UNITS.index(unit)

    @property
    def writes_dead_letters(self) -> bool:
        return self.on_bad_row == "dead_letter" or self.on_gap != "stop"
