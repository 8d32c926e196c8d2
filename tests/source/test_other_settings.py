"""What TMQ does under the consumer settings that the bridge avoids, or leaves at their defaults."""

import pytest

from bridge.errors import ResubscribeError
from bridge.tdengine import connect, tmq
from tests.source.reading import POLL_S, meters, owned, poll_until, position, read_through, values, write


@pytest.fixture
def subscribe(tdengine, monkeypatch):
    def subscribe(topic, changes):
        with monkeypatch.context() as patch:
            patch.setattr(connect, "consumer_config", lambda *to: tmq.consumer_config(*to) | changes)
            return tdengine.source(topic)

    return subscribe


def test_latest_stores_nothing_and_skips_what_was_written_before_the_first_poll(tdengine, subscribe):
    _, topic = meters(tdengine)
    (vgroup,) = tdengine.catalog().topic(topic).vgroups

    for first in (10, 20):
        write(tdengine, [first])
        source = subscribe(topic, {"auto.offset.reset": "latest"})
        write(tdengine, [first + 1])
        assert poll_until([source], lambda _, source=source: position(source, vgroup)) == []
        write(tdengine, [first + 2])

        assert values(*read_through(source, first + 2)) == [first + 2]
        assert source.committed([vgroup]) == {}
        source.close()


def test_reset_none_without_an_offset_polls_empty_and_reports_nothing(tdengine, subscribe):
    _, topic = meters(tdengine)
    write(tdengine, [1])
    source = subscribe(topic, {"auto.offset.reset": "none"})

    assert values(*read_through(tdengine.source(topic, "other"), 1)) == [1]
    assert [source.poll(POLL_S) for _ in range(10)] == [None] * 10


def test_a_consumer_that_does_not_poll_in_time_is_dropped_and_learns_it_from_a_poll(tdengine, subscribe):
    _, topic = meters(tdengine, vgroups=2)
    slow = subscribe(topic, {"max.poll.interval.ms": "1000"})
    other = tdengine.source(topic)

    poll_until([other], lambda _: len(owned(other)) == 2)

    with pytest.raises(ResubscribeError, match="0x03E6"):
        poll_until([slow], bool)
