"""Asks a mapping's workers to send single rows, in as many rounds as their checkpoints need."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

from bridge.mirror.checkpoint import Checkpoint, Committed
from bridge.operations.positions import backfill
from bridge.operations.positions.editor import CheckpointEditor
from bridge.repair import named_rows
from bridge.repair.named_rows import Cause, NamedRow

Row = tuple[str, int, int | bytes | None]
"""A table, a timestamp, and any composite key."""


class RowRepair:
    """Has the running bridge send the rows that `verify` has found broken.

    `arrived` gives those of the rows that have got a record since they were judged. It is asked while the
    vgroup's worker is fenced, and the request commits only if no worker has acquired the vgroup since. So a
    row that the audit or another repair has sent is never asked for.
    """

    def __init__(
        self,
        editor: CheckpointEditor,
        rows: Mapping[Row, Cause],
        arrived: Callable[[], Collection[Row]],
        stables: Mapping[str, str | None],
    ) -> None:
        """`stables` has the supertables of a changelog's tables, by their records."""
        self._stables = stables
        self.asked: Counter[Cause] = Counter()
        self._editor = editor
        self._rows = rows
        self._arrived = arrived

    def run(self) -> Iterator[backfill.CopyStatus]:
        """Ends when every vgroup has sent its rows, and raises if one will not."""
        backfill.check_possible(self._editor, "verify")
        waiting = self._by_vgroup()
        total, done = sum(map(len, waiting.values())), 0
        while waiting:
            counts = {vgroup: named_rows.fitting(rows) for vgroup, rows in waiting.items()}
            requested: dict[int, Committed] = {}
            # One after the other, since a fenced worker waits only a moment before it acquires again.
            for vgroup, count in counts.items():
                requested |= self._request(vgroup, waiting[vgroup][:count])
            waiting = {vgroup: rest for vgroup, rows in waiting.items() if (rest := rows[counts[vgroup] :])}
            for step in backfill.follow(self._editor, requested, "verify") if requested else ():
                rows = done + round(step.share * sum(counts.values()))
                yield replace(step, share=rows / total, rows=rows)
            done += sum(counts.values())

    def _by_vgroup(self) -> dict[int, list[NamedRow]]:
        """Sorts the rows into their vgroups. A dropped table is in none, unless a changelog has its rows."""
        editor = self._editor
        by_table: dict[str, list[NamedRow]] = defaultdict(list)
        for (table, time, key), cause in self._rows.items():
            named_key = key.hex() if isinstance(key, bytes) else key
            # A delete takes every composite key of its timestamp.
            by_table[table].append(
                NamedRow(None, table, cause, time, None if cause == "extra" else named_key)
            )
        found: dict[int, list[NamedRow]] = defaultdict(list)

        def place(table: str, stable: str | None, vgroup: int) -> None:
            rows = sorted(by_table.pop(table), key=lambda row: (row.cause, row.time))
            found[vgroup] += (row._replace(stable=stable) for row in rows)

        for vgroup in editor.topic.vgroups:
            stables = editor.catalog.stables_of(editor.topic.database, vgroup, list(by_table))
            for table in sorted(stables, key=lambda table: (stables[table] or "", table)):
                place(table, stables[table], vgroup)
        for table in sorted(by_table.keys() & self._stables.keys()):
            place(table, self._stables[table], editor.topic.vgroups[0])
        return found

    def _request(self, vgroup: int, rows: list[NamedRow]) -> dict[int, Committed]:
        editor = self._editor

        def still_wanted() -> list[NamedRow]:
            arrived = self._arrived()
            return [row for row in rows if _row_of(row) not in arrived]

        def with_rows(_: int, checkpoint: Checkpoint) -> Checkpoint:
            nonlocal rows
            backfill.check_free(editor, checkpoint, "verify")
            if not (rows := still_wanted()):
                return checkpoint
            hole = named_rows.hole_of(rows, editor.mapping.history_rows_per_s)
            return replace(
                checkpoint, holes=(*checkpoint.holes, replace(hole, sequence=checkpoint.sequence + 1))
            )

        # This leaves little to read while the worker is fenced.
        if not (rows := still_wanted()):
            return {}
        requested = editor.edit("backfill", [vgroup], with_rows)
        self.asked.update(row.cause for row in rows)
        return requested if rows else {}


def _row_of(row: NamedRow) -> Row:
    return row.table, row.time, bytes.fromhex(row.key) if isinstance(row.key, str) else row.key
