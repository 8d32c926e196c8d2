"""Sentences for the log and the status, in which the bridge tells a user what to do."""

import glob
import shlex
from collections.abc import Sequence

from bridge.mirror.checkpoint import ALL_TABLES

_SHOWN_TABLES = 20

HELD_UP = (
    "Its rows wait for a safe reading: tags are set, or a query topic's tables are dropped, every few "
    "seconds or more often. Nothing is lost while they wait. Pause those statements, or space them out."
)


def listed(tables: Sequence[str]) -> str:
    shown = ", ".join("any table" if table == ALL_TABLES else repr(table) for table in tables[:_SHOWN_TABLES])
    return shown + (f" and {len(tables) - _SHOWN_TABLES:,} more" if len(tables) > _SHOWN_TABLES else "")


def incomplete_advice(mapping: str, tables: Sequence[str]) -> str:
    """The reason of a vgroup whose checkpoint names these tables as incomplete."""
    are_few = len(tables) <= _SHOWN_TABLES and ALL_TABLES not in tables
    options = "".join(f" --table {shlex.quote(glob.escape(table))}" for table in tables) if are_few else ""
    return (
        f"Rows of {listed(tables)} may be missing: their tags changed too often for a safe reading. "
        "The audit sends them at its next pass. If it does not repair, or this lasts after the changes have "
        f"ended, copy the stored rows with `tmq-bridge backfill {mapping}{options}`."
    )


def unrepaired_advice(mapping: str, rows: int) -> str:
    return (
        f"The audit has found {rows:,} stored rows that Kafka lacks, and the log names their tables. "
        f"Send them with `tmq-bridge verify {mapping} --repair`, or end `audit.mode: report` if it is set."
    )


def duration(seconds: float) -> str:
    """Rounded down."""
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(int(seconds), 0)} s"
