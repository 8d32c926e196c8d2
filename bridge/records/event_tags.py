"""Mends the tags in TMQ's description of an event, or leaves them out where it cannot be trusted.

TDengine's client prints that description, and gets it wrong in three ways:

- It stops at an empty NCHAR value, and leaves out that value and all later tags.
- For a new table it lists the names in the statement's order, but the values in the supertable's order.
- When one statement sets several tags, it cuts a number off two characters past its width in bytes.
"""

from collections.abc import Callable
from typing import Any

from bridge.blocks.columns import Column, Type

Tag = dict[str, Any]
Declared = Callable[[], tuple[Column, ...]]
"""Gives the supertable's tags as they are now, or none if it is gone. It may have to ask the catalog."""

_SPARE_CHARACTERS = 2
_WIDTHS = {
    **dict.fromkeys((Type.BOOL, Type.TINYINT, Type.TINYINT_UNSIGNED), 1),
    **dict.fromkeys((Type.SMALLINT, Type.SMALLINT_UNSIGNED), 2),
    **dict.fromkeys((Type.INT, Type.INT_UNSIGNED, Type.FLOAT), 4),
    **dict.fromkeys((Type.BIGINT, Type.BIGINT_UNSIGNED, Type.DOUBLE, Type.TIMESTAMP), 8),
}


def of_new_table(tags: list[Tag], declared: Declared) -> list[Tag]:
    """Every tag that is not NULL, or none."""
    if not all("value" in tag for tag in tags):
        return []
    if len(tags) < 2:
        return tags
    names = {tag["name"] for tag in tags}
    ordered = [column for column in declared() if column.name in names]
    if [column.type for column in ordered] != [tag["type"] for tag in tags]:
        return []
    return [tag | {"name": column.name} for tag, column in zip(tags, ordered, strict=True)]


def of_set_tag(entry: dict[str, Any], declared: Declared) -> list[Tag]:
    """Every tag that the statement set, or none. A tag that is set by a regular expression has no value."""
    if "colName" in entry:
        return [entry if "colValueNull" in entry else entry | {"colValue": ""}]
    tags: list[Tag] = entry.get("tags") or []
    return tags if all("colValueNull" in tag and not _may_be_cut(tag, declared) for tag in tags) else []


def _may_be_cut(tag: Tag, declared: Declared) -> bool:
    text = tag.get("colValue", "")
    width = len(text) - _SPARE_CHARACTERS
    if text.startswith('"') or width not in _WIDTHS.values():
        return False
    types = {column.name: column.type for column in declared()}
    return tag["colName"] not in types or _WIDTHS.get(types[tag["colName"]]) == width
