"""Turns stored rows into records, with the headers that say why they come out of order."""

import uuid
from collections.abc import Sequence

from bridge.mirror.ports import Output
from bridge.records import journal
from bridge.records.context import MappingContext
from bridge.records.dead_letters import Headers
from bridge.records.delete_records import Delete, DeleteEncoder
from bridge.records.emitter import Emitter
from bridge.records.encode import Table
from bridge.repair.judging import SqlAnswer
from bridge.repair.verdicts import RowFinding

_COPY: Headers = [("tmq.backfill", b"true")]
_MISSING: Headers = [("tmq.repair", b"missing")]
_DIFFERENT: Headers = [("tmq.repair", b"different")]
_SURPLUS: Headers = [("tmq.repair", b"surplus")]


class Sender:
    """Encodes one repair's rows, deletes and dead letters, on that vgroup's worker thread."""

    def __init__(
        self, context: MappingContext, vgroup: int, origin: str, retries_bad_rows: bool = False
    ) -> None:
        """`origin` takes the place of the WAL's range in the header `tmq.source`."""
        self.source = f"{context.site}/{context.topic.name}/{vgroup}/{origin}"
        self._copies, self._missing, self._different = (
            Emitter(context, marks, retries_bad_rows) for marks in (_COPY, _MISSING, _DIFFERENT)
        )
        self._deletes = DeleteEncoder(context)

    def delete(self, deletes: list[Delete], is_copy: bool) -> Output:
        return self._deletes.deletes(deletes, self.source, _COPY if is_copy else _SURPLUS)

    def copy(self, answer: SqlAnswer, rows: Sequence[int]) -> Output:
        return self._emit(self._copies, answer, rows)

    def prepare_copies(self, answers: list[SqlAnswer]) -> None:
        self._copies.plan_ahead([(a.selection.family, a.scan.layouts[0]) for a in answers if a.scan.rows])

    def repair(self, answer: SqlAnswer, rows: Sequence[int], finding: RowFinding) -> Output:
        is_missing = finding in (RowFinding.MISSING, RowFinding.DEAD_LETTER)
        return self._emit(self._missing if is_missing else self._different, answer, rows)

    def letter(self, document: dict[str, object]) -> Output:
        return Output(self._missing.letters(self._new_place(), self.source, document))

    def _emit(self, emitter: Emitter, answer: SqlAnswer, rows: Sequence[int]) -> Output:
        if not rows:
            return Output()
        scan = answer.scan if len(rows) == answer.scan.rows else journal.pick(answer.scan, sorted(rows))
        tables = [Table(answer.selection.family, [])] * len(scan)
        return emitter.emit(scan, tables, self.source, self._new_place())

    def _new_place(self) -> str:
        return f"{self.source}/{uuid.uuid4().hex}"
