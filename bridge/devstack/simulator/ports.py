"""The model behind the bridge's own ports, for tests that use no socket."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from bridge.devstack.admin import StatementError
from bridge.devstack.simulator.consumer import Consumer
from bridge.devstack.simulator.sql import Connection
from bridge.devstack.simulator.topics import META
from bridge.mirror.ports import Message, WalRange
from bridge.tdengine.errors import EMPTY_POLL, NOT_NOW, VGROUP_MOVED, translate
from bridge.tdengine.sql import Block
from bridge.tdengine.tmq import data_message, wal_range


@contextmanager
def translated(ignored: set[int] | None = None) -> Iterator[None]:
    try:
        yield
    except StatementError as error:
        if error.code not in (ignored or ()):
            raise translate(error.code, error.text) from None


class ModelSource:
    """A `Source`."""

    def __init__(self, consumer: Consumer) -> None:
        self.consumer = consumer

    def poll(self, timeout_s: float) -> Message | None:
        reply = None
        with translated(EMPTY_POLL):
            reply = self.consumer.poll(timeout_s)
        if reply is None:
            return None
        meta = json.dumps(reply.event).encode() if reply.event else b""
        if reply.kind == META:
            return Message(reply.vgroup, reply.start, reply.end, meta=meta, raw_delete=reply.raw_delete)
        return data_message(reply.vgroup, reply.start, reply.payload, meta)

    def assignment(self) -> dict[int, WalRange | None] | None:
        with translated(VGROUP_MOVED):
            return {v: wal_range(begin, end) for v, (_, begin, end) in self.consumer.assignment().items()}
        return None

    def positions(self, vgroups: Sequence[int]) -> dict[int, int]:
        return _offsets(self.consumer.position, vgroups)

    def committed(self, vgroups: Sequence[int]) -> dict[int, int]:
        return _offsets(self.consumer.committed, vgroups)

    def seek(self, vgroup: int, offset: int) -> bool:
        with translated(NOT_NOW):
            self.consumer.seek(vgroup, offset)
            return True
        return False

    def close(self) -> None:
        self.consumer.close()

    def freeze(self) -> None:
        """Stop the heartbeats, as a killed or frozen process does. Its vgroups move after the session."""
        self.consumer.freeze()

    def thaw(self) -> None:
        self.consumer.thaw()


def _offsets(ask: Callable[[int], int | None], vgroups: Sequence[int]) -> dict[int, int]:
    offsets = {}
    for vgroup in vgroups:
        with translated(NOT_NOW):
            if (offset := ask(vgroup)) is not None:
                offsets[vgroup] = offset
    return offsets


class ModelSql:
    """A `SqlConnection`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def query(self, sql: str) -> list[Block]:
        with translated():
            result = self._connection.execute(sql)
        return [Block(data, result.precision) for data in result.blocks()]

    def close(self) -> None:
        """There is nothing to release."""
