"""The shape of every loop: one step at a time, so that a test can drive it with a clock of its own."""

import logging
import threading
from abc import ABC, abstractmethod

from bridge.errors import BridgeError, StopError
from bridge.mirror.ports import Clock

log = logging.getLogger(__name__)

_FIRST_DELAY_S = 0.25
_LONGEST_DELAY_S = 5
_REMINDER_S = 60


class Loop(ABC):
    """One thread calls `step` until `done` is set. Any thread may set `closing` and `wake`."""

    def __init__(self, name: str, wake: threading.Event | None = None) -> None:
        self.name = name
        self.wake = wake or threading.Event()
        """Cuts the wait between two steps short."""
        self.closing = False
        self.done = False

    @abstractmethod
    def step(self) -> float:
        """Does a little work, and returns the seconds to wait before the next step."""


class Backoff:
    """A loop's current failure, with the wait until its next try. It logs a lasting one once a minute.

    Only the loop's thread changes it. Any thread may read `error`.
    """

    def __init__(self, who: str, clock: Clock) -> None:
        self.error: BridgeError | None = None
        self._who = who
        self._clock = clock
        self._delay_s = _FIRST_DELAY_S
        self._logged_at = self._until = 0.0

    def note(self, error: BridgeError, delay_s: float | None = None) -> float:
        """Returns the time until the next try."""
        now = self._clock.monotonic()
        if str(error) != str(self.error) or now - self._logged_at >= _REMINDER_S:
            self._logged_at = now
            if isinstance(error, StopError):
                log.error("%s stopped: %s", self._who, error)
            else:
                log.warning("%s will retry: %s", self._who, error)
        # The traceback's frames would keep a failed client alive, with its threads and sockets.
        self.error = error.with_traceback(None)
        error.__context__ = None
        delay_s = self._delay_s if delay_s is None else delay_s
        self._delay_s = min(self._delay_s * 2, _LONGEST_DELAY_S)
        self._until = now + delay_s
        return delay_s

    def clear(self) -> None:
        if self.error is not None:
            log.info("%s has recovered", self._who)
        self.error = None
        self._delay_s = _FIRST_DELAY_S
        self._until = 0

    @property
    def wait_s(self) -> float:
        return max(self._until - self._clock.monotonic(), 0)


def unexpected(error: Exception) -> StopError:
    """Turns a bug in the bridge into a stop of the loop that met it, so that the other loops go on."""
    log.error("Internal error", exc_info=error)
    return StopError(f"Internal error ({type(error).__name__}). Report it with the traceback in the log.")
