import math
import threading
from types import SimpleNamespace

from bridge.mirror.heartbeat import HeartbeatTimer
from bridge.mirror.queue import VgroupQueue


def test_it_is_complete_only_once_the_wal_of_that_moment_is_committed():
    now = 0
    queue = VgroupQueue(2, 1, threading.Event(), timeline=None)
    timer = HeartbeatTimer(queue, 10, SimpleNamespace(monotonic=lambda: now, time=lambda: 1000 + now))
    queue.raise_barrier()
    timer.follow(5, None, False)

    # This answers a question from before the timer's own.
    queue.confirm_barriers(1, 5)
    timer.follow(5, None, False)
    assert timer.complete_until is None

    now = 3
    queue.confirm_barriers(2, 9)
    for behind in ((8, None), (9, "cut")):
        timer.follow(*behind, False)
        assert timer.complete_until is None

    # The rows are converted, but their offsets are not known before their commit.
    timer.follow(9, None, True)
    assert (timer.complete_until, timer.is_due, timer.wait_s) == (None, False, math.inf)

    timer.follow(9, None, False)
    assert (timer.complete_until, timer.is_due) == (1000, True)
    timer.sent()
    assert (timer.is_due, queue.barriers) == (False, 2)
