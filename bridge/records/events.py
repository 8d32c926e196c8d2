"""The DDL and deletes of a WITH META topic, as typed events."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from bridge.blocks.columns import DamagedError, Type
from bridge.output.schemas import Schema
from bridge.records import event_tags
from bridge.records.documents import optional_field
from bridge.records.families import TYPE_WORDS

Event = dict[str, Any]

RECORD = "tmq.Event"
DELETE = "delete"
INEXACT_DELETE = "inexact_delete"
"""Some rows of the range were deleted. A kind of its own, so that no consumer takes it for all of them."""

_COLUMN = {
    "type": "record",
    "name": "Column",
    "fields": [
        {"name": "name", "type": "string"},
        optional_field("type", "string", "TDengine's name for it."),
        optional_field("length", "int", "Of a type of variable width."),
        optional_field(
            "value", "string", "A tag's value as TMQ prints it. Integers beyond 2^53 lose digits."
        ),
    ],
}
SCHEMA: Schema = {
    "type": "record",
    "name": "Event",
    "namespace": "tmq",
    "fields": [
        {"name": "site", "type": "string", "doc": "The bridge's name."},
        {"name": "database", "type": "string"},
        {"name": "vgroup", "type": "int"},
        {
            "name": "offset",
            "type": "long",
            "doc": "Rows of this vgroup whose range ends here or before came first.",
        },
        {
            "name": "kind",
            "type": "string",
            "doc": "Such as create, alter, set_tag, drop or delete. Pass over one that you do not know.",
        },
        optional_field("table", "string", "Null if its name is unknown."),
        optional_field("table_type", "string", "super, child or normal."),
        optional_field("stable", "string", "Of a child table that was created or lost rows."),
        optional_field("change", "string", "What an alter did, such as add_column."),
        optional_field("new_name", "string", "After a rename."),
        {"name": "columns", "type": {"type": "array", "items": _COLUMN}, "default": []},
        {"name": "tags", "type": {"type": "array", "items": "Column"}, "default": []},
        optional_field("from_time", "long", "First deleted timestamp."),
        optional_field("to_time", "long", "Last deleted timestamp."),
        {"name": "precision", "type": "string", "doc": "Unit of those two: ms, us or ns."},
        {"name": "json", "type": "string", "doc": "TMQ's own description."},
    ],
}

_CHANGES = {
    1: "add_tag",
    2: "drop_tag",
    3: "rename_tag",
    4: "set_tag",
    5: "add_column",
    6: "drop_column",
    7: "widen_column",
    8: "widen_tag",
    9: "set_options",
    10: "rename_column",
    11: "add_tag_index",
    12: "drop_tag_index",
    13: "compress_column",
    14: "add_column",
    15: "set_tag",
    18: "add_column",
    19: "set_tag",
    20: "set_tag",
}
_DECIMALS = (Type.DECIMAL, Type.DECIMAL64)
_DELETE = re.compile(r"delete from `(.*)` where `(?:.*` >= (-?\d+) (?:and `.*` <= (-?\d+))?)?", re.DOTALL)
# The client cuts a delete's text here, perhaps in the middle of a number.
_MAX_DELETE_BYTES = 255
_MAX_LISTED_TIMES = 100
_EMPTY: Event = dict.fromkeys(("table", "table_type", "stable", "change", "new_name", "from_time", "to_time"))


class Change(NamedTuple):
    """What happened to one table: enough to keep caches current, and far cheaper to make than its event."""

    kind: str
    table: str | None
    table_type: str | None
    stable: str | None
    entry: dict[str, Any]
    """TMQ's own description."""
    times: tuple[int | None, int | None] = (None, None)
    """The first and the last timestamp of a delete, where they are known."""

    @property
    def is_delete(self) -> bool:
        return self.kind in (DELETE, INEXACT_DELETE)

    @property
    def tells_stable(self) -> bool:
        """Whether `stable` is that of the table. For other changes, None only means that it is not given."""
        return self.kind == "create" or (self.is_delete and self.table_type is not None)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DamagedError("its description of a table change cannot be read") from None


def changes_of(meta: bytes) -> list[Change]:
    """Gives a change for each table, in the WAL's order."""
    with _reading():
        root = json.loads(meta.decode(errors="replace"), strict=False)
        return [_change(one) for entry in root.get("metas", [root]) for one in _by_table(entry)]


def _by_table(entry: dict[str, Any]) -> list[dict[str, Any]]:
    if created := entry.pop("createList", None):
        return [{"type": "create", "tableType": "child", **child} for child in created]
    if dropped := entry.pop("tableNameList", None):
        return [entry | {"tableName": name} for name in dropped]
    if retagged := entry.pop("tables", None):
        return [entry | table for table in retagged]
    return [entry]


def _change(entry: dict[str, Any]) -> Change:
    kind, table = entry.get("type", "unknown"), entry.get("tableName") or None
    if kind == "alter" and _CHANGES.get(entry.get("alterType", 0)) == "set_tag":
        kind = "set_tag"
    elif kind == DELETE:
        return _described_delete(entry)
    return Change(kind, table, entry.get("tableType") or None, entry.get("using"), entry)


def event_of(change: Change, declared: event_tags.Declared) -> Event:
    """Makes the event of a change. The caller adds where it comes from."""
    entry = change.entry
    with _reading():
        tags = entry.get("tags") or []
        if change.kind == "set_tag":
            tags = event_tags.of_set_tag(entry, declared)
        elif change.kind == "create" and change.table_type == "child":
            tags = event_tags.of_new_table(tags, declared)
        event = _EMPTY | {
            "kind": change.kind,
            "table": change.table,
            "table_type": change.table_type,
            "stable": change.stable,
            "columns": [_column(column) for column in entry.get("columns") or ()],
            "tags": [_column(tag) for tag in tags],
            "json": json.dumps(entry, ensure_ascii=False, separators=(",", ":")),
        }
        if change.kind in ("alter", "set_tag"):
            event |= _alter(change)
        event["from_time"], event["to_time"] = change.times
        return event


def _described_delete(entry: dict[str, Any]) -> Change:
    sql = entry["sql"]
    if not (found := _DELETE.match(sql)):
        raise ValueError(sql)
    whole = len(sql.encode()) < _MAX_DELETE_BYTES
    times = int(found[2]) if found[2] else None, int(found[3]) if found[3] and whole else None
    return Change(DELETE, found[1], None, None, entry, times)


def alteration(change: Change) -> str:
    return _CHANGES.get(change.entry.get("alterType", 0), "other")


def surplus_details(times: list[int]) -> dict[str, Any]:
    return {"rows": len(times), "timestamps": [str(time) for time in times[:_MAX_LISTED_TIMES]]}


def surplus_event(table: str, times: list[int]) -> Event:
    """The audit has found records with these timestamps, in ascending order, whose rows are not stored."""
    return new_event("surplus", table, surplus_details(times), from_time=times[0], to_time=times[-1])


def new_event(kind: str, table: str | None, details: dict[str, Any], **fields: Any) -> Event:
    """Makes an event of the bridge's own. `details` take the place of TMQ's description."""
    event: Event = {"kind": kind, "table": table, "columns": [], "tags": []}
    return _EMPTY | event | {"json": json.dumps(details, ensure_ascii=False)} | fields


def _alter(change: Change) -> Event:
    what, entry = alteration(change), change.entry
    event: Event = {"change": what, "new_name": entry.get("colNewName")}
    if "colName" in entry and what != "set_tag":
        event["tags" if "tag" in what else "columns"] = [_column(entry)]
    return event


def _column(entry: dict[str, Any]) -> dict[str, Any]:
    code = entry.get("type" if "name" in entry else "colType", -1)
    value = None if entry.get("colValueNull") else entry.get("value", entry.get("colValue"))
    if isinstance(value, str) and len(value) > 1 and value[0] == value[-1] == '"':
        value = value[1:-1]
    return {
        "name": entry.get("name") or entry["colName"],
        "type": TYPE_WORDS.get(code),
        # For a decimal, 3.4 puts its packed precision and scale there.
        "length": None if code in _DECIMALS else entry.get("length", entry.get("colLength")),
        "value": value if value is None or isinstance(value, str) else json.dumps(value),
    }
