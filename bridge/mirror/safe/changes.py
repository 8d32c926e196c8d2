"""Finds the tag changes and the drops in TMQ's JSON description of table changes."""

import json
from dataclasses import dataclass
from typing import Any

from bridge.mirror.checkpoint import ALL_TABLES

# The `alterType` of each ALTER that is known to set no tag value: those of columns, tag columns, indexes and
# options. Any other counts as a tag change, so that one from a later TDengine cannot pass unnoticed.
_SETS_NO_TAG = {1, 2, 3, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 18}


@dataclass(frozen=True, slots=True)
class TableChanges:
    retagged: frozenset[str]
    """With `ALL_TABLES` if a tag may have been set on a table that the description does not name."""
    dropped: tuple[str, ...]
    has_supertable: bool = False
    """Someone has created, altered or dropped a supertable."""


def table_changes(meta: bytes) -> TableChanges:
    """Reads the JSON of a message that has no rows. A change that cannot be read may have set any tag."""
    try:
        root = json.loads(meta.decode(errors="replace"), strict=False)
        entries = root.get("metas", [root])
        return TableChanges(
            frozenset(_retagged(one) for entry in entries if _may_set_tag(entry) for one in _by_table(entry)),
            tuple(table for entry in entries if entry["type"] == "drop" for table in _dropped(entry)),
            any(entry.get("tableType") == "super" for entry in entries),
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        return TableChanges(frozenset([ALL_TABLES]), ())


def _may_set_tag(entry: dict[str, Any]) -> bool:
    return entry["type"] == "alter" and entry.get("alterType") not in _SETS_NO_TAG


def _by_table(entry: dict[str, Any]) -> list[dict[str, Any]]:
    """From 3.4.1 on, the tables of a SET TAG come in a list."""
    return [entry | table for table in entry.get("tables") or [{}]]


def _retagged(entry: dict[str, Any]) -> str:
    name: str = entry.get("tableName") or ""
    # A name that is not UTF-8 has lost bytes on the way, and could be taken for another table's.
    is_named = name and entry.get("tableType") == "child" and "\N{REPLACEMENT CHARACTER}" not in name
    return name if is_named else ALL_TABLES


def _dropped(entry: dict[str, Any]) -> list[str]:
    names: list[str] = entry.get("tableNameList") or [entry.get("tableName")]
    return list(filter(None, names))
