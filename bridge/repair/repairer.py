"""Begins the repairs of one vgroup."""

from collections.abc import Callable

from bridge.mirror.holes import NO_JOURNAL, Hole
from bridge.mirror.ports import Comparison, Repair
from bridge.records.context import MappingContext
from bridge.repair.announcing import ANNOUNCED, AnnouncedCopy
from bridge.repair.chunked import Means
from bridge.repair.comparison import RowComparison
from bridge.repair.export import Export
from bridge.repair.holes import HoleRepair


class SqlRepairer:
    """A `Repairer` that reads the stored rows through SQL.

    `to_topic` gives the context for an export's template, and makes no call.
    """

    def __init__(self, means: Means, to_topic: Callable[[str], MappingContext] | None = None) -> None:
        self._means = means
        self._to_topic = to_topic

    def journal_end(self) -> int:
        open_journal = self._means.open_journal
        return open_journal().end() if open_journal else NO_JOURNAL

    def begin(self, work: Hole | Comparison) -> Repair:
        if isinstance(work, Hole) and work.cause in ANNOUNCED and self._means.context.mapping.meta_topic:
            return AnnouncedCopy(self._means, work, self.begin_rows)
        return self.begin_rows(work)

    def begin_rows(self, work: Hole | Comparison) -> Repair:
        if isinstance(work, Comparison):
            return RowComparison(self._means, work)
        if work.to_topic is None:
            return HoleRepair(self._means, work)
        assert self._to_topic is not None
        return Export(self._means, work, self._to_topic(work.to_topic))
