"""Runs each loop on a thread, and knows which of them are stuck."""

import logging
import threading
import time

from bridge.mirror.loop import Loop

log = logging.getLogger(__name__)

# During an outage, one step can wait for several time-outs in a row. This is longer than all of them
# together, so that an outage does not make `/healthz` fail.
_STUCK_S = 600


class Threads:
    def __init__(self, stuck_s: float = _STUCK_S) -> None:
        self._stuck_s = stuck_s
        self._busy_since: dict[Loop, float] = {}

    def start(self, loop: Loop) -> None:
        threading.Thread(target=self._run, args=(loop,), name=loop.name, daemon=True).start()

    def stuck(self) -> list[str]:
        limit = time.monotonic() - self._stuck_s
        return sorted(loop.name for loop, since in self._busy_since.copy().items() if since < limit)

    def _run(self, loop: Loop) -> None:
        while not loop.done:
            loop.wake.clear()
            self._busy_since[loop] = time.monotonic()
            try:
                wait_s = loop.step()
            except Exception:
                log.exception("%s has died", loop.name)
                # A time so long ago that the loop counts as stuck at once.
                self._busy_since[loop] = -self._stuck_s
                return
            del self._busy_since[loop]
            if wait_s > 0 and not loop.done:
                loop.wake.wait(wait_s)
