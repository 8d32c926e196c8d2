"""Tells where a query topic's message may end in the middle of a WAL entry, and finds that place again."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

from bridge.blocks.columns import DamagedError, Type
from bridge.blocks.scan import scan_payload
from bridge.mirror.ports import Message, Source, WalRange

MESSAGE_ROWS = 4096
# With so long a time limit, only a message of that many rows is cut. Fewer rows are still sent at once.
QUERY_CONFIG = {"min.poll.rows": str(MESSAGE_ROWS), "fetch.max.wait.ms": "600000"}

_SHORTEST_PAUSE_S = 0.001


class QueryBlocks:
    def __init__(
        self, payload: bytes, message_rows: int, follows_loss: bool = False, earlier: Sequence[Self] = ()
    ) -> None:
        """`earlier` are the messages with this entry's other blocks, if this one lies wholly inside it."""
        self._scan = scan = scan_payload(payload)
        self.follows_loss = follows_loss
        columns = scan.layouts[0].columns if scan.layouts else ()
        tables = [i for i, column in enumerate(columns) if column.name == "tbname"]
        times = [
            i for i, c in enumerate(columns) if c.type is Type.TIMESTAMP and not c.name.startswith("now")
        ]
        self.is_named = bool(tables and times)
        # A tag may have another value when it is read again.
        self._telling = [tables[0], times[0]] if self.is_named else range(len(columns))
        self.cut = self._mark(len(scan) - 1) if scan.rows >= message_rows else None
        if self.cut and earlier and sum(len(part._find(self.cut)) for part in (*earlier, self)) > 1:
            # A search would end at the equal block before it. No block has this mark, so it stops instead.
            self.cut += "?"

    def after(self, mark: str) -> bytes | None:
        found = self._find(mark)
        # An entry has one block for a table. Without its name, equal blocks cannot be told apart.
        is_known = len(found) == 1 or (found and self.is_named)
        return self._scan.payload_from(found[0] + 1) if is_known else None

    def has(self, mark: str) -> bool:
        return bool(self._find(mark))

    def _find(self, mark: str) -> list[int]:
        return self._marked.get(mark, [])

    @cached_property
    def _marked(self) -> dict[str, list[int]]:
        marked: dict[str, list[int]] = {}
        try:
            for block in range(len(self._scan)):
                marked.setdefault(self._mark(block), []).append(block)
        except DamagedError:
            return {}
        return marked

    def _mark(self, block: int) -> str:
        """Stored in checkpoints, so it must not change. A block holds one insert's rows of one table."""
        scan, rows = self._scan, self._scan.row_count(block)
        digest = hashlib.sha256(b"%d" % rows)
        for cells in scan.cells(block, 0, 1) + scan.cells(block, rows - 1, 1):
            for cell in (cells[i] for i in self._telling):
                digest.update(b"-" if cell is None else b" %d:%b" % (len(cell), cell))
        return digest.hexdigest()[:24]


class QuerySource:
    """A `Source` whose messages have their `blocks`.

    At a rebalance the client discards the replies that are in flight, and asks again. The only sign is a WAL
    range that is unknown until the next reply. So it polls without waiting, and looks after each round.
    """

    def __init__(self, source: Source, message_rows: int = MESSAGE_ROWS) -> None:
        self._source = source
        self._message_rows = message_rows
        self._vgroups: set[int] = set()
        self._disturbed: set[int] = set()
        self._entries: dict[int, list[QueryBlocks]] = {}
        """By vgroup, the messages of the entry that is cut, where blocks do not name their tables."""
        self._pause_s = _SHORTEST_PAUSE_S

    def poll(self, timeout_s: float) -> Message | None:
        deadline = time.monotonic() + timeout_s
        while (message := self._round()) is None:
            if time.monotonic() >= deadline:
                return None
            self._pause_s = min(self._pause_s * 1.5, timeout_s / 4)
            time.sleep(self._pause_s)
        self._pause_s = _SHORTEST_PAUSE_S
        follows_loss = message.vgroup in self._disturbed
        self._disturbed.discard(message.vgroup)
        earlier = self._entries.pop(message.vgroup, [])
        earlier = earlier if message.start == message.end else []
        try:
            blocks = QueryBlocks(message.payload, self._message_rows, follows_loss, earlier)
        except DamagedError:
            return message
        if blocks.cut and not blocks.is_named:
            self._entries[message.vgroup] = [*earlier, blocks]
        return replace(message, blocks=blocks)

    def _round(self) -> Message | None:
        message = self._source.poll(0)
        assignment = self._source.assignment() or {}
        if assignment.keys() != self._vgroups:
            # A new vgroup makes the client ask for every range at once, which hides the sign.
            self._disturbed |= self._vgroups | assignment.keys()
            self._vgroups = set(assignment)
        self._disturbed.update(vgroup for vgroup, wal in assignment.items() if wal is None)
        return message

    def assignment(self) -> dict[int, WalRange | None] | None:
        return self._source.assignment()

    def positions(self, vgroups: Sequence[int]) -> dict[int, int]:
        return self._source.positions(vgroups)

    def seek(self, vgroup: int, offset: int) -> bool:
        return self._source.seek(vgroup, offset)

    def committed(self, vgroups: Sequence[int]) -> dict[int, int]:
        return self._source.committed(vgroups)

    def close(self) -> None:
        self._source.close()
