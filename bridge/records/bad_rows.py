"""Notes the rows that went to the dead letters, so that they are sent as rows once the setting is mended."""

from itertools import accumulate

from bridge.blocks.columns import Layout
from bridge.mirror.holes import Cause, Hole
from bridge.mirror.ports import Output
from bridge.records import journal
from bridge.records.dead_letters import BadRow
from bridge.records.digest import Entry, Kind, Mark
from bridge.records.encode import Table
from bridge.records.families import Family
from bridge.records.names import is_utf8


def holes_of(
    bad_rows: list[BadRow],
    tables: list[Table],
    digesters: dict[tuple[Family, Layout], journal.Digester | None],
) -> Output:
    """Gives the holes of one scan's bad rows, and the entries that mark those rows in the journal."""
    scan, keys, marks = bad_rows[0].scan, journal.Writer(), journal.Writer()
    rows_before = [0, *accumulate(scan.row_count(block) for block in range(len(scan)))]
    for bad in bad_rows:
        keys.rows(journal.pick(scan, [rows_before[bad.block] + bad.row]), [tables[bad.block]], digesters)
    entries = [Entry(*entry) for chunk in keys.chunks() for entry in journal.entries(chunk)]
    if len(entries) < len(bad_rows):
        # A query topic need not select the table and the timestamp.
        return Output(holes=[Hole("bad_row", lacking=len(bad_rows))])
    for entry in entries:
        marks.entry(Kind.CORRECTION, entry.table, entry.time, entry.key, count=0, layout=Mark.DEAD_LETTER)
    # No statement can name a table whose name is not text, so its rows cannot be read again.
    readable = [entry for entry in entries if is_utf8(entry.table)]
    others = [entry for entry in entries if not is_utf8(entry.table)]
    stables = tuple(sorted({tables[bad.block].family.name for bad in bad_rows}))
    holes = [_hole("bad_row", readable, stables), _hole("bad_name", others, stables)]
    return Output(journal=marks.chunks(), holes=[hole for hole in holes if hole])


def _hole(cause: Cause, entries: list[Entry], stables: tuple[str, ...]) -> Hole | None:
    if not entries:
        return None
    tables = tuple(sorted({entry.table.decode(errors="replace") for entry in entries}))
    times = [entry.time for entry in entries]
    return Hole(cause, tables, min(times), max(times) + 1, lacking=len(entries), stables=stables)
