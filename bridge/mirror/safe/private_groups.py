"""Makes and drops a mapping's private groups on a thread of their own, since each takes seconds."""

import math
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from bridge.errors import BridgeError
from bridge.mirror.loop import Loop, unexpected
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Ports, PrivateSource, Route, Topic

# Each group that is left undropped adds this to the pause before the next, up to the limit.
_PAUSE_STEP_S = 0.5
_LONGEST_PAUSE_S = 6


@dataclass(slots=True, eq=False)
class Order:
    """A request for a private group. Only `PrivateGroups` sets its outcome, once."""

    topic: Topic
    route: Route
    entry_by_entry: bool
    outcome: PrivateSource | BridgeError | None = None


class PrivateGroups(Loop):
    """Does what the reader's thread asks for, in that order. The reader sets `closing` when it has ended.

    While TDengine drops a group, it refuses every change of the database's supertables. So while someone is
    making such changes, old groups are only left, and are dropped later.
    """

    def __init__(self, policy: Policy, ports: Ports, reader_wake: threading.Event) -> None:
        super().__init__(f"{policy.name}/groups")
        self._policy = policy
        self._upstream = ports.upstream
        self._clock = ports.clock
        self._reader_wake = reader_wake
        self._jobs: deque[Callable[[], None]] = deque()
        self._left: list[Order] = []
        self._ddl_at = -math.inf

    @property
    def is_idle(self) -> bool:
        return not self._jobs

    @property
    def pause_s(self) -> float:
        """How much longer to keep a group before ordering the next. A topic has room for only 100."""
        return min(_PAUSE_STEP_S * len(self._left), _LONGEST_PAUSE_S)

    def order(self, topic: Topic, route: Route, entry_by_entry: bool) -> Order:
        order = Order(topic, route, entry_by_entry)
        self._jobs.append(partial(self._make, order))
        self.wake.set()
        return order

    def retire(self, order: Order) -> None:
        """Ends the order's group, also if that is still being made. The caller no longer uses it."""
        self._jobs.append(partial(self._end, order))
        self.wake.set()

    def supertable_changed(self) -> None:
        self._ddl_at = self._clock.monotonic()

    def step(self) -> float:
        is_closing = self.closing
        if self._jobs:
            self._jobs[0]()
            self._jobs.popleft()
            self._reader_wake.set()
        elif self._left and not self._ddl_wait_s:
            self._drop_abandoned(self._left[-1])
        elif is_closing:
            self.done = True
        else:
            return self._ddl_wait_s or self._policy.ddl_quiet_s
        return 0

    @property
    def _ddl_wait_s(self) -> float:
        return max(self._ddl_at + self._policy.ddl_quiet_s - self._clock.monotonic(), 0)

    def _make(self, order: Order) -> None:
        try:
            if not self._ddl_wait_s:
                self._drop_abandoned(order)
            order.outcome = self._upstream.open_private(order.topic, order.route, order.entry_by_entry)
        except BridgeError as error:
            order.outcome = error
        except Exception as error:
            order.outcome = unexpected(error)

    def _end(self, order: Order) -> None:
        source = order.outcome
        if source is None or isinstance(source, BridgeError):
            return
        if self._ddl_wait_s and not self.closing:
            self._left.append(order)
        else:
            # The drop comes first: leaving a group that still exists waits for the server's next rebalance.
            source.drop_group()
        source.close()

    def _drop_abandoned(self, order: Order) -> None:
        self._left = []
        # What remains is found again before the next group is made.
        with suppress(BridgeError):
            self._upstream.drop_abandoned(order.topic, order.route)
