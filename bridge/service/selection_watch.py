"""Tells in the log when a mapping's new settings choose stored rows that it will not send by itself."""

import logging

from bridge.errors import BridgeError
from bridge.mirror.loop import Loop
from bridge.service.wiring import Wiring

log = logging.getLogger(__name__)

_FIRST_CHECKPOINT_S = 1
_RETRY_S = 60
_RENEW_S = 3600


class SelectionWatch(Loop):
    """It has a thread of its own, so that a Redis which hangs holds up nothing else."""

    def __init__(self, wiring: Wiring) -> None:
        super().__init__(f"{wiring.mapping.name}/selection")
        self._wiring = wiring
        self._told: set[str] = set()

    def step(self) -> float:
        wiring, self.done = self._wiring, self.closing
        try:
            # Before its first checkpoint, a mapping has left nothing out.
            if self.done or not wiring.offsets.load().checkpoints:
                return _FIRST_CHECKPOINT_S
            wiring.selections.note(wiring.mapping)
        except BridgeError:
            # An outage of Redis is not logged here, because the mapping already reports it.
            return _RETRY_S
        for hint in wiring.selections.hints(wiring.mapping):
            if hint not in self._told:
                log.warning("%s: %s", wiring.mapping.name, hint)
                self._told.add(hint)
        return _RENEW_S
