"""Tells where a query topic's message may end in the middle of a WAL entry, and finds that place again.

The place is given by a mark: a hash of a block's row count, and of its first and last row. A block holds one
insert's rows of one table. So if the topic selects `tbname` and a timestamp, those two identify the block,
and the mark uses nothing else. Otherwise it uses every column, and two blocks can have the same mark.

From 3.4.1 on, a reply is one merged block of whole entries. It is never cut, but it may have to be searched
for a mark from before the server's upgrade.
"""

import hashlib
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

from bridge.blocks.columns import DamagedError, Type
from bridge.blocks.scan import scan_payload
from bridge.blocks.trimming import without_first_rows
from bridge.mirror.ports import Message, Source, Topic, WalRange
from bridge.tdengine.source_wrapper import SourceWrapper
from bridge.tdengine.topic_sql import SelectItem, TopicSql
from bridge.tdengine.topics import QueryTopic

MESSAGE_ROWS = 4096
# A vnode ends a message at a number of rows or after a time. With so long a time, only a message of that many
# rows can be cut, which the bridge can tell. Fewer rows are still sent as soon as the WAL's end is reached.
QUERY_CONFIG = {"min.poll.rows": str(MESSAGE_ROWS), "fetch.max.wait.ms": "600000"}

_SHORTEST_PAUSE_S = 0.001
# In backticks, the name is that of an ordinary column, which a table may have.
_QUOTED_TBNAME = re.compile(r"([^.]+\.\s*)?`tbname`")
# `SelectItem.alias` is an item's last word, which in `1000 + ts` is no alias.
_ENDS_IN_OPERAND = re.compile(r"[-+*/%<>=|&.]\s*(\w+|`[^`]+`)$")


def misleading_names(topic: Topic) -> frozenset[str]:
    """The names of a query topic's columns that must not be taken for the table's name or the timestamp."""
    time_column = topic.time_column if isinstance(topic, QueryTopic) else None
    items = TopicSql.parse(topic.sql).items
    names = set()
    for item in items:
        name = item.column if item.alias is None or _ENDS_IN_OPERAND.search(item.text) else item.alias
        if name == "tbname":
            is_honest = _is_table_name(item)
        else:
            is_honest = item.column is not None and item.column in (name, time_column, "_rowts", "_c0")
        if name is not None and not is_honest:
            names.add(name)
    if any(item.column == "*" for item in items) and not any(map(_is_table_name, items)):
        names.add("tbname")
    return frozenset(names)


def _is_table_name(item: SelectItem) -> bool:
    return item.column == "tbname" and not _QUOTED_TBNAME.match(item.text)


class QueryBlocks:
    """The `Blocks` of one message. It is used on the reader's thread."""

    def __init__(
        self,
        payload: bytes,
        message_rows: int,
        follows_loss: bool = False,
        earlier: Sequence[Self] = (),
        misleading: frozenset[str] = frozenset(),
        is_merged: bool = False,
    ) -> None:
        """`earlier` are the messages with this entry's other blocks, if this one lies wholly inside it.

        `is_merged` says that the server is known to merge blocks.
        """
        self._payload = payload
        self._scan = scan = scan_payload(payload)
        self.follows_loss = follows_loss
        columns = scan.layouts[0].columns if scan.layouts else ()
        tables = [i for i, c in enumerate(columns) if c.name == "tbname" and c.name not in misleading]
        times = [
            i for i, c in enumerate(columns) if c.type is Type.TIMESTAMP and not c.name.startswith("now")
        ]
        true_times = [i for i in times if columns[i].name not in misleading]
        has_table = len(tables) == 1
        self.is_named = has_table and bool(true_times)
        """A mark is then unique within a WAL entry."""
        # Other columns are left out where possible, since a tag may have changed when it is read again.
        self._key = [tables[0], true_times[0]] if self.is_named else range(len(columns))
        # Earlier releases made marks from the first timestamp, whatever it was. Beside the table's true name,
        # such a mark still finds its block.
        former_key = [tables[0], times[0]] if has_table and times else self._key
        self._keys = [self._key] if former_key == self._key else [self._key, former_key]
        self.is_merged = len(scan) == 1 and (is_merged or (has_table and self._has_two_tables(tables[0])))
        may_be_cut = scan.rows >= message_rows and not self.is_merged
        self.cut = self._mark(len(scan) - 1, self._key) if may_be_cut else None
        if self.cut and earlier and sum(len(part._find(self.cut)) for part in (*earlier, self)) > 1:
            # An earlier block of this entry has the same mark. A search would end there, and repeat the rows
            # in between. So the mark is changed to one that no block has, and a search stops the vgroup.
            self.cut += "?"

    def after(self, mark: str) -> bytes | None:
        if self.is_merged and self.is_named:
            return self._after_rows(mark)
        found = self._find(mark)
        # With the table's name, further blocks with this mark are from later entries. Without it, they may be
        # from other tables in the same entry, and there is no telling which one was meant.
        is_known = len(found) == 1 or (found and self.is_named)
        return self._scan.payload_from(found[0] + 1) if is_known else None

    def has(self, mark: str) -> bool:
        return bool(self._find(mark))

    def _has_two_tables(self, column: int) -> bool:
        first, last = (self._scan.cells(0, row, 1)[0][column] for row in (0, self._scan.rows - 1))
        return first != last

    def _after_rows(self, mark: str) -> bytes | None:
        """The marked block began with its table's rows here. A later entry's rows may follow on directly."""
        try:
            rows = self._scan.cells(0, 0, self._scan.rows)
            table, first = self._key[0], 0
            for last, row in enumerate(rows):
                if row[table] != rows[first][table]:
                    first = last
                if any(_mark(last - first + 1, rows[first], row, key) == mark for key in self._keys):
                    return without_first_rows(self._payload, last + 1)
        except DamagedError:
            pass
        return None

    def _find(self, mark: str) -> list[int]:
        return self._marked.get(mark, [])

    @cached_property
    def _marked(self) -> dict[str, list[int]]:
        marked: dict[str, list[int]] = {}
        try:
            for block in range(len(self._scan)):
                for mark in {self._mark(block, key) for key in self._keys}:
                    marked.setdefault(mark, []).append(block)
        except DamagedError:
            return {}
        return marked

    def _mark(self, block: int, key: Sequence[int]) -> str:
        scan, rows = self._scan, self._scan.row_count(block)
        return _mark(rows, scan.cells(block, 0, 1)[0], scan.cells(block, rows - 1, 1)[0], key)


def _mark(rows: int, first: Sequence[bytes | None], last: Sequence[bytes | None], key: Sequence[int]) -> str:
    """Made from the columns in `key`. Marks are stored in checkpoints, so this must not change."""
    digest = hashlib.sha256(b"%d" % rows)
    for cell in (cells[i] for cells in (first, last) for i in key):
        digest.update(b"-" if cell is None else b" %d:%b" % (len(cell), cell))
    return digest.hexdigest()[:24]


class QuerySource(SourceWrapper):
    """A `Source` whose messages have their `blocks`.

    At a rebalance the client discards the replies that are in flight, and asks again. The only sign is a WAL
    range that is unknown until the next reply, and a poll that waits would hide it. So this polls without
    waiting, looks at the ranges after each poll, and sleeps in between. It is used by one thread.
    """

    def __init__(
        self,
        source: Source,
        message_rows: int = MESSAGE_ROWS,
        misleading: frozenset[str] = frozenset(),
        is_merged: bool = False,
    ) -> None:
        """`misleading` is what `misleading_names` gives for the topic."""
        super().__init__(source)
        self._message_rows = message_rows
        self._misleading = misleading
        self._is_merged = is_merged
        self._has_polled = False
        self._vgroups: set[int] = set()
        self._disturbed: set[int] = set()
        """The vgroups that may have lost a reply since their last message."""
        self._entries: dict[int, list[QueryBlocks]] = {}
        """By vgroup, the messages of the entry that is cut, where blocks do not name their tables."""
        self._pause_s = _SHORTEST_PAUSE_S

    def assignment(self) -> dict[int, WalRange | None] | None:
        assignment = self._source.assignment()
        if assignment is not None and not self._has_polled:
            # No request has been sent, so gaining these vgroups has lost no reply.
            self._vgroups = set(assignment)
        return assignment

    def poll(self, timeout_s: float) -> Message | None:
        self._has_polled = True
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
            blocks = QueryBlocks(
                message.payload, self._message_rows, follows_loss, earlier, self._misleading, self._is_merged
            )
        except DamagedError:
            return message
        # One block with two tables shows what the server's version may not have told.
        self._is_merged |= blocks.is_merged
        if blocks.cut and not blocks.is_named:
            self._entries[message.vgroup] = [*earlier, blocks]
        return replace(message, blocks=blocks)

    def _round(self) -> Message | None:
        message = self._source.poll(0)
        assignment = self._source.assignment() or {}
        if assignment.keys() != self._vgroups:
            # When it gains a vgroup, the client asks for all ranges at once, so none shows as unknown.
            self._disturbed |= self._vgroups | assignment.keys()
            self._vgroups = set(assignment)
        self._disturbed.update(vgroup for vgroup, wal in assignment.items() if wal is None)
        return message
