"""Copies stored rows to other topics than the mapping's own, for `backfill --to-topic`."""

from dataclasses import replace

from bridge.mirror.holes import Hole
from bridge.mirror.ports import Chunk
from bridge.records.context import MappingContext
from bridge.repair.chunked import Means
from bridge.repair.holes import HoleRepair
from bridge.repair.judging import Judged
from bridge.repair.sending import Sender

ORIGIN = "export"


class Export(HoleRepair):
    """Leaves the journal and the holes alone, since they tell what the mapping's own topics have.

    `target` converts to the other topics, and keeps no journal. What it cannot send is a dead letter.
    """

    def __init__(self, means: Means, hole: Hole, target: MappingContext) -> None:
        super().__init__(replace(means, context=target, open_journal=None), hole)
        self._sender = Sender(target, means.vgroup, ORIGIN)

    def conclude(self, judged: list[Judged]) -> Chunk:
        letters = [
            self._sender.letter({"kind": "table", "reason": "its name is not UTF-8", "table": name})
            for name in self._chunk_end.bad_names
        ]
        chunk = super().conclude(judged)
        chunk.output.holes.clear()
        for letter in letters:
            chunk.output.extend(letter)
        return chunk
