"""The one way by which stored rows reach Kafka: read a chunk, wait for TMQ, and send what Kafka lacks."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace

from bridge.errors import RetryError
from bridge.mirror.ports import Chunk, Clock
from bridge.records.context import MappingContext
from bridge.repair.index import IndexLostError, Journal, JournalIndex
from bridge.repair.judging import Judged, SqlAnswer, judge_answer
from bridge.repair.verdicts import RowFinding, RowVerdict
from bridge.tdengine.catalog import Catalog

# A chunk is read so many times in all if rows that Kafka lacks keep changing before they can be sent.
_READINGS = 3


@dataclass(frozen=True, slots=True)
class Means:
    """What a vgroup's repairs work with. Each opens connections of its own."""

    context: MappingContext
    vgroup: int
    open_catalog: Callable[[], Catalog]
    open_journal: Callable[[], Journal] | None
    """None if the vgroup is not audited, so that every stored row counts as missing."""
    clock: Clock


class ChunkedRepair(ABC):
    """A `Repair` that judges each chunk by the journal. Subclasses choose the rows and act on verdicts."""

    wanted: Set[RowFinding]
    """The findings that count as a row which Kafka lacks."""

    def __init__(self, means: Means) -> None:
        self.means = means
        self.catalog = means.open_catalog()
        self.index: JournalIndex | None = None
        self._answers: list[SqlAnswer] = []
        self._read_in = 0
        self._readings = 0

    @abstractmethod
    def open_index(self) -> JournalIndex | None:
        """None if there is no journal, so that every row counts as missing."""

    @abstractmethod
    def read_answers(self) -> list[SqlAnswer]:
        """Reads the next chunk. Until `conclude` has returned, that is the same one again."""

    @abstractmethod
    def conclude(self, judged: list[Judged]) -> Chunk: ...

    def read(self, pending: list[bytes]) -> bool:
        with self._closing_index_on(RetryError):
            self.index = self.index or self.open_index()
            if self.index and not self.index.load():
                return False
        with self._closing_index_on(IndexLostError):
            if self.index:
                self.index.follow(pending)
                self._read_in = self.index.new_epoch()
            self._answers = self.read_answers()
        return True

    def finish(self, pending: list[bytes]) -> Chunk | None:
        answers, self._answers = self._answers, []
        with self._closing_index_on(IndexLostError):
            if self.index:
                self.index.follow(pending)
            judged = [judge_answer(answer, self.index, self._read_in) for answer in answers]
            if self._readings + 1 < _READINGS and any(self.overtaken(each) for each in judged):
                self._readings += 1
                return None
            chunk = self.conclude(judged)
        self._readings = 0
        if self.index:
            self.index.leave_out(chunk.output.journal)
        if self.means.context.mapping.changelog and chunk.output.rows:
            families = {table: family for answer in answers for table, family in answer.families.items()}
            return replace(chunk, families=families)
        return chunk

    def committed(self, journal: list[bytes]) -> None:
        if self.index:
            self.index.committed(journal)

    def close(self) -> None:
        self._close_index()
        self.catalog.close()

    def overtaken(self, judged: Judged) -> list[RowVerdict]:
        """The rows that Kafka lacks, and that must not be sent as they were read."""
        return [v for v in judged.verdicts if v.is_overtaken and v.finding in self.wanted]

    def lacking(self, judged: Judged) -> dict[RowFinding, list[int]]:
        """The places of the rows to send."""
        rows: dict[RowFinding, list[int]] = defaultdict(list)
        if RowFinding.MISSING in self.wanted:
            rows[judged.answer.finding] += judged.unlisted
        for verdict in judged.verdicts:
            if verdict.stored and verdict.finding in self.wanted and not verdict.is_overtaken:
                finding = judged.answer.finding if verdict.finding is RowFinding.MISSING else verdict.finding
                rows[finding].append(verdict.stored.number)
        return rows

    @contextmanager
    def _closing_index_on(self, error: type[RetryError]) -> Iterator[None]:
        """After this error the index lacks entries, so the next reading must open a new one."""
        try:
            yield
        except error:
            self._close_index()
            raise

    def _close_index(self) -> None:
        if index := self.index:
            self.index = None
            index.close()
