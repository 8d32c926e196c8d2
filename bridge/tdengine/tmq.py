"""What the two TMQ transports share."""

import re
import struct
from collections.abc import Callable

from bridge.config.tdengine import TDengineSettings
from bridge.errors import StopError
from bridge.mirror.ports import Message, WalRange
from bridge.tdengine.dialect import OLDEST

DATA, META = 1, 2

_OFFSETS = struct.Struct("<BiBqBq")
_WAL_OFFSET = 0x11
_DELETE = re.compile(rb'\{\s*"type":\s*"delete"')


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


def meta_message(vgroup: int, end: int, meta: bytes, raw: Callable[[], bytes]) -> Message:
    """The one WAL entry before `end`. Fetching its raw form takes a round trip, which only a delete needs."""
    return Message(vgroup, end - 1, end, meta=meta, raw_delete=raw() if _DELETE.match(meta) else b"")


def wal_range(begin: int, end: int) -> WalRange | None:
    return WalRange(begin, end) if begin >= 0 and end >= 0 else None
