"""Chooses child tables by the values of their tags, for `backfill --tag`."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from bridge.blocks.columns import Column, Type
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.sql import identifier, literal

_TEXT = (Type.VARCHAR, Type.NCHAR)
_REAL = (Type.FLOAT, Type.DOUBLE)
_BOOLEANS = {"true": "true", "1": "true", "false": "false", "0": "false"}


def with_tags(
    catalog: Catalog, database: str, stable: str, tables: list[str], wanted: Iterable[tuple[str, str]]
) -> list[str]:
    """Gives those of a supertable's `tables` that have each named tag, with one of its wanted values."""
    description = catalog.describe(database, stable)
    declared = {tag.name: tag for tag in description.tags} if description else {}
    tests: dict[str, list[str]] = defaultdict(list)
    for name, text in wanted:
        value = _value(declared[name], text) if name in declared else None
        tests[name] += [] if value is None else [f"{identifier(name)} = {value}"]
    if not all(tests.values()):
        return []
    condition = " AND ".join(f"({' OR '.join(alternatives)})" for alternatives in tests.values())
    found = catalog.children(database, stable, tables, condition)
    return [table for table in tables if table in found]


def _value(tag: Column, text: str) -> str | None:
    """Gives the text as SQL, or None if no tag of this type can have it. TDengine would take it for 0."""
    if tag.type in _TEXT:
        return literal(text)
    if tag.type is Type.BOOL:
        return _BOOLEANS.get(text.lower())
    if tag.type in _REAL:
        with suppress(ValueError):
            return repr(float(text)) if math.isfinite(float(text)) else None
    elif "INT" in tag.type.name or tag.type is Type.TIMESTAMP:
        return str(int(text)) if re.fullmatch(r"[-+]?[0-9]{1,20}", text) else None
    return None
