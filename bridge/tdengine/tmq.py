"""What the two TMQ transports share."""

import re
import struct
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from bridge.config.tdengine import TDengineSettings
from bridge.errors import StopError
from bridge.mirror.ports import Message, WalRange
from bridge.tdengine.dialect import OLDEST

DATA, META = 1, 2

_OFFSETS = struct.Struct("<BiBqBq")
_WAL_OFFSET = 0x11
_DELETE = re.compile(rb'\{\s*"type":\s*"delete"')
_KNOWN_CHANGES = 25_000
_KNOWN_BYTES = 400
_CREATE_TABLE = 515
_NO_CHANGE = b'{"metas": []}'


class Raw(NamedTuple):
    type: int
    """For a table change, the type of its WAL entry."""
    data: bytes


class KnownChanges:
    """The latest small table changes, which the watch and each group all read.

    A consumer that finds a change here saves the round trip for its description. Two may ask at once.
    """

    def __init__(self) -> None:
        self._messages: OrderedDict[tuple[int, int], Message] = OrderedDict()

    def message(self, vgroup: int, end: int, fetch: Callable[[], Message]) -> Message:
        if (message := self._messages.get((vgroup, end))) is None:
            message = fetch()
            if len(message.meta) <= _KNOWN_BYTES and not message.raw_delete:
                self._messages[vgroup, end] = message
            if len(self._messages) > _KNOWN_CHANGES:
                self._messages.popitem(last=False)
        return message


def consumer_config(settings: TDengineSettings, group: str) -> dict[str, str]:
    return {
        "group.id": group,
        "client.id": "tmq-bridge",
        # A moved vgroup must restart at the WAL's beginning: only that can be told from a jump forward.
        "auto.offset.reset": "earliest",
        "enable.auto.commit": "false",
        "session.timeout.ms": str(round(settings.session_timeout_s * 1000)),
        # taosAdapter keeps up the heartbeats of a bridge that has frozen or vanished, but cannot poll for it.
        "max.poll.interval.ms": str(round(settings.session_timeout_s * 1000)),
        "heartbeat.interval.ms": "2000",
        "fetch.max.wait.ms": "100",
    }


def data_message(vgroup: int, start: int, payload: bytes, meta: bytes) -> Message:
    """A poll reports only the start: the end is in the payload. A cut entry's rest has an empty range."""
    if len(payload) >= _OFFSETS.size:
        mark, _, start_kind, stated_start, end_kind, end = _OFFSETS.unpack_from(payload)
        if mark >= 100 and start_kind == end_kind == _WAL_OFFSET and start == stated_start <= end:
            return Message(vgroup, start, end, payload, meta)
    raise StopError(
        f"The payload of vgroup {vgroup} at offset {start} is damaged: it states no WAL range. "
        f"Check the network, and that TDengine is {OLDEST} or later."
    )


def meta_message(vgroup: int, end: int, meta: bytes, raw: Callable[[], Raw]) -> Message:
    """The one WAL entry before `end`. Its raw form takes a round trip, so it is fetched only where needed."""
    # TDengine's client has no JSON for a new virtual table, which has no rows and hides none. A change
    # without JSON would count as one of every table's tags.
    if not meta and raw().type == _CREATE_TABLE:
        meta = _NO_CHANGE
    return Message(vgroup, end - 1, end, meta=meta, raw_delete=raw().data if _DELETE.match(meta) else b"")


def wal_range(begin: int, end: int) -> WalRange | None:
    return WalRange(begin, end) if begin >= 0 and end >= 0 else None
