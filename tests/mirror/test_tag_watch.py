import threading

import pytest

from bridge.mirror.ports import WalRange
from bridge.mirror.queue import Idle, VgroupQueue
from bridge.mirror.safe.tag_watch import TagWatch


@pytest.mark.parametrize(("position", "reread"), [(0, 0), (1, 0), (5, 4)])
def test_a_refresh_reads_the_last_entry_again_if_there_is_one(position, reread):
    queue = VgroupQueue(2, 1 << 20, threading.Event(), timeline=None)
    queue.wal = WalRange(0, 6)
    watch = TagWatch(queue)
    watch.start_at(position)

    watch.refresh(barriers=1)

    assert queue.request.offset == reread
    assert (list(watch.changes()), watch.confirmed_barriers) == ([], 0)
    queue.put(queue.request, Idle(6))
    assert (list(watch.changes()), watch.confirmed_barriers) == ([], 1)
