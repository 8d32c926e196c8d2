import threading
from types import SimpleNamespace

from bridge.mirror.desk import place_of
from bridge.mirror.heartbeat import Pulse
from bridge.mirror.queue import VgroupQueue


def test_it_is_complete_only_once_the_wal_of_that_moment_is_converted():
    now = 0
    queue = VgroupQueue(2, 1, threading.Event(), timeline=None)
    pulse = Pulse(queue, 10, SimpleNamespace(monotonic=lambda: now, time=lambda: 1000 + now))
    queue.looked_up()
    pulse.follow(place_of(5, None))

    # This answers a question from before the pulse's own.
    queue.confirm_look_ups(1, 5)
    pulse.follow(place_of(5, None))
    assert pulse.complete_until is None

    now = 3
    queue.confirm_look_ups(2, 9)
    for behind in (place_of(8, None), place_of(9, "cut")):
        pulse.follow(behind)
        assert pulse.complete_until is None

    pulse.follow(place_of(9, None))
    assert (pulse.complete_until, pulse.is_due) == (1000, True)
    pulse.beaten()
    assert (pulse.is_due, queue.look_ups) == (False, 2)
