"""Sentences for the log and the status, in which the bridge tells a user what to do."""

import glob
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from bridge.errors import StopError
from bridge.mirror.checkpoint import ALL_TABLES
from bridge.mirror.holes import NO_JOURNAL, REQUESTED, Hole, Holes

_SHOWN_TABLES = 20
_PLACEHOLDER = re.compile(r"(`tmq-bridge [a-z ]+)MAPPING")

HIDDEN = "a change of their tags hid them from TMQ, and no new consumer group could be made in time"
HELD_UP = (
    "Its rows wait for a safe reading: TDengine gives no new consumer group, as while it moves a vgroup, or "
    "a query topic's tables are dropped every few seconds. Nothing is lost while they wait. See SHOW "
    "TRANSACTIONS, or space the drops out."
)


def for_mapping(mapping: str, error: StopError) -> StopError:
    """Puts the name into the error's commands. Code that does not know it writes MAPPING there."""
    error.args = (_PLACEHOLDER.sub(lambda found: found[1] + mapping, str(error)),)
    return error


@contextmanager
def naming(mapping: str) -> Iterator[None]:
    """Applies `for_mapping` to a stop that is raised inside."""
    try:
        yield
    except StopError as error:
        for_mapping(mapping, error)
        raise


def listed(tables: Sequence[str]) -> str:
    shown = ", ".join("any table" if table == ALL_TABLES else repr(table) for table in tables[:_SHOWN_TABLES])
    return shown + (f" and {len(tables) - _SHOWN_TABLES:,} more" if len(tables) > _SHOWN_TABLES else "")


def holes_advice(mapping: str, holes: Holes) -> str | None:
    """Says what Kafka lacks and what mends that. None if every hole is a copy that somebody asked for."""
    advice = [hole_advice(mapping, hole) for hole in holes if hole.cause not in REQUESTED]
    return " ".join(dict.fromkeys(advice)) or None


def hole_advice(mapping: str, hole: Hole) -> str:
    tables = listed(hole.tables or [ALL_TABLES])
    rows = f"{hole.lacking:,} row" if hole.lacking == 1 else f"{hole.lacking:,} rows"
    verify = f"`tmq-bridge verify {mapping} --repair`"
    accept = f"To go without them: `tmq-bridge holes {mapping} --accept {hole.cause}`."
    match hole.cause:
        case "filter":
            return "The filter has changed, and the stored rows of the tables that it adds are being copied."
        case "columns":
            return f"A column of {tables} was dropped or renamed, and the changelog sends the rows again."
        case "export":
            return f"Stored rows of {tables} are being copied to {hole.to_topic}."
        case "gap":
            return "Unread WAL has expired, and the stored rows are being copied in its place."
        case "tags":
            return (
                f"Rows of {tables} may be missing: {HIDDEN}. The audit sends them within seconds, and "
                "clears this once the tags rest and there is a new group. If it is off or only reports, "
                f"run {verify} then."
            )
        case "bad_row":
            sending = f"the bridge sends them at a reload, or after `tmq-bridge resume {mapping}`"
            if hole.journal_from == NO_JOURNAL:
                sending = f"copy them, and others again, with `{_backfill_command(mapping, hole)}`"
            return (
                f"Kafka has {rows} of {tables} only as dead letters, which give the reason. Mend that "
                f"setting, and {sending}. {accept}"
            )
        case "bad_name":
            return (
                f"The name of {tables} is not UTF-8, so Kafka lacks its rows. Have the writer mend the "
                f"name, or leave the table out with `tables.exclude` or the topic's filter. {accept}"
            )
        case "audit":
            return (
                f"The audit has found {rows} of {tables} that Kafka lacks. End `audit.mode: report` if it is "
                f"set, or send them with {verify}."
            )
        case "unverified" if hole.lacking:
            return f"Kafka lacks {rows} of {tables} that the audit cannot send. Run {verify}. {accept}"
        case "unverified":
            return (
                f"The audit can no longer tell whether Kafka has all rows of {tables}. {verify} finds out, "
                f"and sends any that are missing. {accept}"
            )
    return f"Stored rows of {tables} are being copied."


def _backfill_command(mapping: str, hole: Hole) -> str:
    tables = hole.tables if len(hole.tables) <= _SHOWN_TABLES else ()
    options = (word for table in tables for word in ("--table", glob.escape(table)))
    return shlex.join(["tmq-bridge", "backfill", mapping, *options])


def duration(seconds: float) -> str:
    """Rounded down."""
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(int(seconds), 0)} s"


def rate(rows_per_s: float) -> str:
    """Has decimals below 10, so that a trickle does not read as no rows at all."""
    return f"{rows_per_s:.2g}" if rows_per_s < 10 else f"{rows_per_s:,.0f}"
