"""Tells in the log when a mapping's new settings choose stored rows that it will not send by itself."""

import logging
from contextlib import suppress

from bridge.errors import BridgeError
from bridge.mirror.loop import Loop
from bridge.service.wiring import Wiring

log = logging.getLogger(__name__)

_RETRY_S = 1
_RENEW_S = 3600


class SelectionWatch(Loop):
    """It has a thread of its own, so that a Redis which hangs holds up nothing else."""

    def __init__(self, wiring: Wiring) -> None:
        super().__init__(f"{wiring.mapping.name}/selection")
        self._wiring = wiring
        self._told: set[str] = set()

    def step(self) -> float:
        wiring, self.done = self._wiring, self.closing
        # An outage of Redis is not logged here, because the mapping already reports it.
        with suppress(BridgeError):
            # Before its first checkpoint, a mapping has left nothing out.
            if not self.done and wiring.offsets.load().checkpoints:
                hints = wiring.selections.hints(wiring.mapping)
                for hint in set(hints) - self._told:
                    log.warning("%s: %s", wiring.mapping.name, hint)
                self._told.update(hints)
                wiring.selections.note(wiring.mapping)
                return _RENEW_S
        return _RETRY_S
