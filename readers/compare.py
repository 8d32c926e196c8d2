"""Judges what a reader decoded against what was written."""

import json
import struct
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from chaos.rig import outcome, say
from readers.rows import Row, kind

_EPOCH = datetime.fromtimestamp(0, UTC)


def exact_json(text: str | bytes) -> Any:
    """With every digit of each number."""
    return json.loads(text, parse_float=Decimal)


def typed(row: Row) -> Row:
    """A reader prints numbers as numbers or text, bytes in hex, and times in ISO 8601 or milliseconds."""
    return {name: None if value is None else _typed(kind(name), value) for name, value in row.items()}


def _typed(declared: str, value: Any) -> Any:
    match declared:
        case "VARCHAR" | "NCHAR":
            return value
        case "BOOL":
            return {"true": True, "false": False}.get(value, value)
        case "FLOAT":
            return struct.unpack("f", struct.pack("f", float(value)))[0]
        case "DOUBLE":
            return float(value)
        case "VARBINARY" | "GEOMETRY":
            return value if isinstance(value, bytes) else bytes.fromhex(value.removeprefix("\\x"))
        case "TIMESTAMP" if ":" in str(value):
            moment = datetime.fromisoformat(value)
            since = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
            return Decimal(since // timedelta(microseconds=1)) / 1000
    return Decimal(value)


def without(rows: Iterable[Row], *names: str) -> list[Row]:
    return [{name: value for name, value in row.items() if name not in names} for row in rows]


def as_doubles(rows: Iterable[Row], names: Sequence[str]) -> list[Row]:
    """For a reader that holds these fields as doubles, which must then be the nearest ones."""
    return [row | {name: float(row[name]) for name in names if row.get(name) is not None} for row in rows]


def seen_in_milliseconds(rows: Iterable[Row]) -> list[Row]:
    """In `line`, a time in a field is an integer of nanoseconds."""
    return [row | {"seen": Decimal(row["seen"]) / 10**6} if row.get("seen") else row for row in rows]


def judge(title: str, written: Sequence[Row], decoded: Sequence[Row]) -> bool:
    """Prints each difference. Rows are matched by table and time, and a missing field counts as NULL."""

    def key(row: Row) -> tuple[str, str]:
        return row.get("tbname") or "", f"{Decimal(row['ts']):.3f}"

    wanted, found = ([typed(row) for row in rows] for rows in (written, decoded))
    wanted_keys, found_keys = Counter(map(key, wanted)), Counter(map(key, found))
    faults = [f"{row} is missing" for row in wanted_keys - found_keys]
    faults += [f"{row} is surplus" for row in found_keys - wanted_keys]
    by_key = {key(row): row for row in wanted}
    values = 0
    for row in found:
        if original := by_key.get(key(row)):
            for name in original | row:
                values += 1
                if original.get(name) != row.get(name):
                    faults.append(f"{key(row)} {name}: {row.get(name)!r}, and not {original.get(name)!r}")
    return report(f"{title}: {len(found)} rows, {values} values", faults)


def report(summary: str, faults: Sequence[str]) -> bool:
    say("\n    ".join([f"{outcome(not faults)} {summary}", *faults[:40]]))
    return not faults
