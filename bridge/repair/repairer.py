"""Begins the repairs of one vgroup."""

from bridge.mirror.holes import NO_JOURNAL, Hole
from bridge.mirror.ports import Comparison, Repair
from bridge.repair.chunked import Means
from bridge.repair.comparison import RowComparison
from bridge.repair.holes import HoleRepair


class SqlRepairer:
    """A `Repairer` that reads the stored rows through SQL."""

    def __init__(self, means: Means) -> None:
        self._means = means

    def journal_end(self) -> int:
        open_journal = self._means.open_journal
        return open_journal().end() if open_journal else NO_JOURNAL

    def begin(self, work: Hole | Comparison) -> Repair:
        if isinstance(work, Comparison):
            return RowComparison(self._means, work)
        return HoleRepair(self._means, work)
