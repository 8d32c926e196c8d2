"""Two processes that share a mapping."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.waiting import eventually


@contextmanager
def writing(feed):
    done = threading.Event()

    def write():
        while not done.wait(0.3):
            feed.write(1)

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            yield
        finally:
            done.set()
        writer.result()


def share(*bridges, vgroups=4):
    """Waits until each has its part of the vgroups, and has mirrored rows of it."""

    def is_shared():
        owned = [bridge.owned() for bridge in bridges]
        return len(set().union(*owned)) == vgroups and {len(o) for o in owned} == {vgroups // len(bridges)}

    eventually(is_shared)
    for bridge in bridges:
        rows = bridge.metric("tmq_bridge_rows_total")
        eventually(lambda bridge=bridge, rows=rows: bridge.metric("tmq_bridge_rows_total") > rows)


def test_joins_leaves_a_kill_and_a_freeze(site):
    feed = site.feed(vgroups=4, tables=24, topic={"partitions": 3})
    with writing(feed):
        one = site.start()
        share(one)
        two = site.start()
        share(one, two)

        assert one.terminate() == 0
        share(two)
        one.restart()
        share(one, two)

        two.signal(signal.SIGSTOP)
        share(one)
        two.signal(signal.SIGCONT)
        share(one, two)

        one.kill()
        share(two)
    feed.flows()
    feed.redis_catches_up()


def test_a_spare_replica_is_ready_and_takes_over(site):
    feed = site.feed()
    bridges = [site.start(), site.start()]
    eventually(
        lambda: (
            sorted(len(bridge.vgroups()) for bridge in bridges) == [0, 1]
            and all(bridge.get("/readyz") == (200, "running\n") for bridge in bridges)
        )
    )
    feed.flows()

    assert max(bridges, key=lambda bridge: len(bridge.vgroups())).terminate() == 0

    feed.flows()
