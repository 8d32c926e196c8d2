"""Follows the events that rename columns and tags, and takes left-out values out of the others."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from bridge.columns import lineage
from bridge.columns.lineage import Declared, Lineages
from bridge.records import event_tags, events
from bridge.records.context import MappingContext
from bridge.records.families import TYPE_WORDS, Family

_TIME_RANGE = re.compile(r"delete from `[^`]*` where `[^`]*` >= -?\d+ and `[^`]*` <= -?\d+")
_WITHOUT_VALUES = ("type", "tableType", "tableName", "alterType", "using", "tagNum", "createList", "columns")


def follow_names(context: MappingContext, change: events.Change) -> None:
    """Records a change of names. Call it for each event in order, before any later row is converted."""
    settings, table = context.mapping.columns, change.table
    if settings.allows_all or table is None or context.topic.table not in (None, table):
        return
    if change.table_type in ("super", "normal") and (step := _step(context, change, table)):
        context.chooser.choices.follow(table, step)


def _step(
    context: MappingContext, change: events.Change, table: str
) -> Callable[[Lineages], Lineages] | None:
    entry = change.entry
    if change.kind == "create":
        columns = [_declared(column, False, id_) for id_, column in enumerate(entry.get("columns") or (), 1)]
        first = columns + [_declared(tag, True, None) for tag in entry.get("tags") or ()]
        # Each step reads Kafka, and a first start may meet thousands of these events.
        if context.chooser.choices.is_as_created(table, first):
            return None
        return partial(lineage.created, first=first)
    if change.kind != "alter" or not (name := entry.get("colName")):
        return None
    match events.alteration(change):
        case "rename_tag" | "rename_column" as what if new := entry.get("colNewName"):
            return partial(lineage.renamed, old=name, new=new, is_tag=what == "rename_tag")
        case "drop_tag" | "drop_column":
            return partial(lineage.dropped, name=name)
        case "add_tag":
            return partial(lineage.tag_added, name=name)
    # Whatever else has changed, the catalog's new state is stored while the names still match it.
    return lambda known: known


def _declared(entry: dict[str, Any], is_tag: bool, id_: int | None) -> Declared:
    return Declared(entry.get("name", ""), TYPE_WORDS.get(entry.get("type", 0), ""), is_tag, id_)


def without_left_out(
    context: MappingContext, change: events.Change, family_of: Callable[[], Family | None]
) -> events.Change:
    """The change, with a description that has no value which `columns` leaves out.

    `family_of` gives the supertable of the changed table, or None if that can no longer be told.
    """
    entry = change.entry
    if context.mapping.columns.allows_all:
        return change
    if "sql" in entry and not _TIME_RANGE.fullmatch(entry["sql"]):
        return change._replace(entry={key: value for key, value in entry.items() if key != "sql"})
    listed = [entry] if "colName" in entry else entry.get("tags") or []
    # From 3.4.3 on, a normal table's events can have the values of tags too.
    if not (change.kind == "set_tag" or any("value" in tag or "colValue" in tag for tag in listed)):
        return change
    bare = {key: value for key, value in entry.items() if key in _WITHOUT_VALUES}
    if (family := family_of()) is None:
        return change._replace(entry=bare)
    choice = family.choice
    is_harmless = all(choice.allows_in_event(_name(tag)) for tag in listed)
    if is_harmless and ("colName" in entry or not (choice.left_out or "where" in entry)):
        return change
    # TMQ can list a value under another tag's name, so only those that can be put right are kept.
    is_new = change.kind == "create"
    tags = event_tags.of_new_table(listed, lambda: family.description.tags) if is_new else listed
    return change._replace(entry=bare | {"tags": [tag for tag in tags if choice.allows_in_event(_name(tag))]})


def _name(tag: dict[str, Any]) -> str:
    return str(tag.get("name") or tag.get("colName"))
