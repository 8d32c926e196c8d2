"""Tells which of the tables whose tags were set are no part of the mapping, and so need no new group."""

import math

from bridge.errors import BridgeError
from bridge.mirror.checkpoint import ALL_TABLES
from bridge.mirror.ports import Clock, Topic, Upstream

_MOST_KNOWN = 200_000
# The reader spends about a twentieth of its time on asking about tables that turn out to be mirrored.
_REST_FACTOR = 20


class MirroredTables:
    """Remembers the tables that it has found mirrored. If one no longer is, that costs only a new group."""

    def __init__(self, upstream: Upstream, clock: Clock) -> None:
        self._upstream = upstream
        self._clock = clock
        self._known = {ALL_TABLES}
        self._may_ask_at = -math.inf

    def unmirrored(self, topic: Topic, tables: set[str]) -> set[str]:
        """Asks anew about each table that is not mirrored, since its name can pass to one that is."""
        if len(self._known) > _MOST_KNOWN:
            self._known = {ALL_TABLES}
        unknown, started = tables - self._known, self._clock.monotonic()
        # Without an answer, they count as mirrored this time.
        if not unknown or started < self._may_ask_at:
            return set()
        try:
            unmirrored = self._upstream.unmirrored(topic, unknown)
        except BridgeError:
            return set()
        if mirrored := unknown - unmirrored:
            self._known |= mirrored
            # The answer can cost the server a scan of all tables, and these need a new group in any case.
            now = self._clock.monotonic()
            self._may_ask_at = now + _REST_FACTOR * (now - started)
        return unmirrored
